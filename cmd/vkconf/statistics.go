package main

import (
	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
)

func statisticsTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "statistics",
		Short: "Print the history of batches",
		Long: `Print the history of batches as JSON lines, oldest first: one for each partition and frame.
A filter takes a list, and LIKE's % and _.`,
		Example: "vkconf statistics --conf kafka.props --microbatch orders --last 10",
	}
	history := admin.Statistics()
	addFields(tool, history)
	dump := tool.Flags().Bool("dump", false, "print the SQL and not its result")
	c := addCommonFlags(tool)
	tool.RunE = func(*cobra.Command, []string) error {
		request := fieldValues(tool, history)
		request.Action, request.Dump = admin.Read, *dump
		return c.administer(func(a *admin.Admin) error { return a.Do(tool.Context(), history, request) })
	}
	return tool
}
