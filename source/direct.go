package source

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/kafka"
)

// ClientOptions configures a franz-go client for this cluster, with the same TLS, SASL and allowed hosts.
func (c *Cluster) ClientOptions() []kgo.Opt { return c.client.Options() }

// Metadata asks once, with no cache, about the brokers and the named topics.
// Nil stands for all topics, and an empty list for none. It never creates a topic.
func (c *Cluster) Metadata(ctx context.Context, topics []string) (*kmsg.MetadataResponse, error) {
	return c.client.Metadata(ctx, topics)
}

// IDAt is [Cluster.ID], asked of the broker at one address.
func (c *Cluster) IDAt(ctx context.Context, address string) (string, error) {
	response, err := c.client.Send(ctx, address, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
	if err != nil {
		return "", err
	}
	return *cmp.Or(response.(*kmsg.MetadataResponse).ClusterID, new("")), nil
}

// CheckReadable asks the broker at an address for one byte of a partition. Only a
// fetch shows the permission to read, and it does so even at an offset that is gone.
func (c *Cluster) CheckReadable(ctx context.Context, address string, t Topic, partition int32) error {
	request, wanted := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.PartitionMaxBytes, request.MaxBytes = partition, 1, 1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: t.Name, TopicID: t.ID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := c.client.Send(ctx, address, request)
	if err != nil {
		return err
	}
	fetched := response.(*kmsg.FetchResponse)
	for _, topic := range fetched.Topics {
		for _, p := range topic.Partitions {
			if err := kafka.Code(p.ErrorCode); err != nil && !errors.Is(err, kerr.OffsetOutOfRange) && !errors.Is(err, kerr.NotLeaderForPartition) {
				return err
			}
		}
	}
	return kafka.Code(fetched.ErrorCode)
}
