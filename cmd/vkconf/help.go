package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The widths of the help's two columns.
const flagWidth, meaningWidth = 32, 68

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
			{"Example", indent(cmd.Example)}, {"Flags", listFlags(own)}, {"Common flags", listFlags(common)},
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

func listFlags(flags *pflag.FlagSet) string {
	var out strings.Builder
	flags.VisitAll(func(f *pflag.Flag) {
		name, meaning := describe(f)
		if len(name) >= flagWidth {
			out.WriteString("  " + name + "\n")
			name = ""
		}
		var line string
		for word := range strings.FieldsSeq(meaning) {
			if len(line)+len(word) >= meaningWidth {
				fmt.Fprintf(&out, "  %-*s%s\n", flagWidth, name, line)
				name, line = "", ""
			}
			line += " " + word
		}
		fmt.Fprintf(&out, "  %-*s%s\n", flagWidth, name, line)
	})
	return out.String()
}

// describe formats a flag with its argument, which its usage names in back quotes.
func describe(f *pflag.Flag) (name, meaning string) {
	argument, meaning := pflag.UnquoteUsage(f)
	name = "--" + f.Name
	if f.Shorthand != "" {
		name = "-" + f.Shorthand + ", " + name
	}
	if f.NoOptDefVal == "" {
		name += " " + argument
	}
	if !slices.Contains([]string{"", "false", "0", "[]"}, f.DefValue) {
		meaning += " (default " + f.DefValue + ")"
	}
	return name, strings.TrimLeft(strings.TrimPrefix(meaning, argument), ":; ")
}

func indent(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString("  " + strings.TrimSuffix(line, "\n") + "\n")
	}
	return out.String()
}

// splitFlags separates a tool's own flags from those that most tools have.
func splitFlags(tool *cobra.Command) (own, common *pflag.FlagSet) {
	own, common = pflag.NewFlagSet("", pflag.ContinueOnError), pflag.NewFlagSet("", pflag.ContinueOnError)
	own.SortFlags, common.SortFlags = false, false
	tool.Flags().VisitAll(func(f *pflag.Flag) {
		switch {
		case f.Hidden, marked(f, cobra.FlagSetByCobraAnnotation):
		case marked(f, isCommon):
			common.AddFlag(f)
		default:
			own.AddFlag(f)
		}
	})
	return own, common
}
