package group

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkatool"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/source"
)

// Reset moves a group's offsets to one destination, which by default is the oldest message.
type Reset struct {
	Group string
	// Topics are each TOPIC or TOPIC:0,1. None stands for all that the group has offsets for.
	Topics  []string
	Execute bool

	ToLatest          bool
	ToTime            *time.Time
	ToOffset, ShiftBy *int64
}

// CopyError refuses to move a group that only mirrors a microbatch's offsets.
type CopyError struct {
	Group string
	// Microbatch is empty if the group's offsets do not say.
	Microbatch string
}

func (e *CopyError) Error() string {
	return fmt.Sprintf("group %q holds only a copy of a microbatch's offsets, which are kept in the database, so a reset would move nothing", e.Group)
}

// ResetOffsets prints the new offsets, and stores them under Execute.
func ResetOffsets(ctx context.Context, env *kafkatool.Env, r Reset) error {
	g, err := env.ReadGroup(ctx, r.Group)
	if err != nil {
		return err
	}
	if g.IsCopy() {
		return &CopyError{g.Name, output.Escape(g.Microbatch)}
	}
	if err := checkEmpty(g); err != nil {
		return err
	}
	partitions, err := resetPartitions(ctx, env, g, r.Topics)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(g.TableCopies, func(p source.Partition) bool { return slices.Contains(partitions, p) }); i >= 0 {
		return fmt.Errorf("group %q holds only a copy of a COPY's position in partition %s, which is kept in the table vkconf_copy_offsets, so a reset would move nothing; "+
			"run the COPY once from the offset that you want, in place of -3 (-2 is the oldest message)", g.Name, g.TableCopies[i])
	}
	offsets, err := newOffsets(ctx, env, g, r, partitions)
	if err != nil {
		return err
	}
	if !g.Exists() {
		env.Warn(fmt.Sprintf("there was no group %q; a reset creates it", g.Name))
	}
	if r.Execute {
		if err := env.Cluster.CommitGroup(ctx, g.Name, offsets, ""); err != nil {
			return err
		}
	} else {
		defer env.Note("Nothing has moved: this was a dry run. Add --execute.")
	}

	type row struct {
		Group     string `json:"group"`
		Topic     string `json:"topic"`
		Partition int32  `json:"partition"`
		Old       *int64 `json:"old_offset"`
		New       int64  `json:"new_offset"`
	}
	var rows []row
	for _, p := range partitions {
		rows = append(rows, row{g.Name, p.Topic, p.Number, kafkatool.OffsetOf(g.Offsets, p), offsets[p]})
	}
	return kafkatool.PrintRows(env, "GROUP TOPIC PARTITION OLD-OFFSET NEW-OFFSET", rows, func(r row) []string {
		return []string{r.Group, r.Topic, fmt.Sprint(r.Partition), kafkatool.Optional(r.Old), fmt.Sprint(r.New)}
	})
}

func resetPartitions(ctx context.Context, env *kafkatool.Env, g *kafkatool.Group, topics []string) (partitions []source.Partition, _ error) {
	if len(topics) == 0 {
		if partitions = slices.Collect(maps.Keys(g.Offsets)); len(partitions) == 0 {
			return nil, fmt.Errorf("group %q has no offsets; check its name, or name the topics with --topic", g.Name)
		}
	}
	for _, text := range topics {
		name, list, limited := strings.Cut(text, ":")
		var numbers []int32
		for item := range strings.SplitSeq(list, ",") {
			if number, err := strconv.ParseUint(strings.TrimSpace(item), 10, 31); err == nil {
				numbers = append(numbers, int32(number))
			} else if limited {
				return nil, output.Usagef("--topic takes TOPIC or TOPIC:0,1, not %q", text)
			}
		}
		found, err := env.Cluster.Topics(ctx, name)
		if err != nil {
			return nil, err
		}
		chosen, err := kafkatool.Partitions(found[0], numbers...)
		if err != nil {
			return nil, err
		}
		partitions = append(partitions, chosen...)
	}
	slices.SortFunc(partitions, kafkatool.ComparePartitions)
	return slices.Compact(partitions), nil
}

// newOffsets keeps each offset within its partition, as Kafka's own tool does.
func newOffsets(ctx context.Context, env *kafkatool.Env, g *kafkatool.Group, r Reset, partitions []source.Partition) (map[source.Partition]int64, error) {
	if r.ToTime != nil {
		return env.Cluster.OffsetsAt(ctx, partitions, *r.ToTime)
	}
	bounds, err := env.Cluster.Bounds(ctx, partitions)
	if err != nil {
		return nil, err
	}
	offsets := map[source.Partition]int64{}
	for _, p := range partitions {
		wanted := bounds[p].Oldest
		switch old, has := g.Offsets[p]; {
		case r.ToLatest:
			wanted = bounds[p].HighWatermark
		case r.ToOffset != nil:
			wanted = *r.ToOffset
		case r.ShiftBy != nil && !has:
			return nil, fmt.Errorf("group %q has no offset to shift in partition %s; leave it out, or use --to-offset", g.Name, p)
		case r.ShiftBy != nil:
			wanted = old + min(*r.ShiftBy, math.MaxInt64-old)
		}
		if offsets[p] = min(max(wanted, bounds[p].Oldest), bounds[p].HighWatermark); offsets[p] != wanted {
			env.Warn(fmt.Sprintf("partition %s runs from offset %d to %d, so %d becomes %d", p, bounds[p].Oldest, bounds[p].HighWatermark, wanted, offsets[p]))
		}
	}
	return offsets, nil
}
