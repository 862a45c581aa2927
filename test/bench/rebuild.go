package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/vkconf/vkconf/internal/sandbox/orders"
)

// rebuild loads a table with two indexes, once, and then rebuilds it beside a scheduler and a reader.
func (b *bench) rebuild(ctx context.Context) error {
	table := b.newName("orders")
	if err := b.exec(ctx, fmt.Sprintf("CREATE TABLE %s (%s, PRIMARY KEY (id))", table, orders.Columns), fmt.Sprintf("CREATE INDEX ON %s (customer_id)", table)); err != nil {
		return err
	}
	config, err := b.pipeline(ctx, jsonTopic("rebuild", b.rebuildRows, asJSON), table)
	if err = errors.Join(err, b.exec(ctx, "CHECKPOINT")); err != nil {
		return err
	}
	load, err := measure(ctx, b.env(), []string{b.vkconf, "launch", "--stop-on-eof", "--config-schema", config})
	// Autovacuum is off, and would have visited a live table.
	if err = errors.Join(err, b.exec(ctx, "VACUUM (ANALYZE) "+table, "CHECKPOINT")); err != nil {
		return err
	}
	_, stopScheduler, err := b.launch(ctx, config)
	if err != nil {
		return err
	}
	defer stopScheduler()

	stop, endReading := context.WithCancel(ctx)
	var reader errgroup.Group
	var longest time.Duration
	reader.Go(func() (err error) {
		longest, err = b.readByKey(ctx, stop, table)
		return err
	})
	rebuilt, err := measure(ctx, b.env(), []string{b.vkconf, "rebuild", "--microbatch", "bench", "--config-schema", config})
	endReading()
	var rows int64
	if err := errors.Join(err, reader.Wait(), b.conn.QueryRow(ctx, "SELECT count(*) FROM "+table).Scan(&rows)); err != nil {
		return err
	}
	if rows != b.rebuildRows {
		return fmt.Errorf("the table holds %d rows, and should hold %d", rows, b.rebuildRows)
	}
	fmt.Printf("%d rows with two indexes, one run: loaded into the indexed table in %.1f s; rebuilt in %.1f s, which is %.2f times as long, with a peak of %.0f MiB.\n"+
		"The reader's slowest query took %d ms.\n", rows, wall(load), wall(rebuilt), wall(rebuilt)/wall(load), peakMiB(rebuilt), longest.Milliseconds())
	return b.exec(ctx, "DROP TABLE vkconf_old_"+table+"."+table)
}

// readByKey looks up a row every 10 ms, by a prepared statement, and returns the longest that one took.
func (b *bench) readByKey(ctx, stop context.Context, table string) (longest time.Duration, _ error) {
	conn, err := pgx.Connect(ctx, b.server.URL("postgres"))
	if err != nil {
		return 0, err
	}
	defer conn.Close(ctx)
	for ; stop.Err() == nil; time.Sleep(10 * time.Millisecond) {
		id, began := rand.Int64N(b.rebuildRows), time.Now()
		if err := conn.QueryRow(ctx, "SELECT id FROM "+table+" WHERE id = $1", id).Scan(&id); err != nil {
			return 0, fmt.Errorf("the reader: %w", err)
		}
		longest = max(longest, time.Since(began))
	}
	return longest, nil
}
