package main

import (
	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
)

func shutdownTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "shutdown",
		Short: "Stop a scheduler's instances, from any host",
		Long: `Stop a scheduler's instances, from any host, and wait until they have finished their batches.
It succeeds when none is running, unless no schema is named and a scheduler runs in another.`,
		Example: "vkconf shutdown --conf kafka.props",
	}
	name := tool.Flags().String("instance-name", "", "stop only the instances of this `NAME`")
	c := addCommonFlags(tool)
	tool.RunE = func(*cobra.Command, []string) error {
		schema := tool.Flag("config-schema")
		named := schema.Changed || marked(schema, isFromConf)
		return c.administer(func(a *admin.Admin) error { return a.ShutdownAndReport(tool.Context(), *name, named) })
	}
	return tool
}
