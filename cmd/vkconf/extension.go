package main

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
)

func extensionTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "extension --output DIR",
		Short: "Write the files for CREATE EXTENSION vkconf",
		Long: `Write the files for CREATE EXTENSION vkconf, which is another way to do scheduler --create.
They install into --config-schema. With newer files, ALTER EXTENSION vkconf UPDATE upgrades.`,
		Example: `vkconf extension --output /usr/share/postgresql/17/extension`,
	}
	dir := tool.Flags().String("output", "", "the `DIR` to write to")
	c := addCommonFlags(tool)
	tool.RunE = func(*cobra.Command, []string) error {
		if *dir == "" {
			return output.Usagef("extension needs --output")
		}
		name, err := c.schema()
		if err != nil {
			return err
		}
		if err := os.MkdirAll(*dir, 0o755); err != nil {
			return err
		}
		for file, text := range name.ExtensionFiles() {
			if err := os.WriteFile(filepath.Join(*dir, file), []byte(text), 0o644); err != nil {
				return err
			}
		}
		return nil
	}
	return tool
}
