package source

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
)

// emptyFetches is the least number of empty responses from which a tail counts as empty.
const emptyFetches = 3

// EmptyTail is the last offsets of a compacted partition, for which its leader
// sends nothing. Compaction has most likely removed them, but a broker under
// load answers in the same way. So the partition counts as caught up, and its
// position stays at From: whatever appears there later is still read.
type EmptyTail struct {
	Partition Partition
	// From and To are the first and the last of the offsets.
	From, To int64
}

func (t EmptyTail) String() string {
	return fmt.Sprintf("partition %s: the broker has no message for offsets %d to %d, as after compaction; "+
		"it counts as caught up, and its offset stays at %[2]d", t.Partition, t.From, t.To)
}

// emptyStreak is a series of empty responses for offsets before a partition's end.
type emptyStreak struct {
	end      int64
	since    time.Time
	fetches  int
	reported bool // as an empty tail
}

// noteEmptyFetch never moves the cursor. A series of empty responses that lasts is either an empty tail or a transient error.
func (f *fetcher) noteEmptyFetch(ctx context.Context, c *cursor) error {
	if c.emptyStreak.fetches == 0 || c.emptyStreak.reported && c.emptyStreak.end != c.stable {
		c.emptyStreak = emptyStreak{end: c.stable, since: time.Now()}
	}
	cluster := f.router.cluster
	if c.emptyStreak.fetches++; c.emptyStreak.reported || c.emptyStreak.fetches < emptyFetches || time.Since(c.emptyStreak.since) < cluster.retryTimeout {
		return nil
	}
	if err := cluster.confirmEmpty(ctx, c); err != nil {
		return fault.KafkaUnavailable.Wrap(fmt.Errorf("broker %s sends nothing for offsets %d to %d, %w", f.address, c.Start, c.stable-1, err))
	}
	c.emptyStreak.end, c.emptyStreak.reported, c.failingSince = c.stable, true, time.Time{}
	if c.End <= c.stable {
		c.End = c.Start
	}
	tail := &EmptyTail{Partition: c.Partition, From: c.Start, To: c.stable - 1}
	f.inbox.add(&fetchResult{queue: c.queue, tail: tail, epoch: c.LeaderEpoch, stable: c.Start, last: c.Start == c.End})
	return nil
}

// confirmEmpty looks for a sign that there are messages after the cursor. Its error says which it found.
func (c *Cluster) confirmEmpty(ctx context.Context, at *cursor) error {
	switch compacted, err := c.IsCompacted(ctx, at.Topic); {
	case err != nil:
		return fmt.Errorf("and whether the topic is compacted is unknown without DescribeConfigs: %w", err)
	case !compacted:
		return errors.New("though the topic is not compacted")
	}
	// A look-up by time goes past the fetch path, and returns only an offset that holds a record.
	for _, timestamp := range []int64{0, maxTimestamp} {
		switch found := c.listOffsets(ctx, []lead{at.lead}, timestamp, readCommitted)[at.Partition]; {
		case errors.Is(found.err, kafka.ErrUnsupported):
		case found.err != nil:
			return fmt.Errorf("and fails to look them up: %w", found.err)
		case found.offset >= at.Start && found.offset < at.stable:
			return fmt.Errorf("though it has a message at offset %d", found.offset)
		}
	}
	return nil
}
