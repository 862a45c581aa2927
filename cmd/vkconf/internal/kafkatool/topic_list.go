package kafkatool

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/source"
)

// TopicFilter chooses topics.
type TopicFilter struct {
	// Topics is a list of names, or else a regular expression for a whole name. Empty is all.
	Topics string
	// IfExists passes over a name that no topic has.
	IfExists        bool
	ExcludeInternal bool
}

// splitTopics splits a list at its commas. It is plain if it holds only names.
func splitTopics(list string) (names []string, plain bool) {
	for name := range strings.SplitSeq(list, ",") {
		if name = strings.TrimSpace(name); !topicName.MatchString(name) {
			return nil, false
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names), true
}

func (k *Kafka) namedTopics(ctx context.Context, names []string, ifExists bool) (topics []source.Topic, _ error) {
	for _, name := range names {
		found, err := k.Cluster.Topics(ctx, name)
		if err != nil && (!ifExists || !errors.Is(err, source.ErrNoTopic)) {
			return nil, err
		}
		topics = append(topics, found...)
	}
	return topics, nil
}

func (k *Kafka) findTopics(ctx context.Context, filter TopicFilter) ([]source.Topic, error) {
	if names, plain := splitTopics(filter.Topics); plain {
		return k.namedTopics(ctx, names, filter.IfExists)
	}
	pattern, err := regexp.Compile(filter.Topics)
	if err != nil {
		return nil, admin.Usagef("--topic is neither a list of names nor a regular expression such as 'orders.*': %w", err)
	}
	pattern.Longest()
	topics, err := k.Cluster.Topics(ctx)
	return slices.DeleteFunc(topics, func(t source.Topic) bool {
		return t.Internal && filter.ExcludeInternal || filter.Topics != "" && pattern.FindString(t.Name) != t.Name
	}), err
}

// ListTopics prints the topics' names.
func (k *Kafka) ListTopics(ctx context.Context, filter TopicFilter) error {
	type row struct {
		Topic      string `json:"topic"`
		Partitions int    `json:"partitions"`
		Internal   bool   `json:"internal"`
	}
	filter.IfExists = true
	topics, err := k.findTopics(ctx, filter)
	if err != nil {
		return err
	}
	var rows []row
	for _, t := range topics {
		rows = append(rows, row{t.Name, len(t.Partitions), t.Internal})
	}
	return printRows(k, "", rows, func(r row) []string { return []string{r.Topic} })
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

// DescribeTopics prints each topic's own settings, and its partitions.
func (k *Kafka) DescribeTopics(ctx context.Context, filter TopicFilter) error {
	topics, err := k.findTopics(ctx, filter)
	if err != nil || len(topics) == 0 {
		return err
	}
	// It is when something is down that people look, so they get what there is.
	bounds, err := k.Cluster.Bounds(ctx, led(topics))
	if err != nil {
		k.Warn("the offsets are not shown: " + err.Error())
	}
	configs, err := k.topicConfigs(ctx, topics, func(c kmsg.DescribeConfigsResponseResourceConfig) bool {
		return c.Source == kmsg.ConfigSourceDynamicTopicConfig
	})
	if err != nil {
		k.Warn("not all configs are shown: " + err.Error())
	}
	for i, topic := range topics {
		report := topicReport{Topic: topic.Name, Configs: configs[topic.Name]}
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
		if i > 0 && !k.JSON {
			fmt.Fprintln(k.Out)
		}
		if err := k.printTopic(report); err != nil {
			return err
		}
	}
	return nil
}

func (k *Kafka) printTopic(report topicReport) error {
	if k.JSON {
		return newEncoder(k.Out).Encode(report)
	}
	title := []string{report.Topic + ": " + counted(int64(len(report.Partitions)), "partition")}
	for _, name := range slices.Sorted(maps.Keys(report.Configs)) {
		title = append(title, name+"="+report.Configs[name])
	}
	fmt.Fprintln(k.Out, harmless(strings.Join(title, ", ")))
	return printRows(k, "PARTITION LEADER REPLICAS ISR OLDEST-OFFSET END-OFFSET", report.Partitions, func(p partitionReport) []string {
		return []string{fmt.Sprint(p.Partition), optional(p.Leader), joinNumbers(p.Replicas), joinNumbers(p.InSync), optional(p.Oldest), optional(p.End)}
	})
}

// topicConfigs returns each topic's wanted settings. With an error, it lacks some topics.
func (k *Kafka) topicConfigs(ctx context.Context, topics []source.Topic, wanted func(kmsg.DescribeConfigsResponseResourceConfig) bool) (map[string]map[string]string, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, topic := range topics {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic.Name})
	}
	response, err := k.client().SendAny(ctx, request)
	if err != nil {
		return nil, err
	}
	configs := map[string]map[string]string{}
	for _, topic := range response.(*kmsg.DescribeConfigsResponse).Resources {
		if refused := refusal(topic.ErrorCode, topic.ErrorMessage); refused != nil {
			err = fmt.Errorf("topic %s: %w", topic.ResourceName, refused)
			continue
		}
		configs[topic.ResourceName] = map[string]string{}
		for _, config := range topic.Configs {
			if config.Value != nil && wanted(config) {
				configs[topic.ResourceName][config.Name] = *config.Value
			}
		}
	}
	return configs, err
}
