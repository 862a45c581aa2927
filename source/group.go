package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/kafka"
)

var errGroupInUse = errors.New("other consumers are active in it: stop them, or use another group")

// Commit is what a consumer group has committed for a partition.
type Commit struct {
	Offset int64
	// Note is the offset's metadata, as given to [Cluster.CommitGroup].
	Note string
}

// GroupCommits reads what a consumer group has committed. The result lacks the
// partitions for which it has no offset.
func (c *Cluster) GroupCommits(ctx context.Context, group string, partitions []Partition) (map[Partition]Commit, error) {
	commits := map[Partition]Commit{}
	if len(partitions) == 0 {
		return commits, nil // an empty request would ask for all
	}
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = group
	for name, numbers := range numbersByTopic(partitions) {
		request.Topics = append(request.Topics, kmsg.OffsetFetchRequestTopic{Topic: name, Partitions: numbers})
	}
	err := c.askCoordinator(ctx, group, request, func(response kmsg.Response) error {
		fetched := response.(*kmsg.OffsetFetchResponse)
		if fetched.ErrorCode == kerr.GroupIDNotFound.Code {
			return nil
		}
		for _, topic := range fetched.Topics {
			for _, p := range topic.Partitions {
				partition := Partition{topic.Topic, p.Partition}
				if err := kafka.Code(p.ErrorCode); err != nil {
					return about(partition, err)
				}
				if p.Offset >= 0 {
					commits[partition] = Commit{p.Offset, *cmp.Or(p.Metadata, new(""))}
				}
			}
		}
		return kafka.Code(fetched.ErrorCode)
	})
	if err != nil {
		return nil, fmt.Errorf("reading the offsets of group %q: %w", group, err)
	}
	return commits, nil
}

// GroupOffsets is [Cluster.GroupCommits] without the notes.
func (c *Cluster) GroupOffsets(ctx context.Context, group string, partitions []Partition) (map[Partition]int64, error) {
	commits, err := c.GroupCommits(ctx, group, partitions)
	offsets := make(map[Partition]int64, len(commits))
	for partition, commit := range commits {
		offsets[partition] = commit.Offset
	}
	return offsets, err
}

// CommitGroup stores offsets for a consumer group without joining it. Kafka
// refuses that while the group has members. It keeps the note, which may be
// empty, as each offset's metadata.
func (c *Cluster) CommitGroup(ctx context.Context, group string, offsets map[Partition]int64, note string) error {
	return c.commit(ctx, group, "", -1, offsets, note)
}

func (c *Cluster) commit(ctx context.Context, group, member string, generation int32, offsets map[Partition]int64, note string) error {
	if len(offsets) == 0 {
		return nil
	}
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.MemberID, request.Generation = group, member, generation
	for name, numbers := range numbersByTopic(slices.Collect(maps.Keys(offsets))) {
		topic := kmsg.OffsetCommitRequestTopic{Topic: name}
		for _, number := range numbers {
			topic.Partitions = append(topic.Partitions,
				kmsg.OffsetCommitRequestTopicPartition{Partition: number, Offset: offsets[Partition{name, number}], LeaderEpoch: -1, Metadata: &note})
		}
		request.Topics = append(request.Topics, topic)
	}
	err := c.askCoordinator(ctx, group, request, func(response kmsg.Response) error {
		for _, topic := range response.(*kmsg.OffsetCommitResponse).Topics {
			for _, p := range topic.Partitions {
				if err := kafka.Code(p.ErrorCode); errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration) {
					return errGroupInUse
				} else if err != nil {
					return about(Partition{topic.Topic, p.Partition}, err)
				}
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("committing the offsets of group %q: %w", group, err)
	}
	return nil
}

func numbersByTopic(partitions []Partition) map[string][]int32 {
	numbers := map[string][]int32{}
	for _, p := range partitions {
		numbers[p.Topic] = append(numbers[p.Topic], p.Number)
	}
	return numbers
}

// askCoordinator sends a request to the group's coordinator until accept takes the response.
func (c *Cluster) askCoordinator(ctx context.Context, group string, request kmsg.Request, accept func(kmsg.Response) error) error {
	return c.retry(ctx, func() error {
		response, err := c.client.SendCoordinator(ctx, group, request)
		if err != nil {
			return err
		}
		return accept(response)
	})
}
