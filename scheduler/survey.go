package scheduler

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/vkconf/vkconf/source"
)

// survey is what Kafka says of a microbatch's sources.
type survey struct {
	partitions []source.Partition // those to load, sorted
	topics     map[string]source.Topic
	// These are set by addBounds.
	bounds    map[source.Partition]source.Bounds
	clusterID string
}

func (s *survey) addBounds(ctx context.Context, cluster *source.Cluster) (err error) {
	if s.bounds, err = cluster.Bounds(ctx, s.partitions); err == nil {
		s.clusterID, err = cluster.ID(ctx)
	}
	return err
}

func (j *job) survey(ctx context.Context, cluster *source.Cluster) (*survey, error) {
	counts := map[string]int{}
	found := &survey{topics: map[string]source.Topic{}}
	for _, src := range j.Sources {
		if src.Pattern != "" {
			continue
		}
		topics, err := cluster.Topics(ctx, src.Name)
		if err != nil {
			return nil, kafkaError{err}
		}
		counts[src.Name], found.topics[src.Name] = len(topics[0].Partitions), topics[0]
		if !j.AutoSync {
			counts[src.Name] = min(counts[src.Name], src.Partitions)
		}
	}
	if len(j.patterns) > 0 {
		topics, err := cluster.Topics(ctx)
		if err != nil {
			return nil, kafkaError{err}
		}
		for _, topic := range topics {
			if !topic.Internal && j.matches(topic.Name) {
				counts[topic.Name], found.topics[topic.Name] = len(topic.Partitions), topic
			}
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(counts)) {
		for number := range counts[topic] {
			found.partitions = append(found.partitions, source.Partition{Topic: topic, Number: int32(number)})
		}
	}
	return found, nil
}

// surveyOwn also keeps the stored partition counts true, and finds the partitions' bounds if asked to.
func (s *session) surveyOwn(ctx context.Context, withBounds bool) (*survey, error) {
	found, err := s.survey(ctx, s.cluster)
	if err != nil {
		return nil, err
	}
	for _, src := range s.Sources {
		switch inKafka := len(found.topics[src.Name].Partitions); {
		case src.Pattern != "" || src.Partitions == inKafka:
		case s.AutoSync:
			s.chore(ctx, "store a partition count", "UPDATE "+s.qualify("stream_sources")+" SET partitions = $2 WHERE id = $1 AND partitions <> $2", src.ID, inKafka)
		case src.Partitions < inKafka:
			s.warnOnce(ctx, fmt.Sprintf("only %d of the %d partitions of %s are loaded, as auto_sync is off; run: vkconf sync", src.Partitions, inKafka, src.Name))
		}
	}
	if !withBounds {
		return found, nil
	}
	if err := found.addBounds(ctx, s.cluster); err != nil {
		return nil, kafkaError{err}
	}
	return found, nil
}
