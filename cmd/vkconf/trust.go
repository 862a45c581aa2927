package main

import "github.com/spf13/cobra"

// addTrustFlag is for the tools that run a microbatch's SQL with their caller's rights.
func addTrustFlag(tool *cobra.Command, digests *[]string) {
	tool.Flags().StringSliceVar(digests, "trust-sql", nil, "agree to run another role's SQL with your rights, by the `DIGESTS` that were printed with it")
}
