package kafkatool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/source"
)

// controllerMillis is how long the controller may take. It is less than the client waits for it.
const controllerMillis = 8000

var topicName = regexp.MustCompile(`^[\w.-]{1,249}$`)

// NewTopic is a topic to be created. 0 leaves a number to the brokers.
type NewTopic struct {
	Name       string
	Partitions int32
	Replicas   int16
	// Configs are each NAME=VALUE.
	Configs     []string
	IfNotExists bool
}

// CreateTopic returns once the topic is ready for use.
func (k *Kafka) CreateTopic(ctx context.Context, t NewTopic) error {
	if !topicName.MatchString(t.Name) {
		return admin.Usagef("%.300q is no topic's name, which has 1 to 249 letters, digits, '.', '_' and '-'", t.Name)
	}
	wanted := kmsg.CreateTopicsRequestTopic{Topic: t.Name, NumPartitions: cmp.Or(t.Partitions, -1), ReplicationFactor: cmp.Or(t.Replicas, -1)}
	for _, pair := range t.Configs {
		name, value, found := strings.Cut(pair, "=")
		if !found {
			return admin.Usagef("--config takes NAME=VALUE, as in cleanup.policy=compact, not %q", pair)
		}
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: strings.TrimSpace(name), Value: new(strings.TrimSpace(value))})
	}
	request := &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{wanted}, TimeoutMillis: controllerMillis}
	err := askController(ctx, k, request, func(response *kmsg.CreateTopicsResponse) (err error) {
		for _, answer := range response.Topics {
			err = refusal(answer.ErrorCode, answer.ErrorMessage)
		}
		return err
	})
	switch exists := errors.Is(err, kerr.TopicAlreadyExists); {
	case exists && t.IfNotExists:
		k.Note(fmt.Sprintf("Topic %s exists, and is left as it is.", t.Name))
		return nil
	case exists:
		return fmt.Errorf("topic %s already exists; --if-not-exists lets that pass", t.Name)
	case err != nil:
		return fmt.Errorf("creating topic %s: %w", t.Name, err)
	}
	k.Note(fmt.Sprintf("Created topic %s.", t.Name))
	if err := persist(ctx, func() error { return k.checkReady(ctx, t.Name) }); err != nil {
		k.Warn("it is not ready yet: " + err.Error())
	}
	return nil
}

// checkReady is needed since the controller answers before the brokers have heard.
func (k *Kafka) checkReady(ctx context.Context, name string) error {
	topics, err := k.Cluster.Topics(ctx, name)
	if err == nil {
		partitions, _ := partitionsOf(topics[0])
		_, err = k.Cluster.Watermarks(ctx, partitions)
	}
	if errors.Is(err, source.ErrNoTopic) {
		return fault.Mark(fault.Transient, errors.New("the brokers do not list it"))
	}
	return err
}

// DeleteTopics deletes a list of topics, or none if one of them is missing or Kafka's own.
func (k *Kafka) DeleteTopics(ctx context.Context, list string, ifExists bool) error {
	names, plain := splitTopics(list)
	if !plain {
		return admin.Usagef("--delete takes names and no pattern, since it cannot be undone; --list --topic shows what a pattern matches")
	}
	topics, err := k.namedTopics(ctx, names, ifExists)
	if err != nil {
		return err
	}
	for _, topic := range topics {
		if topic.Internal {
			return fmt.Errorf("topic %s is Kafka's own, and is not to be deleted", topic.Name)
		}
	}
	for _, topic := range topics {
		request := &kmsg.DeleteTopicsRequest{
			TopicNames: []string{topic.Name}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &topic.Name}}, TimeoutMillis: controllerMillis,
		}
		err := askController(ctx, k, request, func(response *kmsg.DeleteTopicsResponse) (err error) {
			for _, answer := range response.Topics {
				err = refusal(answer.ErrorCode, answer.ErrorMessage)
			}
			return err
		})
		if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) { // it went in the meantime
			return fmt.Errorf("deleting topic %s: %w", topic.Name, err)
		}
		k.Note(fmt.Sprintf("Deleted topic %s.", topic.Name))
	}
	return nil
}

// askController repeats a request only if it went to the wrong broker. After a timeout, it may yet take effect.
func askController[R kmsg.Response](ctx context.Context, k *Kafka, request kmsg.Request, accept func(R) error) error {
	return persist(ctx, func() error {
		metadata, err := k.client().Metadata(ctx, []string{})
		if err != nil {
			return err
		}
		for _, broker := range metadata.Brokers {
			if broker.NodeID != metadata.ControllerID {
				continue
			}
			response, err := k.client().Send(ctx, kafka.Address(broker.Host, broker.Port), request)
			if err == nil {
				err = accept(response.(R))
			}
			if fault.Of(err) == fault.Transient && !errors.Is(err, kerr.NotController) {
				return fault.Mark(fault.Config, fmt.Errorf("%w; see with --list whether it took effect", err))
			}
			return err
		}
		return fault.Mark(fault.Transient, errors.New("the cluster has no controller"))
	})
}
