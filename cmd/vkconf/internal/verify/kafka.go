package verify

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/source"
)

// locate finds the logs of the partitions that are new to the run, and adds those that the microbatch has not started on.
func (a *audit) locate(ctx context.Context) error {
	isNew := func(p *partition) bool { return !p.located }
	if len(a.partitions) > 0 && !a.anyPartition(isNew) {
		return nil
	}
	names, err := a.topicNames(ctx)
	if err != nil {
		return err
	}
	var present []source.Partition
	for name := range names {
		topics, err := a.cluster.Topics(ctx, name)
		if errors.Is(err, source.ErrNoTopic) {
			a.partition(source.Partition{Topic: name})
			continue
		} else if err != nil {
			return err
		}
		for _, placed := range topics[0].Partitions {
			if p := a.partition(source.Partition{Topic: name, Number: placed.Number}); isNew(p) {
				p.topic, present = &topics[0], append(present, p.Partition)
			}
		}
	}
	for _, p := range a.partitions {
		p.located = true
	}
	slices.SortFunc(a.partitions, func(p, q *partition) int {
		return cmp.Or(cmp.Compare(p.Topic, q.Topic), cmp.Compare(p.Number, q.Number))
	})
	return a.readBounds(ctx, present)
}

func (a *audit) topicNames(ctx context.Context) (map[string]bool, error) {
	names := map[string]bool{}
	for _, p := range a.partitions {
		names[p.Topic] = true
	}
	for _, s := range a.pipeline.Sources {
		if s.Pattern == "" {
			names[s.Name] = true
		}
	}
	if !a.pipeline.Input.HasPattern() {
		return names, nil
	}
	all, err := a.cluster.Topics(ctx)
	for _, topic := range all {
		if !topic.Internal && a.pipeline.Input.Matches(topic.Name) {
			names[topic.Name] = true
		}
	}
	return names, err
}

func (a *audit) readBounds(ctx context.Context, keys []source.Partition) error {
	bounds, err := a.cluster.Bounds(ctx, keys)
	if err != nil {
		return err
	}
	var positions []source.Range
	for _, key := range keys {
		p := a.byKey[key]
		if p.bounds, p.validEnd = bounds[key], math.MaxInt64; p.next() > p.bounds.Oldest {
			positions = append(positions, pipeline.RangeFrom(p.stored, source.NoEnd))
		}
	}
	losses, err := a.cluster.Losses(ctx, positions)
	for _, lost := range losses {
		if lost.Cause != source.Expired {
			a.byKey[lost.Partition].validEnd = lost.Resume
		}
	}
	return err
}

// left returns the ranges that have offsets to read, from some offset in each partition on.
func (a *audit) left(from func(*partition) int64) (ranges []source.Range) {
	for _, p := range a.partitions {
		if len(p.readable) == 0 {
			continue
		}
		if r := p.rangeFrom(from(p)); r.Start < r.End {
			ranges = append(ranges, r)
		}
	}
	return ranges
}

// loadedMessages yields only the messages that the microbatch has loaded, and counts them.
type loadedMessages struct {
	reader     *source.Reader
	partitions map[source.Partition]*partition
}

func (in loadedMessages) Next(ctx context.Context) (*record.Run, error) {
	run, err := in.reader.Next(ctx)
	if err != nil {
		return nil, err
	}
	p := in.partitions[source.Partition{Topic: run.Topic, Number: run.Partition}]
	if len(p.readable) > 1 {
		run.Messages = slices.DeleteFunc(run.Messages, func(m record.Message) bool { return !p.readable.has(m.Offset) })
	}
	for i := range run.Messages {
		if m := &run.Messages[i]; m.Offset >= p.countedTo {
			p.count(m)
		}
	}
	p.countedTo = max(p.countedTo, run.Next)
	return run, nil
}

// count counts a message once for each time that the totals have.
func (p *partition) count(m *record.Message) {
	if p.messages++; p.messages == 1 {
		p.firstTimestamp = m.Timestamp
	}
	for i := range p.current {
		if r := &p.current[i]; r.has(m.Offset) && r.endedBy != "restart" {
			p.counted.Messages++
			p.counted.Bytes += int64(len(m.Value))
		}
	}
}

// countRest counts the messages that no replay has, and asks whether compaction explains those that are lacking.
func (a *audit) countRest(ctx context.Context) error {
	if err := a.drain(ctx, a.left(func(p *partition) int64 { return p.countedTo })); err != nil {
		return err
	}
	answers := map[string]*bool{}
	for _, p := range a.partitions {
		if p.mayBeCompacted != nil || !p.mayLackMessages() {
			continue
		}
		if answers[p.Topic] == nil {
			is, err := a.cluster.IsCompacted(ctx, p.Topic)
			if err != nil && !errors.Is(err, source.ErrConfigHidden) {
				return err
			}
			answers[p.Topic] = new(is || err != nil)
		}
		p.mayBeCompacted = answers[p.Topic]
	}
	return nil
}

func (a *audit) drain(ctx context.Context, ranges []source.Range) error {
	if len(ranges) == 0 {
		return nil
	}
	in := loadedMessages{a.cluster.Read(ranges, source.Options{}), a.byKey}
	defer in.reader.Close()
	for {
		run, err := in.Next(ctx)
		if loader.Ended(err) {
			return nil
		} else if err != nil {
			return err
		}
		run.Release()
	}
}
