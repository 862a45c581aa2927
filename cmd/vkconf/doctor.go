package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/doctor"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
)

func doctorTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "doctor",
		Short: "Check the database, Kafka and the config, and say how to fix each problem",
		Long: `Check the database, privileges, brokers and their advertised addresses, topics, stored offsets, registries, specs and exports.
Run it where the scheduler runs, with the same settings. It changes nothing, and exits with 1 if a check fails.`,
		Example: `vkconf doctor --conf kafka.props
vkconf doctor --brokers kafka1:9092 --topic orders`,
	}
	options := doctor.Options{Timeout: 5 * time.Second, Quote: shellWord}
	flags := tool.Flags()
	brokers := flags.String("brokers", "", "also check this list of `HOST:PORT`; no scheduler need exist yet")
	topics := flags.String("topic", "", "with --brokers, check these `TOPICS` there")
	flags.Var(parsed(&options.Timeout, loadspec.ParseInterval), "timeout", "wait at most this `TIME` for each answer")
	addTrustFlag(tool, &options.TrustSQL)
	asJSON := flags.Bool("json", false, "print a JSON line for each check")
	c := addCommonFlags(tool)

	tool.RunE = func(*cobra.Command, []string) (err error) {
		// A list of topics has the same separators.
		switch options.Brokers, options.Topics = kafka.SplitBrokers(*brokers), kafka.SplitBrokers(*topics); {
		case flags.Changed("topic") && len(options.Brokers) == 0:
			return output.Usagef("--topic needs --brokers")
		case options.Timeout <= 0:
			return output.Usagef("--timeout must be more than 0")
		}
		if options.Schema, err = c.schema(); err != nil {
			return err
		}
		options.OpenDatabase = func() (*pgxpool.Pool, error) { return pg.NewPool(tool.Context(), c.database(), 1) }
		options.Connect, options.Registries = c.connector().Connect, c.kafka.Registries
		withheld := repeatFlags(flags, &options)

		found := doctor.Run(tool.Context(), options)
		if err := tool.Context().Err(); err != nil {
			return err
		}
		if err := doctor.Print(tool.OutOrStdout(), found, *asJSON); err != nil {
			return err
		}
		if withheld != nil && slices.ContainsFunc(found, func(f doctor.Finding) bool { return f.Command != "" }) {
			noter(tool, "")("Add your " + strings.Join(withheld, " and ") + " to the commands above; what may hold a secret is not printed.")
		}
		if n := doctor.Failures(found); n > 0 {
			return fmt.Errorf("%d of %d checks failed", n, len(found))
		}
		return nil
	}
	return tool
}

// repeatFlags passes on the command line's common flags, and returns the names of those that are secret.
func repeatFlags(flags *pflag.FlagSet, to *doctor.Options) (withheld []string) {
	flags.Visit(func(f *pflag.Flag) {
		words := []string{"--" + f.Name, f.Value.String()}
		if f.NoOptDefVal != "" {
			words = []string{strings.Join(words, "=")}
		}
		switch {
		case !marked(f, isCommon):
		case marked(f, isSecret):
			withheld = append(withheld, words[0])
		case isDatabaseFlag(f.Name):
			to.DatabaseFlags = append(to.DatabaseFlags, words...)
		default:
			to.KafkaFlags = append(to.KafkaFlags, words...)
		}
	})
	return withheld
}
