package scheduler

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/schema"
)

const (
	heartbeatInterval = 500 * time.Millisecond
	heartbeatTimeout  = 5 * time.Second
)

// fatalError ends the instance: its schema stays gone, say, or has been upgraded.
type fatalError struct{ error }

var errShutdown = errors.New("a shutdown was requested")

// heartbeat reports that the instance lives, and brings back a snapshot of the
// config. It polls, since LISTEN does not survive a transaction pooler.
type heartbeat struct {
	in *instance
	// snapshots holds the latest that nobody has taken. It is empty of all fields while the schema is incomplete.
	snapshots    chan *schema.Overview
	installation string
	requestStop  context.CancelCauseFunc
	cancel       context.CancelFunc
	stopped      sync.WaitGroup
}

// startHeartbeat fails at once if the database cannot be used, as that is most likely a typing error.
func startHeartbeat(ctx context.Context, in *instance, requestStop context.CancelCauseFunc) (*heartbeat, error) {
	h := &heartbeat{in: in, snapshots: make(chan *schema.Overview, 1), requestStop: requestStop}
	if err := h.send(ctx); err != nil {
		return nil, err
	}
	ctx, h.cancel = context.WithCancel(ctx)
	h.stopped.Go(func() { h.keepSending(ctx) })
	return h, nil
}

func (h *heartbeat) keepSending(ctx context.Context) {
	logger := h.in.config.Logger
	lastSuccess, lastRestoring, failing := time.Now(), time.Now(), false
	for sleep(ctx, heartbeatInterval) {
		err := h.send(ctx)
		switch {
		case ctx.Err() != nil:
		case err == nil:
			if lastSuccess = time.Now(); failing {
				logger.Info("the config schema can be reached again")
			}
		case h.in.config.StopOnEOF && time.Since(lastSuccess) > retryTimeout:
			h.requestStop(fatalError{err})
		case isUnreachable(err):
			if !failing {
				logger.Warn("cannot reach the config schema; trying again", "error", err)
			}
		case !isIncomplete(err):
			h.requestStop(fatalError{err})
		default:
			if !failing {
				logger.Warn("the config schema is incomplete, as during a restore; waiting", "error", err)
			}
			if h.publish(new(schema.Overview)); errors.Is(err, schema.ErrRestoring) || h.restoreIsRunning(ctx) {
				lastRestoring = time.Now()
			}
			if min(time.Since(lastSuccess), time.Since(lastRestoring)) > retryTimeout {
				h.requestStop(fatalError{err})
			}
		}
		failing = err != nil
	}
}

// isUnreachable includes a refused login: one that worked at the start may again, once its password has changed.
func isUnreachable(err error) bool {
	return fault.Of(pg.Classify(err)) == fault.Transient || couldNotConnect(err)
}

// isIncomplete is true of what a restore brings about: missing objects, rows or rights.
func isIncomplete(err error) bool {
	return errors.Is(err, schema.ErrRestoring) || errors.Is(err, schema.ErrNotFound) || errors.Is(err, pgx.ErrNoRows) || pg.Code(err) != ""
}

func (h *heartbeat) restoreIsRunning(ctx context.Context) (running bool) {
	ctx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	err := pg.Transact(ctx, h.in.db.pool, pgx.ReadCommitted, func(tx pgx.Tx) (err error) {
		running, err = schema.RestoreIsRunning(ctx, tx)
		return err
	})
	return err == nil && running
}

func (h *heartbeat) send(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	db, config := h.in.db, h.in.config
	var snapshot *schema.Overview
	err := db.schema.Transact(ctx, db.pool, func(tx pgx.Tx) (err error) {
		if _, err := tx.Exec(ctx, setTimeouts+"; "+setUnsynced); err != nil {
			return err
		}
		snapshot, err = schema.Heartbeat(ctx, tx, h.in.id, config.InstanceName, h.installation)
		return err
	})
	if config.Probe.noteHeartbeat(err != nil || snapshot.Oldest || !snapshot.ScaleOut, err); err != nil {
		db.resetIfDemoted(err)
		return err
	}
	if snapshot.Shutdown {
		h.requestStop(errShutdown)
	}
	h.installation = snapshot.Installation
	h.publish(snapshot)
	return nil
}

func (h *heartbeat) publish(snapshot *schema.Overview) {
	select {
	case <-h.snapshots:
	default:
	}
	h.snapshots <- snapshot
}

func (h *heartbeat) close() {
	h.cancel()
	h.stopped.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), heartbeatTimeout)
	defer cancel()
	// If this fails, the row goes stale and is pruned.
	_, _ = h.in.db.pool.Exec(ctx, "DELETE FROM "+h.in.db.qualify("stream_instances")+" WHERE id = $1", h.in.id)
}
