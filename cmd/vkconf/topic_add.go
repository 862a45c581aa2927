package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
)

// isTopicAdd tells Vertica 7.2's topic tool, which sets up a load, from the one that works on Kafka.
func isTopicAdd(args []string) bool {
	return slices.ContainsFunc(args, func(arg string) bool {
		return arg == "--add" || arg == "--target" || strings.HasPrefix(arg, "--target=")
	})
}

func topicAddTool() *cobra.Command {
	tool := &cobra.Command{
		Use:     "topic --add --topic TOPIC --target TABLE",
		Short:   "Load a topic into a table, as in Vertica 7.2",
		Example: "vkconfig topic --add --topic web --target public.hits --parser KafkaJSONParser",
		Args:    noArguments,
	}
	flags := tool.Flags()
	create := flags.Bool("create", false, "create a source, a target, a load spec and a microbatch; also spelt --add")
	topic, target := flags.String("topic", "", "the `TOPIC`, which also names the load spec and the microbatch"), flags.String("target", "", "an existing `TABLE`")
	others := map[string]string{}
	for _, name := range []string{"partitions", "parser", "parser-parameters", "filters", "load-method", "target-columns", "rejection-table", "enabled"} {
		flags.Func(name, "as in the tools source, load-spec and microbatch", func(value string) error {
			others[name] = value
			return nil
		})
	}
	c := addCommonFlags(tool)
	tool.RunE = func(*cobra.Command, []string) error {
		if !*create || *topic == "" || *target == "" {
			return output.Usagef("Vertica 7.2's form needs --add, --topic and --target; to create a Kafka topic, use --create, and to change a load, vkconf microbatch")
		}
		return c.administer(func(a *admin.Admin) error { return a.AddTopic(tool.Context(), *topic, *target, others) })
	}
	return tool
}
