package source

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/kafka"
)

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
	for name, members := range byTopic(partitions, Partition.self) {
		topic := kmsg.OffsetFetchRequestTopic{Topic: name}
		for _, p := range members {
			topic.Partitions = append(topic.Partitions, p.Number)
		}
		request.Topics = append(request.Topics, topic)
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
