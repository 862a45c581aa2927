package verify

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// locate adds the partitions that the microbatch has not started on, finds each one's log, and sorts them.
func locate(ctx context.Context, cluster *source.Cluster, m *schema.Microbatch, input *pipeline.Input,
	known map[source.Partition]*partition,
) ([]*partition, error) {
	names, err := topicNames(ctx, cluster, m, input)
	if err != nil {
		return nil, err
	}
	for key := range known {
		names[key.Topic] = true
	}
	var present []source.Partition
	for name := range names {
		topics, err := cluster.Topics(ctx, name)
		if first := (source.Partition{Topic: name}); errors.Is(err, source.ErrNoTopic) {
			known[first] = cmp.Or(known[first], newPartition(first))
			continue
		} else if err != nil {
			return nil, err
		}
		for _, placed := range topics[0].Partitions {
			key := source.Partition{Topic: name, Number: placed.Number}
			known[key] = cmp.Or(known[key], newPartition(key))
			known[key].inKafka, present = &topics[0], append(present, key)
		}
	}
	bounds, err := cluster.Bounds(ctx, present)
	if err != nil {
		return nil, err
	}
	var positions []source.Range
	for _, key := range present {
		p := known[key]
		if p.bounds, p.validEnd = bounds[key], bounds[key].End; p.next >= p.bounds.Oldest && p.holds(p.topicID) {
			positions = append(positions, source.Range{Partition: key, Start: p.next, TopicID: p.topicID, LeaderEpoch: p.leaderEpoch, EpochKnown: true})
		}
	}
	losses, err := cluster.Losses(ctx, positions)
	for _, lost := range losses {
		if p := known[lost.Partition]; lost.Cause != source.Expired {
			p.validEnd = min(p.validEnd, lost.Resume)
		}
	}
	return slices.SortedFunc(maps.Values(known), func(a, b *partition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	}), err
}

func topicNames(ctx context.Context, cluster *source.Cluster, m *schema.Microbatch, input *pipeline.Input) (map[string]bool, error) {
	names := map[string]bool{}
	for _, s := range m.Sources {
		if s.Pattern == "" {
			names[s.Name] = true
		}
	}
	if !input.HasPattern() {
		return names, nil
	}
	all, err := cluster.Topics(ctx)
	for _, topic := range all {
		if !topic.Internal && input.Matches(topic.Name) {
			names[topic.Name] = true
		}
	}
	return names, err
}

// readCompaction returns why a topic may have gaps between its messages, or nil if it may not.
func readCompaction(ctx context.Context, cluster *source.Cluster, topic string) (*kind, error) {
	switch is, err := cluster.IsCompacted(ctx, topic); {
	case errors.Is(err, source.ErrConfigHidden):
		return maybeCompacted, nil
	case !is:
		return nil, err
	}
	return compacted, nil
}

// log reads a range's messages one by one, and continues if retention overtakes it.
type log struct {
	cluster *source.Cluster
	// left starts at the oldest offset that could be read.
	left   source.Range
	reader *source.Reader
	run    *record.Run
	at     int
}

func openLog(cluster *source.Cluster, s *loadedRange) *log {
	l := &log{cluster: cluster, left: source.Range{Partition: s.key, Start: s.from, End: s.to, LeaderEpoch: -1}}
	if s.inKafka != nil {
		l.left.TopicID = s.inKafka.ID
	}
	l.reader = cluster.Read([]source.Range{l.left}, source.Options{})
	return l
}

// nextBefore returns the next message, or nil if there is none before end.
func (l *log) nextBefore(ctx context.Context, end int64) (*record.Message, error) {
	for l.run == nil || l.at == len(l.run.Messages) {
		l.release()
		run, err := l.reader.Next(ctx)
		switch lost, isLoss := errors.AsType[*source.LostError](err); {
		case loader.Ended(err):
			return nil, nil
		case isLoss && lost.Cause == source.Expired:
			l.reader.Close()
			l.left.Start = lost.Resume
			l.reader = l.cluster.Read([]source.Range{l.left}, source.Options{})
		case err != nil:
			return nil, err
		}
		l.run, l.at = run, 0
	}
	m := &l.run.Messages[l.at]
	if m.Offset >= end {
		return nil, nil
	}
	l.at++
	return m, nil
}

func (l *log) release() {
	if l.run != nil {
		l.run.Release()
		l.run = nil
	}
}

func (l *log) close() {
	l.release()
	l.reader.Close()
}
