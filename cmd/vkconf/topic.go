package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkatool"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/topic"
)

func topicTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "topic --create|--list|--describe|--delete",
		Short: "Create, list, describe or delete Kafka topics",
		Long:  "Create, list, describe or delete Kafka topics, with the flags of kafka-topics.sh. It needs no database.",
		Example: `vkconf topic --create --bootstrap-server kafka1:9092 --topic orders --partitions 6 --config retention.ms=86400000
vkconf topic --describe --bootstrap-server kafka1:9092 --topic 'orders.*'`,
	}
	var created topic.Spec
	var filter topic.Filter
	flags := tool.Flags()
	flags.Bool("create", false, "create a topic, and wait until it is ready")
	flags.Bool("list", false, "print the topics' names")
	flags.Bool("describe", false, "print their own configs, and each partition's brokers and offsets")
	flags.Bool("delete", false, "delete topics, with all their messages")
	topics := flags.StringArray("topic", nil, "the `TOPIC`, or a list; with --list and --describe, also a regular expression")
	flags.Int32Var(&created.Partitions, "partitions", 0, "with --create, have `N` partitions (default: the brokers' num.partitions)")
	flags.Int16Var(&created.Replicas, "replication-factor", 0, "with --create, keep `N` copies (default: the brokers' default.replication.factor)")
	flags.StringArrayVar(&created.Configs, "config", nil, "with --create, a topic config as `NAME=VALUE`; may be repeated")
	flags.BoolVar(&created.IfNotExists, "if-not-exists", false, "with --create, leave a topic that exists as it is")
	flags.BoolVar(&filter.IfExists, "if-exists", false, "with --delete and --describe, skip a topic that is missing")
	flags.BoolVar(&filter.ExcludeInternal, "exclude-internal", false, "leave out Kafka's own topics")
	c := addKafkaToolFlags(tool, true)

	tool.RunE = func(*cobra.Command, []string) error {
		action, err := c.action(
			[]string{"create", "partitions", "replication-factor", "config", "if-not-exists"},
			[]string{"list", "exclude-internal", "json"},
			[]string{"describe", "exclude-internal", "if-exists", "json"},
			[]string{"delete", "if-exists"})
		filter.Topics = strings.Join(*topics, ",")
		created.Name = filter.Topics
		switch {
		case err != nil:
			return err
		case filter.Topics == "" && (action == "create" || action == "delete"):
			return output.Usagef("--%s needs --topic", action)
		case flags.Changed("partitions") && created.Partitions < 1, flags.Changed("replication-factor") && created.Replicas < 1:
			return output.Usagef("--partitions and --replication-factor must be 1 or more")
		}
		return c.run(func(env *kafkatool.Env) error {
			switch action {
			case "create":
				return topic.Create(tool.Context(), env, created)
			case "list":
				return topic.List(tool.Context(), env, filter)
			case "describe":
				return topic.Describe(tool.Context(), env, filter)
			}
			return topic.Delete(tool.Context(), env, filter.Topics, filter.IfExists)
		})
	}
	return tool
}

var shellWord = output.ShellWord
