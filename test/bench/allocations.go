package main

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vkconf/vkconf/internal/sandbox/orders"
	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/schema"
)

// allocations runs the scheduler in this process, and counts all that it allocates from its start to its end.
func (b *bench) allocations(ctx context.Context) error {
	pool, err := pgxpool.New(ctx, b.server.URL("postgres")+"&pool_max_conns=10")
	if err != nil {
		return err
	}
	defer pool.Close()
	for _, format := range orders.Formats {
		var perRow []float64
		w := &way{table: plain, ready: func(ctx context.Context, table string) (runner, error) {
			config, err := b.pipeline(ctx, b.ordersIn(format), table)
			return func(ctx context.Context) (usage, error) {
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				if err := scheduler.Run(ctx, scheduler.Config{Pool: pool, Schema: schema.Schema(config), StopOnEOF: true, Logger: slog.New(slog.DiscardHandler)}); err != nil {
					return usage{}, err
				}
				runtime.ReadMemStats(&after)
				perRow = append(perRow, float64(after.Mallocs-before.Mallocs)/float64(b.rows))
				return usage{}, b.exec(ctx, "DELETE FROM "+config+".stream_offsets")
			}, err
		}}
		err := b.prepare(ctx, w)
		for round := 0; round < b.rounds && err == nil; round++ {
			err = b.runOnce(ctx, w)
		}
		if err != nil {
			return err
		}
		fmt.Printf("%s: %.3f allocations a row\n", format.Name, median(perRow))
	}
	return nil
}
