package source

import (
	"context"
	"errors"
	"slices"
)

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
