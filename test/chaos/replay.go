package main

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// replay is a load whose table refuses a quarter of the orders, unless a replay brings them.
type replay struct {
	loads
	job job
	// drained is true once none of those may still be a reject.
	drained bool
}

const replayedOrders = "replayed_orders"

func newReplay() *replay {
	l := jsonAppends(replayedOrders, "")
	l.columns += ", CHECK (quantity % 4 <> 1 OR current_setting('application_name') LIKE 'replay%')"
	r, model := &replay{loads: loads{l}}, l.model
	l.model = func(o *outcome, messages []*kgo.Record) {
		model(o, messages)
		for _, m := range messages {
			if placed, whole := decodeJSON[order](m.Value); whole && placed.Quantity%4 == 1 {
				o.reject(m, checkViolation) // the totals show the first outcome
				if r.drained {
					delete(o.rows, positionOf(m))
				}
				o.rows[positionOf(m)] = append([]string{placed.String()}, o.rows[positionOf(m)]...)
			}
		}
	}
	return r
}

func (r *replay) start(ctx context.Context, w *world, pace *pace) error {
	return errors.Join(r.loads.start(ctx, w, pace), r.job.startTool(ctx, w, "replay", func(ctx context.Context, p *process) error {
		return p.run(ctx, "rejects", "--replay", "--microbatch", replayedOrders)
	}))
}

// A replay does not go to Kafka.
func (*replay) moments() []moment { return []moment{beforeWrite, insideWrite, atCommit} }

func (*replay) textsAt(at moment, _ *world) (string, []string) {
	return replayedOrders, map[moment][]string{
		beforeWrite: {"DELETE FROM"},
		insideWrite: {noteOf(replayedOrders)},
		atCommit:    {noteOf(replayedOrders), commit},
	}[at]
}

func (r *replay) drain(ctx context.Context, w *world) error {
	if err := r.loads.drain(ctx, w); err != nil {
		return err
	}
	// A run that is under way may skip the records that the rival has taken, and the rival may still fail.
	r.job.stopRival()
	err := r.job.awaitRun(ctx, time.Now())
	r.drained = true
	return err
}
