// Package sample reads a few messages from a topic, to test a pipeline on.
package sample

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/source"
)

// Quota bounds a fetch. Each partition may exceed its share of the bytes by one message.
type Quota struct {
	Messages, Bytes int64
	// Newest takes them from the ends of the ranges, and not from their starts.
	Newest bool
}

// Fetch reads some messages, spread evenly over the ranges. Its runs own their bytes.
func Fetch(ctx context.Context, cluster *source.Cluster, ranges []source.Range, left Quota) (runs []*record.Run, _ error) {
	ranges = slices.DeleteFunc(slices.Clone(ranges), func(r source.Range) bool { return r.Start >= r.End })
	// The short ones come first, so that the others get what they leave.
	slices.SortStableFunc(ranges, func(a, b source.Range) int { return cmp.Compare(a.End-a.Start, b.End-b.Start) })
	for i, r := range ranges {
		if left.Messages <= 0 || left.Bytes <= 0 {
			break
		}
		remaining := int64(len(ranges) - i)
		share := Quota{Messages: (left.Messages-1)/remaining + 1, Bytes: left.Bytes/remaining + 1}
		wanted := share.Messages
		if left.Newest {
			share.Messages *= 2 // every other offset may be a transaction's marker
			r.Start = max(r.Start, r.End-share.Messages)
		}
		taken, err := fetchRange(ctx, cluster, r, share)
		if err != nil {
			return nil, err
		}
		for _, run := range taken[max(0, len(taken)-int(wanted)):] {
			runs, left.Messages, left.Bytes = append(runs, run), left.Messages-1, left.Bytes-size(&run.Messages[0])
		}
	}
	slices.SortStableFunc(runs, func(a, b *record.Run) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return runs, nil
}

// fetchRange returns a run for each message.
func fetchRange(ctx context.Context, cluster *source.Cluster, r source.Range, left Quota) (runs []*record.Run, _ error) {
	reader := cluster.Read([]source.Range{r}, source.Options{PrefetchBytes: 1 << 20})
	defer reader.Close()
	wantsMore := func() bool { return int64(len(runs)) < left.Messages && left.Bytes > 0 }
	for wantsMore() {
		run, err := reader.Next(ctx)
		if loader.Ended(err) {
			break
		} else if err != nil {
			return nil, err
		}
		for i := 0; i < len(run.Messages) && wantsMore(); i++ {
			m, own := run.Messages[i], *run
			m.Key, m.Value, m.Headers = bytes.Clone(m.Key), bytes.Clone(m.Value), bytes.Clone(m.Headers)
			own.Messages, own.Next, own.Release = []record.Message{m}, m.Offset+1, func() {}
			runs, left.Bytes = append(runs, &own), left.Bytes-size(&m)
		}
		run.Release()
	}
	return runs, nil
}

func size(m *record.Message) int64 { return int64(len(m.Key) + len(m.Value) + len(m.Headers)) }
