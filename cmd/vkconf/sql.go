package main

import (
	"context"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/sql"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/source"
)

func sqlTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "sql [-c SQL | -f FILE]",
		Short: "Run a script in which COPY can read Kafka",
		Long: `Run a script on one connection, from -c, -f or standard input, and stop at its first error.
vkconf does COPY ... SOURCE KafkaSource and the Kafka functions itself; all else goes to PostgreSQL.`,
		Example: `vkconf sql --conf kafka.props -c "COPY orders SOURCE KafkaSource(stream='orders|*|-2',
    brokers='kafka1:9092', stop_on_eof=true) PARSER KafkaJSONParser()"`,
	}
	var options sql.Options
	flags := tool.Flags()
	commands := flags.StringArrayP("command", "c", nil, "run this `SQL`; may be repeated")
	files := flags.StringArrayP("file", "f", nil, "run this `FILE`, or - for standard input")
	formats := map[output.Format]*bool{
		output.Unaligned: flags.BoolP("no-align", "A", false, "print rows unaligned"),
		output.CSV:       flags.Bool("csv", false, "print rows as CSV"),
		output.JSON:      flags.Bool("json", false, "print rows as JSON lines"),
	}
	flags.BoolVarP(&options.TuplesOnly, "tuples-only", "t", false, "leave out column names and row counts")
	flags.BoolVarP(&options.Expanded, "expanded", "x", false, "give each value its own line")
	flags.BoolVarP(&options.Quiet, "quiet", "q", false, "leave out command tags")
	flags.StringVarP(&options.FieldSeparator, "field-separator", "F", "", "the `TEXT` between values, with -A or --csv")
	c := addCommonFlags(tool)

	tool.RunE = func(*cobra.Command, []string) error {
		for format, chosen := range formats {
			if *chosen && options.Format != output.Aligned {
				return output.Usagef("give only one of -A, --csv and --json")
			} else if *chosen {
				options.Format = format
			}
		}
		script, name := tool.InOrStdin(), "stdin"
		switch {
		case len(*files) > 1 || len(*files) > 0 && len(*commands) > 0:
			return output.Usagef("give one -f, or any number of -c")
		case len(*commands) > 0:
			// The line break ends any comment.
			script, name, options.Stdin = strings.NewReader(strings.Join(*commands, "\n;")), "-c", script
		case len(*files) > 0 && (*files)[0] != "-":
			file, err := os.Open((*files)[0])
			if err != nil {
				return err
			}
			defer file.Close()
			script, name = file, file.Name()
		}
		return runScript(c, script, name, options)
	}
	return tool
}

func runScript(c *common, script io.Reader, name string, options sql.Options) (err error) {
	ctx, kafka := c.tool.Context(), c.connector()
	options.Stdout, options.Stderr = c.tool.OutOrStdout(), c.tool.ErrOrStderr()
	if isTerminal(os.Stderr) {
		options.Terminal = os.Stderr
	}
	options.Kafka.Connect = func(brokers []string, own map[string]string) (*source.Cluster, error) {
		return kafka.Connect("", brokers, own)
	}
	if options.Kafka.Registries, err = c.kafka.Registries(); err != nil {
		return err
	}
	conn, err := pg.Connect(ctx, c.database())
	if err != nil {
		return err
	}
	defer conn.Close(context.WithoutCancel(ctx))
	return sql.Run(ctx, conn, script, name, options)
}
