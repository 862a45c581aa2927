package source

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/source/internal/batch"
)

// What [Survey.Timestamps] may ask of each broker, since its fetches count against the readers' quota.
const (
	surveyFetches        = 8
	surveyBytes          = 2 << 20
	surveyPartitionBytes = 32 << 10
)

// Survey measures many topics with a few requests to each broker. Unlike the
// cluster's own look-ups it never retries, and one partition's error fails no other.
type Survey struct {
	cluster *Cluster
	layout  *layout
	all     func() []Topic
}

// Survey asks where the partitions of the named topics are, or of all topics if names is nil.
func (c *Cluster) Survey(ctx context.Context, names []string) (*Survey, error) {
	layout, err := c.layout(ctx, names)
	if err != nil {
		return nil, err
	}
	return &Survey{c, layout, sync.OnceValue(func() (topics []Topic) {
		for _, name := range slices.Sorted(maps.Keys(layout.topics)) {
			if topic, err := layout.topic(name); err == nil {
				topics = append(topics, describe(topic))
			}
		}
		return topics
	})}, nil
}

// Topics is [Cluster.Topics], from the answer that the survey began with.
func (s *Survey) Topics(_ context.Context, names ...string) (topics []Topic, _ error) {
	if len(names) == 0 {
		return s.all(), nil
	}
	for _, name := range names {
		topic, err := s.layout.topic(name)
		if err != nil {
			return nil, err
		}
		topics = append(topics, describe(topic))
	}
	return topics, nil
}

// Bounds gives each partition, of which none may be listed twice, either its bounds or an error.
func (s *Survey) Bounds(ctx context.Context, partitions []Partition) (map[Partition]Bounds, map[Partition]error) {
	leaders, failures := s.leaders(partitions)
	bounds := make(map[Partition]Bounds, len(partitions))
	var mu sync.Mutex
	var brokers sync.WaitGroup
	for _, leads := range leaders {
		ask := func(timestamp int64, isolation int8) (answers map[Partition]answer) {
			if len(leads) > 0 {
				answers = s.cluster.listOffsets(ctx, leads, timestamp, isolation)
			}
			mu.Lock()
			defer mu.Unlock()
			leads = slices.DeleteFunc(leads, func(l lead) bool {
				err := answers[l.Partition].err
				if err != nil {
					failures[l.Partition] = about(l.Partition, err)
				}
				return err != nil
			})
			return answers
		}
		brokers.Go(func() {
			// In this order, a message that comes meanwhile does not look like an open transaction.
			watermarks := ask(latest, readUncommitted)
			ends := ask(latest, readCommitted)
			oldest := ask(earliest, readCommitted)
			mu.Lock()
			defer mu.Unlock()
			for _, l := range leads {
				first := oldest[l.Partition].offset
				last := max(first, watermarks[l.Partition].offset)
				bounds[l.Partition] = Bounds{Oldest: first, End: min(max(first, ends[l.Partition].offset), last), HighWatermark: last}
			}
		})
	}
	brokers.Wait()
	return bounds, failures
}

func (s *Survey) leaders(partitions []Partition) (map[string][]lead, map[Partition]error) {
	leaders, failures := map[string][]lead{}, map[Partition]error{}
	for _, p := range partitions {
		if l, err := s.layout.lead(p); err != nil {
			failures[p] = about(p, err)
		} else {
			leaders[l.address] = append(leaders[l.address], l)
		}
	}
	return leaders, failures
}

// Offset is an offset in a partition.
type Offset struct {
	Partition
	Offset int64
}

// Timestamps returns the time of the record batch at each offset, committed or not, or the zero time
// if it has none. It leaves out what it cannot read cheaply, so callers should vary the order.
func (s *Survey) Timestamps(ctx context.Context, offsets []Offset) map[Offset]time.Time {
	byBroker := map[string][]Offset{}
	for _, o := range offsets {
		if l, err := s.layout.lead(o.Partition); err == nil {
			byBroker[l.address] = append(byBroker[l.address], o)
		}
	}
	times := map[Offset]time.Time{}
	var mu sync.Mutex
	var brokers sync.WaitGroup
	for address, wanted := range byBroker {
		brokers.Go(func() {
			for fetches, received := 0, 0; len(wanted) > 0 && fetches < surveyFetches && received < surveyBytes; fetches++ {
				if _, throttled := s.cluster.Throttled(); throttled {
					return
				}
				found, size, err := s.fetchTimestamps(ctx, address, wanted)
				if err != nil {
					return
				}
				received += size
				// The first was owed a whole batch. Others may have found theirs too large.
				wanted = slices.DeleteFunc(wanted[1:], func(o Offset) bool { _, has := found[o]; return has })
				mu.Lock()
				maps.Copy(times, found)
				mu.Unlock()
			}
		})
	}
	brokers.Wait()
	return times
}

// fetchTimestamps takes the first of each partition's offsets, since a request names a partition only once.
func (s *Survey) fetchTimestamps(ctx context.Context, address string, wanted []Offset) (times map[Offset]time.Time, size int, _ error) {
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID, request.SessionEpoch, request.IsolationLevel, request.MaxBytes = -1, -1, readUncommitted, surveyBytes/2
	asked := map[answerKey]Offset{}
	for _, o := range wanted {
		l, _ := s.layout.lead(o.Partition) // that is how it came to this broker
		byName := answerKey{name: o.Topic, number: o.Number}
		if _, repeated := asked[byName]; repeated {
			continue
		}
		asked[byName], asked[answerKey{id: l.topicID, number: o.Number}] = o, o
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.CurrentLeaderEpoch, p.PartitionMaxBytes = o.Number, o.Offset, l.epoch, surveyPartitionBytes
		request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: o.Topic, TopicID: l.topicID, Partitions: []kmsg.FetchRequestTopicPartition{p}})
	}
	response, err := s.cluster.client.Send(ctx, address, request)
	if err != nil {
		return nil, 0, err
	}
	times = map[Offset]time.Time{}
	for _, topic := range response.(*kmsg.FetchResponse).Topics {
		for _, p := range topic.Partitions {
			o, ok := asked[answerKey{topic.Topic, topic.TopicID, p.Partition}]
			if size += len(p.RecordBatches); !ok || p.ErrorCode != 0 || len(p.RecordBatches) == 0 {
				continue
			}
			if millis := batch.Timestamp(p.RecordBatches, o.Offset); millis > 0 {
				times[o] = time.UnixMilli(millis)
			} else if o == wanted[0] {
				times[o] = time.Time{}
			}
		}
	}
	return times, size, nil
}
