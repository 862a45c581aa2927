package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/mirror"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/setup"
	"github.com/vkconf/vkconf/pipeline"
)

func mirrorTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "mirror --brokers HOSTS --topic-prefix PREFIX",
		Short: "Copy a whole database from Debezium's topics, transaction by transaction",
		Long: `Copy a whole database from the topics of a Debezium connector. Readers see only states that the source had.
It creates the scheduler, the mirror and any missing tables, and loads. Run it again, and it carries on.
A mirror is a microbatch: change it with vkconf microbatch --update.`,
		Example: `vkconf mirror --brokers localhost:9092 --topic-prefix shop
vkconf mirror --brokers localhost:9092 --topic-prefix shop --map-schema public=shop --exclude-tables 'public.audit_.*' --history
vkconf mirror --brokers localhost:9092 --topic-prefix shop --stop-on-eof --set-sequences`,
	}
	var options mirror.Options
	flags := tool.Flags()
	flags.StringVar(&options.Brokers, "brokers", "", "some of the brokers, as `HOST:PORT,...`")
	fields := &admin.Object{Fields: admin.OptionFields(func(o pipeline.Option) bool { return o.For == pipeline.ForMirrors })}
	fields.Fields = append(fields.Fields, admin.OptionFields(func(o pipeline.Option) bool { return o.For == pipeline.ForAll && !o.List })...)
	for i, f := range fields.Fields {
		if fields.Fields[i].On = 0; f.Flag == "parser" {
			fields.Fields[i].Help = "the parser's `NAME` (default KafkaJSONParser, or with --schema-registry-url KafkaAvroParser)"
		}
	}
	addFields(tool, fields)
	makeSwitch(tool, "history")
	flags.StringVar(&options.RegistryURL, "schema-registry-url", "", "the `URL` of the registry, if the connector writes Avro")
	flags.StringVar(&options.Name, "microbatch", "", "the mirror's `NAME` (default: the prefix)")
	flags.StringVar(&options.Cluster, "cluster", "", "the cluster's `NAME` (default: that of one with these brokers, or main)")
	setSequences := flags.Bool("set-sequences", false, "with --stop-on-eof, end by moving the tables' sequences past their values, so that the copy can take over")
	launch := addLaunchFlags(tool)
	c := addCommonFlags(tool)

	tool.RunE = func(*cobra.Command, []string) error {
		switch options.Values = givenFields(tool, fields); {
		case options.Brokers == "" || options.Values.Get("topic-prefix") == "":
			return output.Usagef("give --brokers and --topic-prefix")
		case strings.Contains(options.RegistryURL, "@"):
			return output.Usagef("--schema-registry-url would be stored with its login; give that as basic.auth.user.info in --command-config")
		case *setSequences && !launch.config.StopOnEOF:
			return output.Usagef("--set-sequences needs --stop-on-eof")
		}
		if err := launch.check(); err != nil {
			return err
		}
		return c.administer(func(a *admin.Admin) error {
			ctx, env := tool.Context(), (*setup.Env)(a)
			made, err := mirror.SetUp(ctx, env, options)
			if err == nil {
				err = made.Load(ctx, env, launch.config.StopOnEOF, func() error { return launch.run(c) })
			}
			if err != nil || !*setSequences {
				return err
			}
			return mirror.SetSequences(ctx, env, made.Microbatches[0])
		})
	}
	return tool
}

// makeSwitch lets a TRUE|FALSE option stand alone, in a tool that only creates.
func makeSwitch(tool *cobra.Command, name string) {
	flag := tool.Flag(name)
	flag.NoOptDefVal, flag.Usage = "true", strings.TrimSuffix(strings.TrimPrefix(flag.Usage, "`TRUE|FALSE`: "), " (default FALSE)")
}
