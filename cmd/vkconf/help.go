package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const helpWidth = 110

func printUsage(cmd *cobra.Command) error {
	var out strings.Builder
	if cmd.HasSubCommands() {
		fmt.Fprintf(&out, "Usage:\n  %s TOOL [flags]\n", cmd.CommandPath())
		listTools(&out, cmd)
		fmt.Fprintf(&out, "\n'%s TOOL --help' gives a tool's flags and an example.\n", cmd.CommandPath())
	} else {
		fmt.Fprintf(&out, "Usage:\n  %s\n", cmd.UseLine())
		own, common := splitFlags(cmd)
		for _, section := range [][2]string{
			{"Example", indent(cmd.Example)}, {"Flags", own.FlagUsagesWrapped(helpWidth)}, {"Common flags", common.FlagUsagesWrapped(helpWidth)},
		} {
			if section[1] != "" {
				fmt.Fprintf(&out, "\n%s:\n%s", section[0], section[1])
			}
		}
	}
	_, err := fmt.Fprint(cmd.OutOrStderr(), out.String())
	return err
}

func listTools(out *strings.Builder, parent *cobra.Command) {
	list := func(title, group string) {
		fmt.Fprintf(out, "\n%s:\n", title)
		for _, tool := range parent.Commands() {
			if tool.GroupID == group && tool.IsAvailableCommand() {
				fmt.Fprintf(out, "  %-12s%s\n", tool.Name(), tool.Short)
			}
		}
	}
	for _, group := range parent.Groups() {
		list(group.Title, group.ID)
	}
	list("Shell", "")
}

func indent(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString("  " + strings.TrimSuffix(line, "\n") + "\n")
	}
	return out.String()
}

// splitFlags parts a tool's own flags from those that most tools have.
func splitFlags(tool *cobra.Command) (own, common *pflag.FlagSet) {
	own, common = pflag.NewFlagSet("", pflag.ContinueOnError), pflag.NewFlagSet("", pflag.ContinueOnError)
	own.SortFlags, common.SortFlags = false, false
	tool.Flags().VisitAll(func(f *pflag.Flag) {
		switch {
		case marked(f, cobra.FlagSetByCobraAnnotation):
		case marked(f, isCommon):
			common.AddFlag(f)
		default:
			own.AddFlag(f)
		}
	})
	return own, common
}
