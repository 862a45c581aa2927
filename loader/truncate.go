package loader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/source"
)

// checkTruncate fails unless the other partitions have been read up to a truncate's timestamp, and none has
// a message of that very millisecond. It asks Kafka, so that the answer is the same after a restart.
func (e *encoder) checkTruncate(ctx context.Context, m *record.Message) error {
	if e.Merge.Partial {
		return fault.AmbiguousTruncate.Wrap(errors.New("a truncate cannot be ordered against the partitions that other connections load; " +
			"set microbatch --update --max-parallelism 1"))
	}
	var others []source.Partition
	for key := range e.Merge.Starts {
		if key != e.partition.Partition {
			others = append(others, key)
		}
	}
	if len(others) == 0 || e.Merge.Cluster == nil {
		return nil
	}
	found, err := e.Merge.Cluster.FirstAt(ctx, others, m.Timestamp)
	if err != nil {
		return err
	}
	var doubtful []string
	for key, first := range found {
		if first.Timestamp == m.Timestamp || first.Offset < e.partitionState(key).next || m.Timestamp < 0 {
			doubtful = append(doubtful, fmt.Sprintf("%s from offset %d", key, first.Offset))
		}
	}
	if len(doubtful) == 0 {
		return nil
	}
	slices.Sort(doubtful)
	return fault.AmbiguousTruncate.Wrap(fmt.Errorf("timestamps do not tell whether a truncate came before or after the messages of %s; "+
		"to go on, disable the microbatch, empty the table, use microbatch --update --offset to move each of those partitions to its first message "+
		"that followed the truncate (by source.lsn or the like) and this one to offset %d, and enable it", strings.Join(doubtful, ", "), m.Offset+1))
}
