package main

import (
	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
)

func targetTool() *cobra.Command {
	return objectTool(admin.Target(), &cobra.Command{
		Short:   "Register a target table to load",
		Example: `vkconf target --create --conf kafka.props --target-schema public --target-table orders`,
	})
}
