package scheduler

import (
	"context"
	"errors"
	"fmt"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

var errNoSource = errors.New("it has no source; add one with: vkconf microbatch --update --add-source")

// Pending returns what a microbatch at the stored positions has yet to load of
// the messages that are in Kafka now, as a range for each partition, and stores
// nothing. Connect is as in [Config]. The caller closes the cluster.
func Pending(ctx context.Context, m *schema.Microbatch, stored []schema.Position,
	connect func(cluster string, brokers []string, conf map[string]string) (*source.Cluster, error),
) (*source.Cluster, []source.Range, error) {
	j, err := readJob(m)
	if err != nil {
		return nil, nil, err
	}
	if j.Hosts == "" {
		return nil, nil, errNoSource
	}
	cluster, release, err := newClusters(connect).use(j)
	if err != nil {
		return nil, nil, err
	}
	toEnd := &instance{Config: Config{StopOnEOF: true}}
	s := &session{runner: &runner{leader: &leader{instance: toEnd}, stop: ctx}, job: j, cluster: cluster}
	ranges, err := s.pending(stored)
	if err != nil {
		release()
		return nil, nil, fmt.Errorf("cluster %s: %w", j.Cluster, err)
	}
	return cluster, ranges, nil
}

func (s *session) pending(stored []schema.Position) (ranges []source.Range, err error) {
	found, err := s.survey(s.stop, s.cluster)
	if err != nil {
		return nil, err
	}
	if found.bounds, err = s.cluster.Bounds(s.stop, found.partitions); err != nil {
		return nil, err
	}
	ends, err := s.findEnds(found)
	if err != nil {
		return nil, err
	}
	known := map[source.Partition]schema.Position{}
	for _, position := range stored {
		known[source.Partition{Topic: position.Topic, Number: position.Partition}] = position
	}
	starts := &startFinder{session: s, found: found, groups: map[string]map[source.Partition]int64{}, onlyLooks: true}
	for _, key := range found.partitions {
		position, isKnown := known[key]
		start, topicReset := s.TopicStarts[key.Topic]
		if !isKnown {
			position = schema.Position{Next: start, LeaderEpoch: -1}
		}
		if !isKnown && !topicReset || position.Next < 0 {
			if position.Next, err = starts.find(key, position.Next); err != nil {
				return nil, err
			}
		}
		ranges = append(ranges, (&partition{Partition: key, position: position, end: ends[key]}).toRead())
	}
	return ranges, nil
}
