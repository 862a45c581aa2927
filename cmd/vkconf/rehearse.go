package main

import (
	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/preview"
)

// maxTestMessages keeps a test's transaction short.
const maxTestMessages = 10_000

func testTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "test --microbatch NAME",
		Short: "Show the rows and rejects that the next messages would give",
		Long: `Show the rows and rejects that a microbatch's next messages would give, or its last ones if it has caught up.
It loads them in a transaction that it rolls back, and moves no offset. A rollback does not undo
a sequence's advance, nor what a trigger does outside the database.`,
		Example: `vkconf test --microbatch orders
vkconf test --conf kafka.props --microbatch orders --limit 100 --json`,
	}
	var options preview.Options
	flags := tool.Flags()
	flags.StringVar(&options.Microbatch, "microbatch", "", "the microbatch's `NAME`")
	flags.Int64Var(&options.Limit, "limit", 10, "try `N` messages, spread over the partitions; at most 10000, and about 16 MiB")
	flags.BoolVar(&options.JSON, "json", false, `print JSON lines, each a {"row": ...} or a {"reject": ...}`)
	addTrustFlag(tool, &options.TrustSQL)
	c := addCommonFlags(tool)

	tool.RunE = func(*cobra.Command, []string) (err error) {
		switch {
		case options.Microbatch == "":
			return output.Usagef("test needs --microbatch; vkconf status lists them")
		case options.Limit < 1 || options.Limit > maxTestMessages:
			return output.Usagef("--limit must be from 1 to %d", maxTestMessages)
		}
		if options.Registries, err = c.kafka.Registries(); err != nil {
			return err
		}
		return c.administer(func(a *admin.Admin) error {
			options.DB, options.Schema, options.Connect, options.Out, options.Note = a.DB, a.Schema, a.Kafka.Connect, a.Out, a.Note
			return preview.Run(tool.Context(), options)
		})
	}
	return tool
}
