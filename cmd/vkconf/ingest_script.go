package main

import (
	"fmt"
	"maps"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/ingest"
	"github.com/vkconf/vkconf/internal/sqlscan"
	"github.com/vkconf/vkconf/pipeline"
)

// script writes a plan as shell commands. A secret becomes a variable without which the shell will not run them.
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
		if step.SQL != "" {
			fmt.Fprintf(&out, "%s -c %s\n", s.command(sqlTool()), s.word("command", step.SQL))
		} else {
			out.WriteString(s.createPipeline(step.Change, step.Table))
		}
	}
	fmt.Fprintln(&out, s.command(launchTool()))
	_, err := fmt.Fprint(tool.OutOrStdout(), out.String())
	return err
}

// createPipeline returns the commands that do what saving the change would.
func (s script) createPipeline(c pipeline.Change, table string) (lines string) {
	create := func(isNew bool, object *admin.Object, flags map[string]string) {
		if !isNew {
			return
		}
		common := &cobra.Command{Use: object.Tool + " --create"}
		addCommonFlags(common)
		lines += s.command(common)
		for _, field := range object.Fields {
			if value, given := flags[field.Flag]; given {
				lines += " --" + field.Flag + " " + s.word(field.Flag, value)
			}
		}
		lines += "\n"
	}
	sourceFlag := "source"
	if c.IsPattern {
		sourceFlag = "topic-pattern"
	}
	flags := map[string]string{"microbatch": c.Name, "load-spec": c.LoadSpec, "target-table": table, "add-source": c.Source, "add-source-cluster": c.Cluster}
	maps.Copy(flags, c.Options)
	create(c.NewSchema, admin.Scheduler(), nil)
	create(c.NewCluster, admin.Cluster(), map[string]string{"cluster": c.Cluster, "hosts": c.Brokers})
	create(c.NewSource, admin.Source(), map[string]string{"cluster": c.Cluster, sourceFlag: c.Source})
	create(c.NewTarget, admin.Target(), flags)
	create(c.NewLoadSpec, admin.LoadSpec(), flags)
	create(true, admin.Microbatch(), flags)
	return lines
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
