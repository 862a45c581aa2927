package pipeline

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/vkconf/vkconf/source"
)

// Metadata is what Kafka says of a microbatch's sources.
type Metadata struct {
	// Partitions are those to load, sorted.
	Partitions []source.Partition
	Topics     map[string]source.Topic

	// These are set by [Metadata.AddBounds].
	Bounds    map[source.Partition]source.Bounds
	ClusterID string
}

// TopicLister is a [source.Cluster] or a [source.Survey].
type TopicLister interface {
	Topics(ctx context.Context, names ...string) ([]source.Topic, error)
}

// Metadata finds the topics and partitions that the sources stand for now.
func (in *Input) Metadata(ctx context.Context, cluster TopicLister) (*Metadata, error) {
	counts := map[string]int{}
	found := &Metadata{Topics: map[string]source.Topic{}}
	for _, src := range in.sources {
		if src.Pattern != "" {
			continue
		}
		topics, err := cluster.Topics(ctx, src.Name)
		if err != nil {
			return nil, err
		}
		counts[src.Name], found.Topics[src.Name] = len(topics[0].Partitions), topics[0]
		if !in.autoSync {
			counts[src.Name] = min(counts[src.Name], src.Partitions)
		}
	}
	if in.HasPattern() {
		topics, err := cluster.Topics(ctx)
		if err != nil {
			return nil, err
		}
		for _, topic := range topics {
			if !topic.Internal && in.Matches(topic.Name) {
				counts[topic.Name], found.Topics[topic.Name] = len(topic.Partitions), topic
			}
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(counts)) {
		for number := range counts[topic] {
			found.Partitions = append(found.Partitions, source.Partition{Topic: topic, Number: int32(number)})
		}
	}
	return found, nil
}

// AddBounds looks up where the partitions begin and end, and the cluster's id.
func (m *Metadata) AddBounds(ctx context.Context, cluster *source.Cluster) (err error) {
	if m.Bounds, err = cluster.Bounds(ctx, m.Partitions); err == nil {
		m.ClusterID, err = cluster.ID(ctx)
	}
	return err
}

// Ends returns where a run that begins now stops reading each partition. The
// goal is where they ended when the run first began; with none, it never stops.
func (p *Pipeline) Ends(ctx context.Context, cluster *source.Cluster, partitions []source.Partition,
	goal map[source.Partition]source.Bounds, now time.Time,
) (map[source.Partition]int64, error) {
	ends := map[source.Partition]int64{}
	for _, key := range partitions {
		if ends[key] = source.NoEnd; goal != nil {
			ends[key] = goal[key].End
		}
	}
	if p.EndTimestamp == nil {
		return ends, nil
	}
	atEnd, err := cluster.OffsetsAt(ctx, partitions, *p.EndTimestamp)
	if p.HasEndedBy(now) {
		return atEnd, err // the last run, which waits for any open transaction
	}
	for key, offset := range atEnd {
		ends[key] = min(ends[key], offset)
	}
	return ends, err
}
