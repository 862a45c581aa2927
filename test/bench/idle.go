package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/sandbox/orders"
	"github.com/vkconf/vkconf/schema"
)

const (
	idleMicrobatches = 200
	idleTime         = 30 * time.Second
)

// idle measures an instance whose many microbatches have loaded all there is.
func (b *bench) idle(ctx context.Context) error {
	if err := b.createIdlePipelines(ctx); err != nil {
		return err
	}
	pid, stop, err := b.launch(ctx, string(schema.Default))
	if err != nil {
		return err
	}
	defer stop()

	var mostConnections int
	watch := func(done func(loaded int) bool) error {
		for range time.Tick(200 * time.Millisecond) {
			var loaded, connections int
			err := b.conn.QueryRow(ctx, `SELECT count(*), (SELECT count(*) - 1 FROM pg_stat_activity WHERE backend_type = 'client backend')
				FROM orders`).Scan(&loaded, &connections)
			if mostConnections = max(mostConnections, connections); err != nil || done(loaded) {
				return err
			}
		}
		return nil
	}
	began := time.Now()
	if err := watch(func(loaded int) bool { return loaded == idleMicrobatches || time.Since(began) > 5*time.Minute }); err != nil {
		return err
	}
	startUp := time.Since(began)
	before, beforeErr := usageSoFar(pid)
	began = time.Now()
	err = watch(func(int) bool { return time.Since(began) > idleTime })
	after, afterErr := usageSoFar(pid)
	var running int
	err = errors.Join(err, beforeErr, afterErr,
		b.conn.QueryRow(ctx, "SELECT count(*) FROM stream_config.stream_status WHERE state = 'running' AND rows_loaded = 1").Scan(&running))
	if err != nil {
		return err
	}
	fmt.Printf("%d of %d microbatches running after %.1f s; then idle at %.1f%% of a core; at most %d database connections.\n",
		running, idleMicrobatches, startUp.Seconds(), 100*(after.CPU-before.CPU).Seconds()/time.Since(began).Seconds(), mostConnections)
	return nil
}

func (b *bench) createIdlePipelines(ctx context.Context) error {
	if err := b.exec(ctx, "CREATE TABLE orders (LIKE reference)"); err != nil {
		return err
	}
	return schema.Default.Create(ctx, b.conn, func(tx pgx.Tx) error {
		for i := range idleMicrobatches {
			name := fmt.Sprint("idle_", i)
			if err := orders.Produce(ctx, b.brokers, name, 1, 1, func(id int64) []byte { return orders.Delimited(orders.Numbered(id)) }); err != nil {
				return err
			}
			if _, err := tx.Exec(ctx, "SELECT create_pipeline($1, $2, $1, 'public.orders', 'DELIMITED')", name, strings.Join(b.brokers, ",")); err != nil {
				return err
			}
		}
		return nil
	})
}
