package main

import (
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/ingest"
	"github.com/vkconf/vkconf/pipeline"
)

func ingestTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "ingest --brokers HOSTS --topic TOPIC",
		Short: "Load a topic into a table, creating all that is missing",
		Long: `Load a topic into a table. It samples the topic, infers the format and the column types,
creates the table, the scheduler and the microbatch if they are missing, and loads.
Run it again, and it resumes from the stored offsets and changes nothing.`,
		Example: `vkconf ingest --brokers localhost:9092 --topic orders
vkconf ingest --brokers localhost:9092 --topic orders --table shop.orders --dry-run
vkconf ingest --brokers localhost:9092 --topic-pattern 'shop\.(.*)' --table-format 'public.$1' --stop-on-eof`,
	}
	var options ingest.Options
	flags := tool.Flags()
	flags.StringVar(&options.Brokers, "brokers", "", "some of the brokers, as `HOST:PORT,...`")
	flags.StringVar(&options.Topic, "topic", "", "the `TOPIC`, or a list with commas or semicolons, each into its own table unless --table is given")
	flags.StringVar(&options.Table, "table", "", "the `TABLE`, which is used as it is if it exists (default: named after the topic)")
	flags.StringVar(&options.Pattern, "topic-pattern", "", "every topic whose whole name matches this `REGEX`, each into its own table unless --table is given")
	flags.StringVar(&options.TableFormat, "table-format", "", "with several topics, each one's `TABLE`, where $0 is its name and $1 the pattern's first group")
	flags.StringVar(&options.RegistryURL, "schema-registry-url", "", "the `URL` of the registry for Avro or Protobuf (default: schema.registry.url in --command-config)")
	flags.StringVar(&options.PartitionBy, "partition-by", "", "with --create-partitions, the date or time `COLUMN` by which a new table is partitioned (default kafka_timestamp)")
	dryRun := flags.Bool("dry-run", false, "change nothing, and print the commands that would do the same")
	microbatch, loadSpec := ingestFields(admin.Microbatch()), ingestFields(admin.LoadSpec())
	addFields(tool, loadSpec)
	addFields(tool, microbatch)
	makeSwitch(tool, "history")
	launch := addLaunchFlags(tool)
	c := addCommonFlags(tool)

	tool.RunE = func(*cobra.Command, []string) (err error) {
		if err := launch.check(); err != nil {
			return err
		}
		options.Values = givenFields(tool, loadSpec, microbatch)
		for flag, name := range map[string]*string{"microbatch": &options.Microbatch, "load-spec": &options.LoadSpec, "cluster": &options.Cluster} {
			*name = options.Values[flag]
			delete(options.Values, flag)
		}
		if options.Registries, err = c.kafka.Registries(); err != nil {
			return err
		}
		return c.administer(func(a *admin.Admin) error {
			ctx, env := tool.Context(), (*ingest.Env)(a)
			if *dryRun {
				plan, err := ingest.DryRun(ctx, env, options)
				if err != nil {
					return err
				}
				return printScript(tool, plan.Steps)
			}
			plan, err := ingest.SetUp(ctx, env, options)
			if err != nil {
				return err
			}
			return plan.Load(ctx, env, launch.config.StopOnEOF, func() error { return launch.run(c) })
		})
	}
	return tool
}

// ingestFields keeps the flags of --create that ingest does not fill in itself.
func ingestFields(object *admin.Object) *admin.Object {
	ownHelp := map[string]string{
		"microbatch": "the microbatch's `NAME` (default: the topic's)",
		"load-spec":  "the load spec's `NAME`, which is used as it is if it exists (default: the microbatch's)",
		"cluster":    "the cluster's `NAME` (default: that of one with these brokers, or main)",
		"parser":     "the parser's `NAME`; '' is DELIMITED (default: inferred, as are the parameters that are not given)",
	}
	object.Fields = slices.DeleteFunc(object.Fields, func(f admin.Field) bool {
		onlyForMirrors := slices.ContainsFunc(pipeline.Options(), func(o pipeline.Option) bool { return o.Flag == f.Flag && o.For == pipeline.ForMirrors })
		return f.On&admin.Create == 0 || onlyForMirrors || f.Flag == "load-spec" && object.Tool == "load-spec" ||
			slices.Contains([]string{"target-schema", "target-table", "add-source", "add-source-cluster", "source"}, f.Flag)
	})
	for i, f := range object.Fields {
		object.Fields[i].On = 0 // ingest has no actions for the docs to list
		if help, own := ownHelp[f.Flag]; own {
			object.Fields[i].Help = help
		}
	}
	return object
}

func givenFields(tool *cobra.Command, objects ...*admin.Object) map[string]string {
	given := map[string]string{}
	for _, object := range objects {
		request := fieldValues(tool, object)
		maps.Copy(given, request.Conf)
		maps.Copy(given, request.Flags)
	}
	return given
}
