package scheduler

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/schema"
)

// A microbatch that others come after runs ahead of them, so it must not delete
// a row that their older messages still need. Its batches only note their
// deletions, and a release carries them out once the others have caught up.

const (
	releaseInterval = 250 * time.Millisecond
	releaseLimit    = 5000
)

// release is a wait for the later microbatches, after which the deletions up to an id are safe.
type release struct {
	upTo     int64
	barriers []*barrier
	// theirs is the last deletion that the later microbatches held once they
	// had passed the barriers. Their rows go before ours, which they may refer to.
	theirs *int64
}

// stepRelease does what can be done without waiting, and reports whether a release is still pending.
func (a *attempt) stepRelease(ctx, stop context.Context) (pending bool, err error) {
	m, p := a.microbatch, a.pipeline
	if m.release == nil {
		own, err := a.heldDeletions(ctx, stop, p.ID)
		if err != nil || own.LastDue == 0 {
			return false, err
		}
		barriers, err := a.barriersFor(ctx, p.Before)
		if err != nil {
			return false, err
		}
		m.release = &release{upTo: own.LastDue, barriers: barriers}
	}
	r := m.release
	barriers, err := a.dropPassed(ctx, r.barriers)
	if err != nil {
		return false, err
	}
	if r.barriers = barriers; len(barriers) > 0 {
		return true, nil
	}

	theirs, err := a.heldDeletions(ctx, stop, p.Before...)
	if err != nil {
		return false, err
	}
	if r.theirs = cmp.Or(r.theirs, &theirs.LastUntried); theirs.FirstUntried != 0 && theirs.FirstUntried <= *r.theirs {
		m.runner.leader.need(p.Before...)
		return true, nil
	}

	switch err := a.deleteHeld(ctx, stop, r.upTo); {
	case pg.Code(err) == pgerrcode.LockNotAvailable:
		return true, nil // a batch is being written
	case err != nil:
		return false, err
	}
	m.release = nil
	return false, nil
}

func (a *attempt) heldDeletions(ctx, stop context.Context, microbatches ...int64) (held schema.HeldDeletions, err error) {
	err = a.db.inSlot(ctx, stop, func(ctx context.Context, tx pgx.Tx) error {
		held, err = a.db.schema.HeldDeletions(ctx, tx, microbatches)
		return err
	})
	return held, err
}

func (a *attempt) deleteHeld(ctx, stop context.Context, upTo int64) (err error) {
	if a.releasePlan == nil {
		if a.releasePlan, err = a.compile(ctx); err != nil {
			return err
		}
	}
	for more := true; more; {
		var refused int
		err := a.db.inSlot(ctx, stop, func(ctx context.Context, tx pgx.Tx) error {
			ids, err := a.db.schema.LockDueDeletions(ctx, tx, a.pipeline.ID, upTo, releaseLimit)
			if more = len(ids) == releaseLimit; err != nil || len(ids) == 0 {
				return err
			}
			refused, err = a.releasePlan.ReleaseHeld(ctx, tx, ids)
			return err
		})
		if err != nil {
			return err
		}
		if refused > 0 {
			a.status.warnOnce(ctx, fault.DeletionRefused, "the server refuses some deletions, which stay held and are tried again; see last_error in stream_deletions")
		}
	}
	return nil
}

// finishRelease ends a bounded run only once its deletions have been carried
// out. Until then the run goes on, since the others may be waiting for it too.
func (a *attempt) finishRelease(ctx context.Context) error {
	m := a.microbatch
	if !m.run.onlyDeletions {
		m.release, m.run.onlyDeletions = nil, true // a new one covers all that the run has held
	}
	pending, err := a.stepRelease(ctx, a.stop)
	if err != nil || !pending {
		return err
	}
	m.run.goal = nil
	sleep(a.stop, releaseInterval)
	return errReplan
}
