package main

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/rebuild"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/internal/pg"
)

type rebuildFlags struct {
	rebuild.Options
	allow                   []string
	cancel, dropOld, asJSON bool
}

func rebuildTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "rebuild --microbatch NAME",
		Short: "Load a topic again into a new table, and swap it for the old one",
		Long: `Load a microbatch's topics again into a shadow table, with today's spec and columns, and swap that for its table.
The table goes on loading meanwhile, and its readers see no error and no gap. The old table is kept until --drop-old.
It refuses, and says why, if rows or values would be lost. If it is stopped, run it again to go on.`,
		Example: `vkconf rebuild --microbatch orders
vkconf rebuild --microbatch orders --drop-old`,
	}
	var f rebuildFlags
	flags := tool.Flags()
	flags.StringVar(&f.Microbatch, "microbatch", "", "the microbatch's `NAME`")
	flags.BoolVar(&f.DryRun, "dry-run", false, "make the checks that come before the load, and change nothing")
	flags.BoolVar(&f.NoSwap, "no-swap", false, "stop before the swap, so that you can look at the shadow table")
	flags.BoolVar(&f.cancel, "cancel", false, "end the rebuild that is under way, and drop its shadow table")
	flags.BoolVar(&f.dropOld, "drop-old", false, "drop the table that the last rebuild replaced")
	flags.StringSliceVar(&f.allow, "allow", nil, "go on despite these `RISKS`: missing-messages, lost-rows, restored-rows, published-shadow")
	flags.StringSliceVar(&f.DiscardColumns, "discard-columns", nil, "agree to lose the values of these `COLUMNS` that the load does not give")
	flags.StringSliceVar(&f.FireTriggers, "fire-triggers", nil, "run these `TRIGGERS` for each row again")
	flags.StringSliceVar(&f.SkipTriggers, "skip-triggers", nil, "load the shadow table without these `TRIGGERS`")
	addTrustFlag(tool, &f.TrustSQL)
	flags.BoolVar(&f.asJSON, "json", false, "print the result as a line of JSON")
	c := addCommonFlags(tool)

	tool.RunE = func(*cobra.Command, []string) (err error) {
		if err := f.parse(); err != nil {
			return err
		}
		if f.Schema, err = c.schema(); err != nil {
			return err
		}
		if f.Registries, err = c.kafka.Registries(); err != nil {
			return err
		}
		if f.DB, err = pg.NewPool(tool.Context(), c.database(), rebuild.Connections); err != nil {
			return err
		}
		defer f.DB.Close()
		f.Connect, f.Note = c.connector().Connect, noter(tool, "")
		return f.run(tool.Context(), tool.OutOrStdout())
	}
	return tool
}

func (f *rebuildFlags) parse() error {
	if f.Microbatch == "" {
		return output.Usagef("name the microbatch with --microbatch")
	}
	if len(slices.DeleteFunc([]bool{f.DryRun, f.NoSwap, f.cancel, f.dropOld}, func(given bool) bool { return !given })) > 1 {
		return output.Usagef("give at most one of --dry-run, --no-swap, --cancel and --drop-old")
	}
	var known []string
	for _, risk := range rebuild.Risks {
		known = append(known, string(risk))
	}
	for _, name := range f.allow {
		if !slices.Contains(known, name) {
			return output.Usagef("--allow: %w", params.Unknown("risk", name, known))
		}
		f.Allow = append(f.Allow, rebuild.Risk(name))
	}
	if i := slices.IndexFunc(f.FireTriggers, func(name string) bool { return slices.Contains(f.SkipTriggers, name) }); i >= 0 {
		return output.Usagef("trigger %s is in both --fire-triggers and --skip-triggers", f.FireTriggers[i])
	}
	return nil
}

func (f *rebuildFlags) run(ctx context.Context, out io.Writer) error {
	if f.cancel || f.dropOld {
		drop := rebuild.DropOld
		if f.cancel {
			drop = rebuild.Cancel
		}
		table, err := drop(ctx, f.Options)
		if err != nil {
			return err
		}
		if f.asJSON {
			return output.JSONLines(out, map[string]string{"dropped": table})
		}
		_, err = fmt.Fprintf(out, "Dropped %s.\n", table)
		return err
	}
	result, err := rebuild.Run(ctx, f.Options)
	switch {
	case err != nil:
		return err
	case f.asJSON:
		return output.JSONLines(out, result)
	}
	_, err = fmt.Fprintln(out, result)
	return err
}
