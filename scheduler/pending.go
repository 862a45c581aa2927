package scheduler

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

var errNoSource = errors.New("it has no source; add one with: vkconf microbatch --update --add-source")

// Pending returns what a microbatch at the stored positions has yet to load of
// the messages that are in Kafka now, as a range for each partition, and stores
// nothing. Connect is as in [Config]. The caller closes the cluster.
func Pending(ctx context.Context, m *schema.Microbatch, stored []schema.Position,
	connect func(cluster string, brokers []string, conf map[string]string) (*source.Cluster, error),
) (*source.Cluster, []source.Range, error) {
	starts, err := openStartFinder(ctx, m, stored, connect)
	if err != nil {
		return nil, nil, err
	}
	ranges, err := starts.pending(ctx)
	if err != nil {
		starts.cluster.Close()
		return nil, nil, fmt.Errorf("cluster %s: %w", m.Cluster, err)
	}
	return starts.cluster, ranges, nil
}

func (f *startFinder) pending(ctx context.Context) (ranges []source.Range, _ error) {
	ends, err := f.job.ends(ctx, f.cluster, f.found, f.found.bounds, time.Now())
	if err != nil {
		return nil, err
	}
	for _, key := range f.found.partitions {
		placed, err := f.place(ctx, key)
		if err != nil {
			return nil, err
		}
		p := &partition{Partition: key, position: placed.Position, end: ends[key]}
		if p.end <= placed.Reached {
			p.end = min(p.end, placed.Next) // what lies between is empty
		}
		ranges = append(ranges, p.toRead())
	}
	return ranges, nil
}

// PlaceLatest returns real positions for the partitions that were told at this
// moment, now, to start at their end. Left to the scheduler, that end is found
// by the messages' timestamps, which producers are free to set.
func PlaceLatest(ctx context.Context, m *schema.Microbatch, stored []schema.Position, now time.Time,
	connect func(cluster string, brokers []string, conf map[string]string) (*source.Cluster, error),
) (placed []schema.Placement, _ error) {
	starts, err := openStartFinder(ctx, m, stored, connect)
	if err != nil {
		return nil, err
	}
	defer starts.cluster.Close()
	starts.now = now
	for _, key := range starts.found.partitions {
		if s := starts.startOf(key); s.offset == schema.Latest && s.chosenAt.Equal(now) {
			p, err := starts.place(ctx, key)
			if err != nil {
				return nil, err
			}
			placed = append(placed, p)
		}
	}
	return placed, nil
}

// openStartFinder connects to a microbatch's cluster, which the caller closes.
func openStartFinder(ctx context.Context, m *schema.Microbatch, stored []schema.Position, connect connector) (*startFinder, error) {
	j, err := readJob(m)
	if err != nil {
		return nil, err
	}
	if j.Hosts == "" {
		return nil, errNoSource
	}
	cluster, release, err := newClusters(connect).use(j)
	if err != nil {
		return nil, err
	}
	found, err := j.survey(ctx, cluster)
	if err == nil {
		err = found.addBounds(ctx, cluster)
	}
	if err != nil {
		release()
		return nil, fmt.Errorf("cluster %s: %w", j.Cluster, err)
	}
	return newStartFinder(j, cluster, found, byPartition(stored)), nil
}
