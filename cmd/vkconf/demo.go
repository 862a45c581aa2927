package main

import (
	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/demo"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
)

func demoTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "demo",
		Short: "See it work, on throwaway servers",
		Long: `Start a throwaway PostgreSQL and an in-process broker on loopback, load orders in three formats,
and show what was loaded and rejected. It needs PostgreSQL's server programs, and leaves nothing behind.`,
		Example: "vkconf demo --keep",
	}
	options := demo.Options{Version: version()}
	tool.Flags().Int64Var(&options.Orders, "orders", 200_000, "send `N` orders in each format")
	tool.Flags().BoolVar(&options.Keep, "keep", false, "stay up until Ctrl-C, and print the status page's address and how to connect")

	tool.RunE = func(*cobra.Command, []string) error {
		if options.Orders < 1 {
			return output.Usagef("--orders must be 1 or more")
		}
		options.Stdout, options.Stderr = tool.OutOrStdout(), tool.ErrOrStderr()
		return demo.Run(tool.Context(), options)
	}
	return tool
}
