package pipeline

import (
	"context"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// Starts returns where the partitions that have no real offset yet would begin. It stores
// nothing, and like [ParseInput] it works for a microbatch whose parser is wrong.
func (in *Input) Starts(ctx context.Context, cluster *source.Cluster, m *schema.Microbatch, found *Metadata, stored []schema.Position,
) (map[source.Partition]int64, error) {
	p := &Pipeline{Microbatch: new(*m), Input: in}
	p.Group = in.Group
	finder, starts := newStartFinder(p, cluster, found, stored), map[source.Partition]int64{}
	for _, key := range found.Partitions {
		placed, err := finder.place(ctx, key)
		if err != nil {
			return nil, err
		}
		starts[key] = placed.Reached
	}
	return starts, nil
}
