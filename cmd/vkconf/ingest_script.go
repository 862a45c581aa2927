package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/ingest"
	"github.com/vkconf/vkconf/internal/sqlscan"
)

// script spells a plan as shell commands. A secret becomes a variable without which the shell will not run them.
type script struct {
	tool *cobra.Command
	// hidden are the flags whose values are left out.
	hidden []*pflag.Flag
}

func printScript(tool *cobra.Command, steps []ingest.Step) error {
	s := script{tool: tool}
	var out strings.Builder
	tool.Flags().VisitAll(func(f *pflag.Flag) {
		if value := f.Value.String(); f.Changed && marked(f, isSecret) || !marked(f, isCommon) && sqlscan.WithoutSecrets(value) != value {
			s.hidden = append(s.hidden, f)
			fmt.Fprintf(&out, "# First set %s to the value of --%s, which is not printed.\n", variableFor(f), f.Name)
		}
	})
	for _, step := range steps {
		if step.Object == nil {
			fmt.Fprintf(&out, "%s -c %s\n", s.command(sqlTool()), s.word("command", step.SQL))
			continue
		}
		common := &cobra.Command{Use: step.Object.Tool + " --create"}
		addCommonFlags(common)
		out.WriteString(s.command(common))
		for _, field := range step.Object.Fields {
			if value, given := step.Flags[field.Flag]; given {
				out.WriteString(" --" + field.Flag + " " + s.word(field.Flag, value))
			}
		}
		out.WriteString("\n")
	}
	fmt.Fprintln(&out, s.command(launchTool()))
	_, err := fmt.Fprint(tool.OutOrStdout(), out.String())
	return err
}

// command starts a line for another tool, with those of the command line's flags that it has too.
func (s script) command(other *cobra.Command) string {
	line := "vkconf " + other.Name()
	if strings.HasSuffix(other.Use, " --create") {
		line += " --create"
	}
	s.tool.Flags().Visit(func(f *pflag.Flag) {
		switch {
		case other.Flags().Lookup(f.Name) == nil:
		case f.NoOptDefVal == "":
			line += " --" + f.Name + " " + s.word(f.Name, f.Value.String())
		case f.Value.String() == f.NoOptDefVal:
			line += " --" + f.Name
		default:
			line += " --" + f.Name + "=" + s.word(f.Name, f.Value.String())
		}
	})
	return line
}

// word quotes a flag's value, which ends with what the user gave.
func (s script) word(flag, value string) string {
	for _, f := range s.hidden {
		if f.Name == flag {
			if ours := strings.TrimSuffix(value, f.Value.String()); ours != "" {
				return shellWord(ours) + `"${` + variableFor(f) + `:?}"`
			}
			return `"${` + variableFor(f) + `:?}"`
		}
	}
	if strings.Contains(value, "'") && !strings.ContainsAny(value, "\"$`\\!") {
		return `"` + value + `"`
	}
	return shellWord(value)
}

func variableFor(f *pflag.Flag) string {
	return "MY_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
}
