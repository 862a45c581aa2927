package main

import (
	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
)

func syncTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "sync",
		Short: "Update host lists and partition counts from Kafka",
		Long: `Update host lists and partition counts from Kafka. A cluster's hosts become its live brokers,
and any other of its addresses that still answers.`,
		Example: "vkconf sync --conf kafka.props",
	}
	c := addCommonFlags(tool)
	tool.RunE = func(*cobra.Command, []string) error {
		return c.administer(func(a *admin.Admin) error { return a.Sync(tool.Context()) })
	}
	return tool
}
