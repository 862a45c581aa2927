package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// partition is one that an attempt loads.
type partition struct {
	key source.Partition
	// position is the stored one. Once workers run, only the partition's worker touches it.
	position schema.Position
	// end is where the attempt stops reading.
	end int64
	// elsewhere is true if another instance loads it.
	elsewhere bool
	// emptyTail is the latest that the reader has met.
	emptyTail atomic.Pointer[source.EmptyTail]

	// committed is a copy of position, and logEnd the stored end, for the watcher.
	committed atomic.Pointer[schema.Position]
	logEnd    int64
}

func (p *partition) publish() { p.committed.Store(new(p.position)) }

func (p *partition) backlog() int64 {
	return max(0, min(p.end, p.logEnd)-p.committed.Load().Reached)
}

// isUnfinished is true until a bounded run has come to its end, which may lie behind an open transaction.
func (p *partition) isUnfinished() bool {
	return p.committed.Load().Reached < p.end
}

// assigned returns the partitions that this instance loads.
func (a *attempt) assigned() []*partition {
	return slices.DeleteFunc(slices.Clone(a.partitions), func(p *partition) bool { return p.elsewhere })
}

func (a *attempt) keys() []source.Partition {
	keys := make([]source.Partition, len(a.partitions))
	for i, p := range a.partitions {
		keys[i] = p.key
	}
	return keys
}

// findPartitions finds the attempt's partitions, and where each starts and ends.
func (a *attempt) findPartitions(ctx context.Context, stored []schema.Position) error {
	found, err := a.fetchMetadata(a.stop, true)
	if err != nil {
		return err
	}
	var goal map[source.Partition]source.Bounds
	if run := a.microbatch.run; run != nil {
		if run.goal == nil {
			run.goal = found.Bounds
		}
		goal = run.goal
	}
	ends, err := a.pipeline.Ends(a.stop, a.cluster, found.Partitions, goal, a.began)
	if err != nil {
		return kafkaError{err}
	}
	a.reportDeletedTopics(ctx, found, stored)
	if err := a.placeNew(ctx, found, stored); err != nil {
		return err
	}

	positions := map[source.Partition]schema.Position{}
	for _, position := range stored {
		positions[pipeline.PartitionOf(position)] = position
	}
	ranges := make([]source.Range, len(found.Partitions))
	for i, key := range found.Partitions {
		p := &partition{key: key, position: positions[key], end: ends[key], logEnd: positions[key].End}
		p.publish()
		a.partitions, ranges[i] = append(a.partitions, p), pipeline.RangeFrom(p.position, p.end)
	}
	if err := a.checkCluster(found); err != nil {
		return err
	}
	if err := a.storeEnds(ctx, a.stop, found); err != nil {
		return err
	}
	if err := a.cluster.Check(a.stop, ranges); err != nil {
		return kafkaError{err}
	}
	return nil
}

// fetchMetadata also keeps the stored partition counts true.
func (a *attempt) fetchMetadata(ctx context.Context, withBounds bool) (*pipeline.Metadata, error) {
	found, err := a.pipeline.Input.Metadata(ctx, a.cluster)
	if err == nil && withBounds {
		err = found.AddBounds(ctx, a.cluster)
	}
	if err != nil {
		return nil, kafkaError{err}
	}
	for _, src := range a.pipeline.Sources {
		switch inKafka := len(found.Topics[src.Name].Partitions); {
		case src.Pattern != "" || src.Partitions == inKafka:
		case a.pipeline.AutoSync:
			a.db.try(ctx, "store a partition count", func(ctx context.Context, tx pgx.Tx) error {
				return a.db.schema.NotePartitionCount(ctx, tx, src.ID, inKafka)
			})
		case src.Partitions < inKafka:
			a.status.warnOnce(ctx, fault.ConfigWarning, fmt.Sprintf("only %d of the %d partitions of %s are loaded, as auto_sync is off; run: vkconf sync", src.Partitions, inKafka, src.Name))
		}
	}
	return found, nil
}

// placeNew stores a position for each partition that lacks a real one, and then
// has the next attempt begin from what is stored.
func (a *attempt) placeNew(ctx context.Context, found *pipeline.Metadata, stored []schema.Position) error {
	p := a.pipeline
	placed, skipsBacklog, err := p.PlaceNew(a.stop, a.cluster, found, stored)
	if err != nil {
		return kafkaError{err}
	}
	if err := p.CheckMirrorStart(placed, stored); err != nil {
		return err
	}
	if skipsBacklog {
		a.status.warnOnce(ctx, fault.ConfigWarning, "because of auto.offset.reset, messages that were in Kafka at set-up are skipped; "+
			"to load them, use microbatch --update --offset -2")
	}
	var newPatterns []string
	for _, src := range p.Sources {
		if src.Pattern != "" && !slices.Contains(p.FollowedPatterns, src.Pattern) {
			newPatterns = append(newPatterns, src.Pattern)
		}
	}
	if len(placed) == 0 && len(newPatterns) == 0 && p.Started {
		return nil
	}
	return cmp.Or(a.db.inSlot(ctx, a.stop, func(ctx context.Context, tx pgx.Tx) error {
		if err := p.Schema.Place(ctx, tx, p.Microbatch, placed); err != nil {
			return err
		}
		return p.Schema.NoteStart(ctx, tx, p.ID, newPatterns)
	}), errReplan)
}

// storeEnds stores the ends that have moved. An empty tail counts as no lag.
func (a *attempt) storeEnds(ctx, stop context.Context, found *pipeline.Metadata) error {
	var moved []schema.Position
	for _, p := range a.partitions {
		bounds, ok := found.Bounds[p.key]
		if at := p.committed.Load(); ok && bounds.End != p.logEnd && (at.Reached == at.Next || at.Reached != bounds.End) {
			p.logEnd = bounds.End
			moved = append(moved, schema.Position{Topic: p.key.Topic, Partition: p.key.Number, End: bounds.End})
		}
	}
	if len(moved) == 0 {
		return nil
	}
	return a.db.inSlot(ctx, stop, func(ctx context.Context, tx pgx.Tx) error { return a.db.schema.NoteEnds(ctx, tx, a.pipeline.ID, moved) })
}

// refreshPartitions asks Kafka again while the workers run.
func (a *attempt) refreshPartitions(ctx, stop context.Context) error {
	// Workers that have caught up learn of new messages at once, and store the ends themselves.
	found, err := a.fetchMetadata(stop, a.microbatch.hasBacklog() || a.status.isFailing())
	if err != nil {
		return err
	}
	if err := a.storeEnds(ctx, stop, found); err != nil {
		return err
	}
	if !a.isBounded() && !slices.Equal(found.Partitions, a.keys()) || a.workersWanted() > len(a.workers) {
		return errReplan
	}
	return nil
}
