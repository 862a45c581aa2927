package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"
)

// rebuild is a load whose table is rebuilt again and again.
type rebuild struct {
	loads
	job   job
	swaps atomic.Int64
}

const (
	rebuiltOrders = "rebuilt_orders"
	// rebuildClient tells the rebuild's fetches from those of the microbatch.
	rebuildClient = "chaos-rebuild"
)

func newRebuild() *rebuild { return &rebuild{loads: loads{jsonAppends(rebuiltOrders, "")}} }

func (r *rebuild) start(ctx context.Context, w *world, pace *pace) error {
	return errors.Join(r.loads.start(ctx, w, pace), w.database.exec(ctx, "CREATE INDEX ON "+rebuiltOrders+" (n)"),
		r.job.startTool(ctx, w, "rebuild", func(ctx context.Context, p *process) error { return r.run(ctx, w, p) }))
}

// run checks each new table before the next rebuild could put it right.
func (r *rebuild) run(ctx context.Context, w *world, p *process) error {
	var done bool
	if err := w.database.pool.QueryRow(ctx, "SELECT EXISTS (SELECT FROM stream_rebuilds WHERE state = 'done')").Scan(&done); err != nil {
		return err
	}
	command := []string{"rebuild", "--microbatch", rebuiltOrders, "--kafka_conf", "client.id=vkconf"}
	if p == r.job.usual.process {
		command[len(command)-1] = "client.id=" + rebuildClient
	}
	if !done {
		if err := p.run(ctx, command...); err != nil {
			// Nothing else writes the table, so vkconf has no reason to find it different.
			if said := err.Error(); strings.Contains(said, "not rebuilt") || strings.Contains(said, "keep the old one") && strings.Contains(said, "\n  - ") {
				w.fail(fmt.Errorf("%s refused: %w", p.name, err))
			}
			return err
		}
	}
	t, err := r.check(ctx, w)
	if err != nil {
		return err
	}
	if err := t.mismatch("rebuild"); err != nil {
		w.fail(err)
		return err
	}
	if err = p.run(ctx, append(command, "--drop-old")...); err == nil {
		r.swaps.Add(1)
	}
	return err
}

func (*rebuild) moments() []moment {
	return []moment{beforeWrite, insideWrite, atCommit, atStep, insideSwap, atSwap, atRequest}
}

func (*rebuild) textsAt(at moment, w *world) (string, []string) {
	return rebuiltOrders, map[moment][]string{
		beforeWrite: {`COPY "vkconf_new_`},
		insideWrite: {noteOf(rebuiltOrders)},
		atCommit:    {noteOf(rebuiltOrders), "stream_rebuild_offsets", commit},
		atStep:      {"_claim_rebuild", commit},
		insideSwap:  {"_adopt_rebuild", "swapped_at"},
		atSwap:      {"_adopt_rebuild", "swapped_at", commit},
		atRequest:   {rebuildClient, w.kafka.topicIDs[rebuiltOrders]},
	}[at]
}

func (r *rebuild) drain(ctx context.Context, w *world) error {
	r.job.stopRival()
	if err := r.job.awaitRun(ctx, time.Now()); err != nil {
		return err
	}
	w.report.swaps = r.swaps.Load()
	return r.loads.drain(ctx, w)
}
