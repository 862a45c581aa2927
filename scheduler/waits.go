package scheduler

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/schema"
)

// A wait shows once it has been seen waitSamples times in a row. That takes longer than lockTimeout, which has an error of its own.
const (
	waitInterval = time.Second
	waitSamples  = 3
)

// selectWait leaves out the waits that are part of a backend's work: for its client, for the disk and for lightweight locks.
const selectWait = `
SELECT coalesce(min(wait_event_type || ':' || wait_event), ''), concat(min(state_change), min(bytes_processed))
FROM pg_stat_activity LEFT JOIN pg_stat_progress_copy USING (pid)
WHERE pid = $1::text::integer AND wait_event_type NOT IN ('Client', 'IO', 'LWLock')`

type jobStatusKey struct{}

// withStatus has the transactions under ctx show their waits as the job's. A nil status ends that.
func withStatus(ctx context.Context, s *status) context.Context {
	return context.WithValue(ctx, jobStatusKey{}, s)
}

// watchWaits shows in a job's status that its transaction is stuck on the server, until ctx ends with the transaction.
func (db *database) watchWaits(ctx context.Context, pid string) {
	s, _ := ctx.Value(jobStatusKey{}).(*status)
	if s == nil {
		return
	}
	var before [2]string
	samples, shown := 0, false
	for open := true; open; {
		var now [2]string // the event, and how far the backend has come
		if open = sleep(ctx, waitInterval); !open && !shown {
			return
		}
		// The transaction's end must not cancel this, which would cost a connection.
		timely, cancel := context.WithTimeout(context.WithoutCancel(ctx), silenceTimeout)
		if !open || db.pool.QueryRow(timely, selectWait, pid).Scan(&now[0], &now[1]) != nil || now != before {
			samples = 0
		}
		if samples, before = samples+1, now; samples >= waitSamples && now[0] != "" {
			s.showWait(timely, describeWait(pid, now[0]))
			shown = true
		} else if shown {
			shown = !db.try(timely, "end a wait", func(ctx context.Context, tx pgx.Tx) error { return db.schema.EndWait(ctx, tx, pid) })
		}
		cancel()
	}
}

func describeWait(pid, event string) schema.Wait {
	w := schema.Wait{PID: pid, Event: event, Code: fault.ServerWait, Message: "its transaction waits on the server"}
	if event == "IPC:SyncRep" {
		w.Code, w.Message = fault.WaitingForStandby, "its commit waits for a synchronous standby"
	}
	w.Message += " (wait event " + event + ")"
	return w
}

func (s *status) showWait(ctx context.Context, w schema.Wait) {
	s.db.try(ctx, "report a wait", func(ctx context.Context, tx pgx.Tx) error { return s.db.schema.StoreWait(ctx, tx, *s.job.Load(), w) })
	s.warnOnce(ctx, w.Code, w.Message)
}
