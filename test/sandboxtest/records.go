package sandboxtest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Records returns all that the topic holds, by partition and then by offset.
func (topic *Topic) Records() []*kgo.Record {
	topic.t.Helper()
	return Records(topic.t, topic.Name)
}

// Records is [Topic.Records] for any topic whose offsets have no gaps.
func Records(t testing.TB, topic string, options ...kgo.Opt) (records []*kgo.Record) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	client := Client(t, append(options, kgo.ConsumeTopics(topic), kgo.FetchMaxWait(50*time.Millisecond))...)
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	must(t, errors.Join(err, ends.Error()))
	total := 0
	ends.Each(func(end kadm.ListedOffset) { total += int(end.Offset) })
	for len(records) < total {
		fetches := client.PollFetches(ctx)
		must(t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return cmp.Compare(a.Partition, b.Partition) })
	return records
}
