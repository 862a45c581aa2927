package main

import (
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
)

// escapeOutput keeps whatever a tool quotes from driving the terminal. Only data
// that goes to a file or to another program is left as it is.
func escapeOutput(root *cobra.Command) {
	root.SetErr(output.Escaping(os.Stderr))
	prepare := root.PersistentPreRunE
	root.PersistentPreRunE = func(tool *cobra.Command, args []string) error {
		if isTerminal(os.Stdout) || !printsData(tool) {
			root.SetOut(output.Escaping(os.Stdout))
		}
		return prepare(tool, args)
	}
}

// printsData is true if standard output is messages, query results or a script, which must stay exact.
func printsData(tool *cobra.Command) bool {
	return slices.Contains([]string{"consume", "sql"}, tool.Name()) || slices.ContainsFunc([]string{"dump", "dry-run"}, tool.Flags().Changed)
}
