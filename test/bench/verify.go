package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/vkconf/vkconf/internal/sandbox/orders"
)

// verify loads appends and change events, at a tenth of the size and then at all of it, and verifies each once.
func (b *bench) verify(ctx context.Context) error {
	for _, share := range []int64{10, 1} {
		rows, changes := b.verifyRows/share, b.verifyRows/share/5
		w := accounts{rows: changes * 2 / 3, changes: changes}.workload(fmt.Sprint("verified_", share))
		events := w.topic()
		events.changes, events.messages = w.history, changes+changes*2/3
		err := errors.Join(
			b.loadAndVerify(ctx, "appends", jsonTopic(fmt.Sprint("verify_", share), rows, asJSON), table{columns: orders.Columns}),
			b.loadAndVerify(ctx, "change events", events, w.table()))
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) loadAndVerify(ctx context.Context, what string, from topic, into table) error {
	name := b.newName("verified")
	if err := b.exec(ctx, into.create(name)...); err != nil {
		return err
	}
	config, err := b.pipeline(ctx, from, name)
	if err = errors.Join(err, b.exec(ctx, "CHECKPOINT")); err != nil {
		return err
	}
	load, err := measure(ctx, b.env(), []string{b.vkconf, "launch", "--stop-on-eof", "--config-schema", config})
	// Autovacuum is off, and would have visited a live table.
	if err = errors.Join(err, b.exec(ctx, "VACUUM (ANALYZE) "+name, "CHECKPOINT")); err != nil {
		return err
	}
	// It fails unless the table is verified in full.
	verified, err := measure(ctx, b.env(), []string{b.vkconf, "verify", "--microbatch", "bench", "--config-schema", config})
	if err != nil {
		return err
	}
	fmt.Printf("%d %s, one run: loaded in %.1f s; verified in %.1f s, which is %.2f times as long, with a peak of %.0f MiB.\n",
		from.messages, what, wall(load), wall(verified), wall(verified)/wall(load), peakMiB(verified))
	return b.exec(ctx, "DROP TABLE "+name)
}
