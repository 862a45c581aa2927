package sandboxtest

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Records returns the topic's committed messages, by partition and then by offset.
func (topic *Topic) Records() []*kgo.Record {
	topic.t.Helper()
	return Records(topic.t, topic.Name)
}

// Records is [Topic.Records] for any topic that is not compacted. It waits for open transactions to end.
func Records(t testing.TB, topic string, options ...kgo.Opt) (records []*kgo.Record) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	client := Client(t, append([]kgo.Opt{
		kgo.ConsumeTopics(topic), kgo.FetchMaxWait(50 * time.Millisecond), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
	}, options...)...)
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	must(t, errors.Join(err, ends.Error()))
	unread := ends[topic]
	maps.DeleteFunc(unread, func(_ int32, end kadm.ListedOffset) bool { return end.Offset == 0 })
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		must(t, fetches.Err())
		for record := range fetches.RecordsAll() {
			if !record.Attrs.IsControl() {
				records = append(records, record)
			}
			if record.Offset+1 >= unread[record.Partition].Offset {
				delete(unread, record.Partition)
			}
		}
	}
	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return cmp.Compare(a.Partition, b.Partition) })
	return records
}
