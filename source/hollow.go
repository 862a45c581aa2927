package source

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
)

// A hollow is believed only after so many empty answers, over so long.
const (
	hollowAnswers = 3
	hollowTime    = time.Second
)

// hollow is the offsets before a partition's end for which its leader sends nothing.
type hollow struct {
	end     int64
	since   time.Time
	answers int
}

// crossHollow moves a cursor over a tail from which compaction has removed
// whole batches. Tiered storage gives the same empty answers when it is slow,
// so on a topic that is not compacted they are a fault, and nothing is skipped.
func (f *fetcher) crossHollow(ctx context.Context, c *cursor) error {
	if c.hollow.answers == 0 {
		c.hollow = hollow{end: c.stable, since: time.Now()}
	}
	if c.hollow.answers++; c.hollow.answers < hollowAnswers || time.Since(c.hollow.since) < hollowTime {
		return nil
	}
	symptom := fmt.Sprintf("broker %s sends nothing for offsets %d to %d", f.address, c.Start, c.hollow.end-1)
	compacted, err := f.router.cluster.isCompacted(ctx, c.Topic)
	switch {
	case err != nil:
		return fault.Mark(fault.Passing, fmt.Errorf("%s, and whether the topic is compacted is unknown without DescribeConfigs: %w", symptom, err))
	case !compacted:
		return fault.Mark(fault.Passing, fmt.Errorf("%s, though the topic is not compacted", symptom))
	}
	f.deliver(c, &delivery{next: c.hollow.end}, -1)
	return nil
}

func (c *Cluster) isCompacted(ctx context.Context, topic string) (bool, error) {
	const policy = "cleanup.policy"
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{policy}},
	}
	response, err := c.client.SendAny(ctx, request)
	if err != nil {
		return false, err
	}
	for _, resource := range response.(*kmsg.DescribeConfigsResponse).Resources {
		if err := kafka.Code(resource.ErrorCode); err != nil {
			return false, err
		}
		for _, config := range resource.Configs {
			if config.Name == policy && config.Value != nil {
				return strings.Contains(*config.Value, "compact"), nil
			}
		}
	}
	return false, nil
}
