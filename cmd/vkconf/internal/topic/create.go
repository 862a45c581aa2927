// Package topic creates, lists, describes and deletes Kafka topics.
package topic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkatool"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
)

// Spec is a topic to be created. 0 leaves a number to the brokers.
type Spec struct {
	Name       string
	Partitions int32
	Replicas   int16
	// Configs are each NAME=VALUE.
	Configs     []string
	IfNotExists bool
}

// Create returns once the topic is ready for use.
func Create(ctx context.Context, env *kafkatool.Env, t Spec) error {
	if err := kafka.CheckTopicName(t.Name); err != nil {
		return output.Usagef("%w", err)
	}
	configs := map[string]*string{}
	for _, pair := range t.Configs {
		name, value, found := strings.Cut(pair, "=")
		if !found {
			return output.Usagef("--config takes NAME=VALUE, as in cleanup.policy=compact, not %q", pair)
		}
		configs[strings.TrimSpace(name)] = new(strings.TrimSpace(value))
	}
	admin, err := env.Admin(ctx)
	if err != nil {
		return err
	}
	created, err := admin.CreateTopic(ctx, cmp.Or(t.Partitions, -1), cmp.Or(t.Replicas, -1), configs, t.Name)
	switch exists := errors.Is(err, kerr.TopicAlreadyExists); {
	case exists && t.IfNotExists:
		env.Note(fmt.Sprintf("Topic %s exists, and is left as it is.", t.Name))
		return nil
	case exists:
		return fmt.Errorf("topic %s already exists; --if-not-exists accepts that", t.Name)
	case err != nil:
		return fmt.Errorf("creating topic %s: %w", t.Name, explain(err, created.ErrMessage))
	}
	env.Note(fmt.Sprintf("Created topic %s.", t.Name))
	// The controller answers before the brokers have heard. These look-ups wait for them.
	topics, err := env.Cluster.Topics(ctx, t.Name)
	if err == nil {
		partitions, _ := kafkatool.Partitions(topics[0])
		_, err = env.Cluster.Watermarks(ctx, partitions)
	}
	if err != nil {
		env.Warn("it is not ready yet: " + err.Error())
	}
	return nil
}

// Delete deletes a list of topics, or none if one of them is missing or internal.
func Delete(ctx context.Context, env *kafkatool.Env, list string, ifExists bool) error {
	names, plain := splitTopics(list)
	if !plain {
		return output.Usagef("--delete takes names and no pattern, since it cannot be undone; --list --topic shows what a pattern matches")
	}
	topics, err := namedTopics(ctx, env, names, ifExists)
	if err != nil {
		return err
	}
	for _, topic := range topics {
		if topic.Internal {
			return fmt.Errorf("topic %s is internal to Kafka, and must not be deleted", topic.Name)
		}
	}
	admin, err := env.Admin(ctx)
	if err != nil {
		return err
	}
	for _, topic := range topics {
		deleted, err := admin.DeleteTopic(ctx, topic.Name)
		if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) { // someone else deleted it
			return fmt.Errorf("deleting topic %s: %w", topic.Name, explain(err, deleted.ErrMessage))
		}
		env.Note(fmt.Sprintf("Deleted topic %s.", topic.Name))
	}
	return nil
}

// explain adds the broker's own words. After a transient error, the request may yet take effect.
func explain(err error, brokerMessage string) error {
	if err = kafka.Classify(err); brokerMessage != "" {
		err = fmt.Errorf("%w (%s)", err, output.Escape(brokerMessage))
	}
	if fault.Of(err) == fault.Transient {
		return fmt.Errorf("%w; check with --list whether it took effect", err)
	}
	return err
}
