package main

import (
	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
)

func sourceTool() *cobra.Command {
	return objectTool(admin.Source(), &cobra.Command{
		Short: "Register a topic, or a pattern of topics, to read",
		Example: `vkconf source --create --conf kafka.props --cluster main --source orders
vkconf source --create --conf kafka.props --cluster main --source clicks --topic-pattern 'clicks-.*'`,
	})
}
