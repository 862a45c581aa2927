package main

import (
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/params"
)

func rewindTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "rewind --microbatch NAME --to TIME",
		Short: "Load a microbatch's messages again from a time on",
		Long: `Show, for each partition, what a microbatch would load twice if it read its topics again from a time on, and what that does to its table.
It changes nothing until --execute, and refuses to double rows until you allow that. It is safe beside a running scheduler.`,
		Example: `vkconf rewind --microbatch orders --to '2 hours'
vkconf rewind --microbatch orders --to '2025-03-31 14:00' --execute --allow doubled-rows`,
	}
	var r admin.RewindRequest
	var to *time.Time
	flags := tool.Flags()
	flags.StringVar(&r.Microbatch, "microbatch", "", "the microbatch's `NAME`")
	flags.Func("to", "go back to the first message of this `TIME` (UTC unless it has an offset), or of this long ago", setOptional(&to, parseTimeOrAge))
	flags.BoolVar(&r.Execute, "execute", false, "rewind, and do not only show what would happen")
	flags.StringSliceVar(&r.Allow, "allow", nil, "go on despite these `RISKS`: doubled-rows, missing-messages")
	flags.BoolVar(&r.JSON, "json", false, "print a JSON line for each partition")
	c := addCommonFlags(tool)

	tool.RunE = func(*cobra.Command, []string) error {
		if r.Microbatch == "" || to == nil {
			return output.Usagef("name the microbatch with --microbatch, and the time with --to")
		}
		if err := checkRisks(r.Allow, "doubled-rows", "missing-messages"); err != nil {
			return err
		}
		r.To = *to
		return c.administer(func(a *admin.Admin) error { return a.Rewind(tool.Context(), r) })
	}
	return tool
}

// checkRisks checks the values of --allow.
func checkRisks(given []string, known ...string) error {
	for _, name := range given {
		if !slices.Contains(known, name) {
			return output.Usagef("--allow: %w", params.Unknown("risk", name, known))
		}
	}
	return nil
}
