package main

import (
	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
)

func exportTool() *cobra.Command {
	return objectTool(admin.Export(), &cobra.Command{
		Short:   "Have the scheduler drain an outbox table into Kafka",
		Example: `vkconf export --create --conf kafka.props --export replies --cluster main --table public.outbox`,
	})
}
