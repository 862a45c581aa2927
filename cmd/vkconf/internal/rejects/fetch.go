package rejects

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/source"
)

// maxGap is how many unwanted offsets are read through, which costs less than another fetch.
const maxGap = 1000

// fetch returns the messages that Kafka has at these offsets now.
func (p *replayer) fetch(ctx context.Context, offsets map[source.Partition][]int64) (_ map[source.Offset]*record.Message, err error) {
	if p.cluster == nil {
		if p.cluster, err = p.pipeline.Input.Connect(p.Connect); err != nil {
			return nil, err
		}
	}
	found := map[source.Offset]*record.Message{}
	for partition := range offsets {
		bounds, err := p.boundsOf(ctx, partition)
		wanted := slices.DeleteFunc(offsets[partition], func(offset int64) bool { return offset < bounds.Oldest || offset >= bounds.End })
		for slices.Sort(wanted); err == nil && len(wanted) > 0; {
			n := 1
			for n < len(wanted) && wanted[n]-wanted[n-1] <= maxGap {
				n++
			}
			err = p.read(ctx, partition, wanted[:n], found)
			wanted = wanted[n:]
		}
		if err != nil {
			return nil, fmt.Errorf("fetching the rejected messages of %s: %w", partition, err)
		}
	}
	return found, nil
}

// boundsOf returns empty bounds for a partition that does not exist.
func (p *replayer) boundsOf(ctx context.Context, partition source.Partition) (source.Bounds, error) {
	count, known := p.partitionCounts[partition.Topic]
	if !known {
		topics, err := p.cluster.Topics(ctx, partition.Topic)
		if err == nil {
			count = len(topics[0].Partitions)
		} else if !errors.Is(err, source.ErrNoTopic) {
			return source.Bounds{}, err
		}
		p.partitionCounts[partition.Topic] = count
	}
	if partition.Number < 0 || int(partition.Number) >= count {
		return source.Bounds{}, nil
	}
	bounds, err := p.cluster.Bounds(ctx, []source.Partition{partition})
	return bounds[partition], err
}

// read adds the messages at some sorted offsets to found.
func (p *replayer) read(ctx context.Context, partition source.Partition, wanted []int64, found map[source.Offset]*record.Message) error {
	reader := p.cluster.Read([]source.Range{{Partition: partition, Start: wanted[0], End: wanted[len(wanted)-1] + 1}}, source.Options{PrefetchBytes: 1 << 20})
	defer reader.Close()
	for {
		run, err := reader.Next(ctx)
		if loader.Ended(err) {
			return nil
		} else if err != nil {
			return err
		}
		for _, m := range run.Messages {
			if _, isWanted := slices.BinarySearch(wanted, m.Offset); isWanted {
				m.Key, m.Value, m.Headers = bytes.Clone(m.Key), bytes.Clone(m.Value), bytes.Clone(m.Headers)
				found[source.Offset{Partition: partition, Offset: m.Offset}] = &m
			}
		}
		run.Release()
	}
}

func (p *replayer) disconnect() {
	if p.cluster != nil {
		p.cluster.Close()
	}
	p.cluster, p.splitter, p.partitionCounts = nil, nil, map[string]int{}
}
