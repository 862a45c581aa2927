package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/apply"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/connect"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/setup"
)

func fileFormat() apply.Format {
	return apply.NewFormat(admin.Scheduler().Options(), admin.Source().Options(), admin.Export().Options())
}

func dumpTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "dump",
		Short: "Print the config as a YAML file",
		Long: `Print the scheduler's settings, clusters, pipelines, mirrors and exports as a YAML file for vkconf apply.
It holds no offsets, and has a reference in place of each secret.`,
		Example: `vkconf dump > vkconf.yaml
vkconf dump --json-schema > vkconf.schema.json`,
	}
	jsonSchema := tool.Flags().Bool("json-schema", false, "print the file's JSON Schema instead, for an editor; it needs no database")
	c := addCommonFlags(tool)
	tool.RunE = func(*cobra.Command, []string) error {
		if *jsonSchema {
			return apply.PrintJSONSchema(tool.OutOrStdout(), fileFormat())
		}
		return c.administer(func(a *admin.Admin) error { return apply.Dump(tool.Context(), (*setup.Env)(a), fileFormat()) })
	}
	return tool
}

func applyTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Make the config what a YAML file says",
		Long: `Make the config what a YAML file says. It prints its plan, and applies it in one transaction.
It refuses a change that could load messages twice or skip some, and deletes nothing without --prune.`,
		Example: `vkconf apply -f vkconf.yaml --dry-run
vkconf apply -f vkconf.yaml --prune`,
	}
	var options apply.Options
	flags := tool.Flags()
	paths := flags.StringArrayP("file", "f", nil, "the YAML `FILE`, or - for standard input")
	flags.BoolVar(&options.DryRun, "dry-run", false, "try the plan and roll it back; exit with 0 if there is nothing to change, and with 4 if there is")
	flags.BoolVar(&options.Prune, "prune", false, "delete what the file lacks; tables and their rows stay")
	flags.StringArrayVar(&options.Force, "force", nil, "make a change to this `PIPELINE` although it could load messages twice or skip some; may be repeated")
	flags.StringVar(&options.Validation, "validation-type", "ERROR", "`ERROR|WARN|SKIP`: when a broker, topic or table fails its check, refuse the file or only warn; or skip the checks")
	flags.BoolVar(&options.JSON, "json", false, "print a JSON line for each step of the plan")
	mark(flags, isNeverFromConf, "file", "prune", "force")
	c := addCommonFlags(tool)

	tool.RunE = func(*cobra.Command, []string) error {
		if len(*paths) != 1 {
			return output.Usagef("name one file with -f")
		}
		file, err := readFile((*paths)[0])
		if err != nil {
			return err
		}
		err = c.administer(func(a *admin.Admin) error { return apply.Apply(tool.Context(), (*setup.Env)(a), file, options) })
		if errors.Is(err, apply.ErrPending) {
			return pendingError{err}
		}
		return err
	}
	return tool
}

func readFile(path string) (*apply.File, error) {
	if path == "-" {
		return apply.Read("stdin", os.Stdin, fileFormat())
	}
	in, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	return apply.Read(path, in, fileFormat())
}

func importTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "import --brokers HOSTS FILE",
		Short: "Translate a Kafka Connect JDBC sink into a YAML file",
		Long: `Print the YAML file for a Kafka Connect JDBC sink, Confluent's or Debezium's, from its JSON or properties.
The pipelines start at the connector's offsets. It refuses each setting that could change the data and that it cannot translate.
It changes nothing, and prints no password. If the connector selects or transforms fields, it reads the table's columns from the database.`,
		Example: `vkconf import --brokers localhost:9092 connect.json > vkconf.yaml
vkconf import --brokers localhost:9092 --worker-config connect-distributed.properties sink.properties`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return output.Usagef("name one file, with the connector's config")
			}
			return nil
		},
	}
	var options connect.Options
	flags := tool.Flags()
	flags.StringVar(&options.Brokers, "brokers", "", "some of the brokers, as `HOST:PORT,...`")
	flags.StringVar(&options.Cluster, "cluster", "main", "the cluster's `NAME` in the file")
	worker := flags.String("worker-config", "", "the worker's properties `FILE`, if the connector takes its converters from there")
	c := addCommonFlags(tool)

	tool.RunE = func(_ *cobra.Command, args []string) (err error) {
		if options.Brokers == "" {
			return output.Usagef("give --brokers")
		}
		if options.Connector, err = connect.ReadConfig(args[0]); err == nil && *worker != "" {
			options.Worker, err = connect.ReadConfig(*worker)
		}
		if err != nil {
			return err
		}
		return c.administer(func(a *admin.Admin) error {
			definitions, err := connect.Import(tool.Context(), (*setup.Env)(a), options)
			if err != nil {
				return err
			}
			return apply.Print(a.Out, definitions)
		})
	}
	return tool
}
