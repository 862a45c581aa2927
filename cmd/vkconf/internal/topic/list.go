package topic

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkatool"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/source"
)

// Filter chooses topics.
type Filter struct {
	// Topics is a list of names, or else a regular expression for a whole name. Empty is all.
	Topics string
	// IfExists skips a name that no topic has.
	IfExists        bool
	ExcludeInternal bool
}

// splitTopics splits a list at its commas. It is plain if it holds only names.
func splitTopics(list string) (names []string, plain bool) {
	for name := range strings.SplitSeq(list, ",") {
		if name = strings.TrimSpace(name); kafka.CheckTopicName(name) != nil {
			return nil, false
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names), true
}

func namedTopics(ctx context.Context, env *kafkatool.Env, names []string, ifExists bool) (topics []source.Topic, _ error) {
	for _, name := range names {
		found, err := env.Cluster.Topics(ctx, name)
		if err != nil && (!ifExists || !errors.Is(err, source.ErrNoTopic)) {
			return nil, err
		}
		topics = append(topics, found...)
	}
	return topics, nil
}

func findTopics(ctx context.Context, env *kafkatool.Env, filter Filter) ([]source.Topic, error) {
	if names, plain := splitTopics(filter.Topics); plain {
		return namedTopics(ctx, env, names, filter.IfExists)
	}
	pattern, err := regexp.Compile(filter.Topics)
	if err != nil {
		return nil, output.Usagef("--topic is neither a list of names nor a regular expression such as 'orders.*': %w", err)
	}
	pattern.Longest()
	topics, err := env.Cluster.Topics(ctx)
	return slices.DeleteFunc(topics, func(t source.Topic) bool {
		return t.Internal && filter.ExcludeInternal || filter.Topics != "" && pattern.FindString(t.Name) != t.Name
	}), err
}

// List prints the topics' names.
func List(ctx context.Context, env *kafkatool.Env, filter Filter) error {
	type row struct {
		Topic      string `json:"topic"`
		Partitions int    `json:"partitions"`
		Internal   bool   `json:"internal"`
	}
	filter.IfExists = true
	topics, err := findTopics(ctx, env, filter)
	if err != nil {
		return err
	}
	var rows []row
	for _, t := range topics {
		rows = append(rows, row{t.Name, len(t.Partitions), t.Internal})
	}
	return kafkatool.PrintRows(env, "", rows, func(r row) []string { return []string{r.Topic} })
}

// topicReport is a topic as --describe shows it.
type topicReport struct {
	Topic      string            `json:"topic"`
	Configs    map[string]string `json:"configs"`
	Partitions []partitionReport `json:"partitions"`
}

// partitionReport has no leader and no offsets while the partition is down.
type partitionReport struct {
	Partition int32   `json:"partition"`
	Leader    *int64  `json:"leader"`
	Replicas  []int32 `json:"replicas"`
	InSync    []int32 `json:"isr"`
	Oldest    *int64  `json:"oldest_offset"`
	End       *int64  `json:"end_offset"`
}

// Describe prints each topic's own settings, and its partitions.
func Describe(ctx context.Context, env *kafkatool.Env, filter Filter) error {
	topics, err := findTopics(ctx, env, filter)
	if err != nil || len(topics) == 0 {
		return err
	}
	// People run this when something is down, so show whatever is available.
	bounds, err := env.Cluster.Bounds(ctx, kafkatool.Online(topics))
	if err != nil {
		env.Warn("the offsets are not shown: " + err.Error())
	}
	var names []string
	for _, topic := range topics {
		names = append(names, topic.Name)
	}
	configs, err := env.Cluster.TopicConfigs(ctx, names...)
	if err != nil {
		env.Warn("not all configs are shown: " + err.Error())
	}
	for i, topic := range topics {
		report := topicReport{Topic: topic.Name, Configs: overridden(configs[topic.Name])}
		for _, p := range topic.Partitions {
			row := partitionReport{Partition: p.Number, Replicas: p.Replicas, InSync: p.InSync}
			if p.Leader >= 0 {
				row.Leader = new(int64(p.Leader))
			}
			if b, known := bounds[source.Partition{Topic: topic.Name, Number: p.Number}]; known {
				row.Oldest, row.End = &b.Oldest, &b.HighWatermark
			}
			report.Partitions = append(report.Partitions, row)
		}
		if i > 0 && !env.JSON {
			fmt.Fprintln(env.Out)
		}
		if err := printTopic(env, report); err != nil {
			return err
		}
	}
	return nil
}

// overridden keeps the configs that are set on the topic. Nil, for unknown, stays nil.
func overridden(configs map[string]source.TopicConfig) map[string]string {
	if configs == nil {
		return nil
	}
	values := map[string]string{}
	for name, config := range configs {
		if config.Overridden {
			values[name] = config.Value
		}
	}
	return values
}

func printTopic(env *kafkatool.Env, report topicReport) error {
	if env.JSON {
		return output.JSONLines(env.Out, report)
	}
	title := []string{report.Topic + ": " + kafkatool.Plural(int64(len(report.Partitions)), "partition")}
	for _, name := range slices.Sorted(maps.Keys(report.Configs)) {
		title = append(title, name+"="+report.Configs[name])
	}
	fmt.Fprintln(env.Out, output.Escape(strings.Join(title, ", ")))
	return kafkatool.PrintRows(env, "PARTITION LEADER REPLICAS ISR OLDEST-OFFSET END-OFFSET", report.Partitions, func(p partitionReport) []string {
		return []string{fmt.Sprint(p.Partition), kafkatool.Optional(p.Leader), kafkatool.JoinNumbers(p.Replicas), kafkatool.JoinNumbers(p.InSync), kafkatool.Optional(p.Oldest), kafkatool.Optional(p.End)}
	})
}
