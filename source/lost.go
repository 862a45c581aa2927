package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// LossCause says why offsets are gone.
type LossCause uint8

const (
	// Expired offsets were deleted, by retention or by hand, before they were read.
	Expired LossCause = iota
	// Recreated offsets belong to a topic that was deleted and made again.
	Recreated
	// Truncated offsets were cut off the end of the log, and will be used again for other messages.
	Truncated
)

// LostError says that a partition cannot be read on from where it was left.
type LostError struct {
	Partition Partition
	Cause     LossCause
	// From and To are the first and the last lost offset. To is less than From
	// when nobody can tell how many messages a deleted topic had left.
	From, To int64
	// Resume is the offset to go on from, with TopicID and an unknown leader epoch.
	Resume  int64
	TopicID [16]byte
}

func (e *LostError) Error() string {
	lost := fmt.Sprintf("offsets %d to %d are lost", e.From, e.To)
	if e.To < e.From {
		lost = fmt.Sprintf("any messages from offset %d on are lost", e.From)
	}
	cause := "retention or a deletion removed them before they were read; the oldest message left is at"
	switch e.Cause {
	case Recreated:
		cause = "the topic was deleted and recreated; the new one begins at"
	case Truncated:
		cause = "the log was truncated, or never reached that far; it goes on from"
	case Expired:
	}
	return fmt.Sprintf("partition %s: %s: %s offset %d", e.Partition, lost, cause, e.Resume)
}

// Losses is [Cluster.Check] for a caller that wants every loss, and not just the first.
func (c *Cluster) Losses(ctx context.Context, ranges []Range) (losses []*LostError, _ error) {
	ranges = slices.Clone(ranges)
	for {
		err := c.Check(ctx, ranges)
		lost, isLoss := errors.AsType[*LostError](err)
		if !isLoss {
			return losses, err
		}
		losses = append(losses, lost)
		ranges = slices.DeleteFunc(ranges, func(r Range) bool { return r.Partition == lost.Partition })
	}
}
