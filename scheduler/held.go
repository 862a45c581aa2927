package scheduler

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
)

// A microbatch that others come after runs ahead of them, so it must not delete
// a row that their older messages still need. Its batches only note their
// deletions, and a release carries them out once the others have caught up.

const (
	releaseInterval = 250 * time.Millisecond
	releasedAtOnce  = 5000
)

// release is a wait for the later microbatches, after which the deletions up to an id are safe.
type release struct {
	upTo  int64
	marks []*mark
	// theirs is the last deletion that the later microbatches held once they
	// had passed the marks. Their rows go before ours, which they may refer to.
	theirs *int64
}

// A held deletion is due unless the server has refused it within the last minute.
const heldAndDue = "held AND (last_error IS NULL OR deleted_at < now() - interval '1 minute')"

// stepRelease does what can be done without waiting, and reports whether a release is still pending.
func (s *session) stepRelease(ctx, stop context.Context) (pending bool, err error) {
	if s.release == nil {
		upTo, err := s.heldID(ctx, stop, "max", []int64{s.ID}, heldAndDue)
		if err != nil || upTo == 0 {
			return false, err
		}
		marks, err := s.markAll(ctx, s.Before)
		if err != nil {
			return false, err
		}
		s.release = &release{upTo: upTo, marks: marks}
	}

	r := s.release
	marks, err := s.unpassed(ctx, r.marks)
	if err != nil {
		return false, err
	}
	if r.marks = marks; len(marks) > 0 {
		return true, nil
	}
	const untried = "held AND last_error IS NULL"
	if r.theirs == nil {
		last, err := s.heldID(ctx, stop, "max", s.Before, untried)
		if err != nil {
			return false, err
		}
		r.theirs = &last
	}
	if first, err := s.heldID(ctx, stop, "min", s.Before, untried); err != nil || first != 0 && first <= *r.theirs {
		s.noteWait()
		return true, err
	}

	switch err := s.deleteHeld(ctx, stop, r.upTo); {
	case pg.Code(err) == pgerrcode.LockNotAvailable:
		return true, nil // a batch is being written
	case err != nil:
		return false, err
	}
	s.release = nil
	return false, nil
}

// heldID returns the least or greatest id among some microbatches' deletions, or 0.
func (s *session) heldID(ctx, stop context.Context, aggregate string, microbatches []int64, condition string) (id int64, err error) {
	err = s.inTurn(ctx, stop, func(ctx, _ context.Context, tx pgx.Tx) error {
		return tx.QueryRow(ctx, fmt.Sprintf("SELECT coalesce(%s(id), 0) FROM %s WHERE microbatch = ANY ($1) AND %s",
			aggregate, s.qualify("stream_deletions"), condition), microbatches).Scan(&id)
	})
	return id, err
}

func (s *session) deleteHeld(ctx, stop context.Context, upTo int64) (err error) {
	if s.releasePlan == nil {
		if s.releasePlan, err = s.prepare(ctx); err != nil {
			return err
		}
	}
	for more := true; more; {
		var refused int
		err := s.inTurn(ctx, stop, func(ctx, _ context.Context, tx pgx.Tx) error {
			// With the offsets locked, no batch can bring one of the keys back meanwhile.
			if _, err := tx.Exec(ctx, "SELECT FROM "+s.qualify("stream_offsets")+" WHERE microbatch = $1 FOR NO KEY UPDATE NOWAIT", s.ID); err != nil {
				return err
			}
			rows, _ := tx.Query(ctx, "SELECT id FROM "+s.qualify("stream_deletions")+" WHERE microbatch = $1 AND id <= $2 AND "+heldAndDue+" ORDER BY id LIMIT $3",
				s.ID, upTo, releasedAtOnce)
			ids, err := pgx.CollectRows(rows, pgx.RowTo[int64])
			if more = len(ids) == releasedAtOnce; err != nil || len(ids) == 0 {
				return err
			}
			refused, err = s.releasePlan.ReleaseHeld(ctx, tx, ids)
			return err
		})
		if err != nil {
			return err
		}
		if refused > 0 {
			s.warnOnce(ctx, "the server refuses some deletions, which stay held and are tried again; see last_error in stream_deletions")
		}
	}
	return nil
}

// finishRelease ends a bounded run only once its deletions have been carried
// out. Until then the run goes on, since the others may be waiting for it too.
func (s *session) finishRelease(ctx context.Context) error {
	if !s.winding {
		s.release, s.winding = nil, true // a new one covers all that the run has held
	}
	pending, err := s.stepRelease(ctx, s.stop)
	if err != nil || !pending {
		return err
	}
	s.goal = nil
	sleep(s.stop, releaseInterval)
	return errReplan
}
