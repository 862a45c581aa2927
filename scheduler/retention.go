package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/sink"
)

const (
	retentionInterval = time.Minute
	// detachTimeout is how long a connection waits for the readers of an expired partition, before the next round does.
	detachTimeout = 5 * time.Second
)

// keepRetention drops the target's expired partitions: once in a bounded run, and otherwise until stop. No load depends on it.
func (a *attempt) keepRetention(ctx, stop context.Context) {
	// Under scale-out it falls to the instance that has the first Kafka partition.
	if a.pipeline.Spec.Write.Partitions.Retention == "" || len(a.partitions) > 0 && a.partitions[0].elsewhere {
		return
	}
	for {
		dropped := a.dropExpired(ctx, stop)
		if dropped == 0 && (a.isBounded() || !sleep(stop, retentionInterval)) {
			return
		}
	}
}

func (a *attempt) dropExpired(ctx, stop context.Context) (dropped int) {
	table := a.pipeline.Spec.Table
	var expired []sink.ExpiredPartition
	err := a.db.inSlot(ctx, stop, func(ctx context.Context, tx pgx.Tx) (err error) {
		expired, err = sink.ExpiredPartitions(ctx, tx, table, a.pipeline.Spec.Write.Partitions.KeptSince)
		return err
	})
	if err != nil {
		a.warnIfLasting(ctx, stop, "the expired partitions of table "+table.String(), err)
		return 0
	}
	for _, partition := range expired {
		if err = a.detach(stop, partition); err == nil {
			event := schema.Event{Level: slog.LevelInfo, Code: fault.PartitionDropped, Message: fmt.Sprintf("dropped the expired partition %s of table %s", partition.Name, table)}
			err = a.status.commitWithEvent(ctx, stop, event, func(ctx context.Context, tx pgx.Tx) error {
				_, err := tx.Exec(ctx, "DROP TABLE "+partition.Name)
				return err
			})
		}
		if err == nil {
			dropped++
		} else if !a.warnIfLasting(ctx, stop, "the expired partition "+partition.Name, err) {
			return 0
		}
	}
	return dropped
}

func (a *attempt) detach(stop context.Context, partition sink.ExpiredPartition) error {
	if partition.Detach == "" {
		return nil
	}
	_, release, err := a.db.slots.acquire(stop, a.pipeline.Frame)
	if err != nil {
		return err
	}
	defer release()
	timely, cancel := context.WithTimeout(stop, detachTimeout)
	defer cancel()
	_, err = a.db.pool.Exec(timely, partition.Detach)
	return err
}

// warnIfLasting passes over a wait, and over a partition that another microbatch of the table is dropping.
func (a *attempt) warnIfLasting(ctx, stop context.Context, what string, err error) (lasting bool) {
	code := pg.Code(err)
	if stop.Err() != nil || errors.Is(err, schema.ErrStale) || classify(err).state != halted ||
		code == pgerrcode.UndefinedTable || code == pgerrcode.ObjectNotInPrerequisiteState {
		return false
	}
	a.status.warnOnce(ctx, fault.ConfigWarning, fmt.Sprintf("%s cannot be dropped: %v", what, err))
	return true
}
