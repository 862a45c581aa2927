package source

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/kafka"
)

// TopicConfig is the value of one of a topic's configs.
type TopicConfig struct {
	Value string
	// Overridden is true if it is set on the topic, and not inherited from the brokers.
	Overridden bool
}

// TopicConfigs returns each topic's configs by name. That takes the DescribeConfigs
// permission. With an error, the result still has the topics that could be described.
func (c *Cluster) TopicConfigs(ctx context.Context, topics ...string) (map[string]map[string]TopicConfig, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, topic := range topics {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic})
	}
	response, err := c.client.SendAny(ctx, request)
	if err != nil {
		return nil, err
	}
	configs := map[string]map[string]TopicConfig{}
	for _, topic := range response.(*kmsg.DescribeConfigsResponse).Resources {
		if refused := kafka.Code(topic.ErrorCode); refused != nil {
			err = fmt.Errorf("topic %s: %w", topic.ResourceName, refused)
			continue
		}
		configs[topic.ResourceName] = map[string]TopicConfig{}
		for _, config := range topic.Configs {
			if config.Value != nil {
				configs[topic.ResourceName][config.Name] = TopicConfig{*config.Value, config.Source == kmsg.ConfigSourceDynamicTopicConfig}
			}
		}
	}
	return configs, err
}

// ErrConfigHidden is wrapped by the error of [Cluster.IsCompacted] when the
// brokers will not tell: they lack the request, or the client lacks the permission.
var ErrConfigHidden = errors.New("the brokers do not show the topic's cleanup.policy")

// IsCompacted reports whether a topic's cleanup.policy includes compaction.
func (c *Cluster) IsCompacted(ctx context.Context, topic string) (bool, error) {
	configs, err := c.TopicConfigs(ctx, topic)
	policy, shown := configs[topic]["cleanup.policy"]
	switch {
	case errors.Is(err, kafka.ErrUnsupported), errors.Is(err, kerr.TopicAuthorizationFailed):
		return false, fmt.Errorf("%w: %w", ErrConfigHidden, err)
	case err == nil && !shown:
		return false, ErrConfigHidden
	}
	return strings.Contains(policy.Value, "compact"), err
}
