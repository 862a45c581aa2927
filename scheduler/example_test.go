package scheduler_test

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func createOrdersPipeline(ctx context.Context, pool *pgxpool.Pool, brokers string) error {
	if err := schema.Default.Create(ctx, pool, nil); err != nil {
		return err
	}
	_, err := pool.Exec(ctx, "SELECT stream_config.create_pipeline('orders', $1, 'orders', 'public.orders')", brokers)
	return err
}

func runScheduler(ctx context.Context, pool *pgxpool.Pool) error {
	return scheduler.Run(ctx, scheduler.Config{
		Pool:      pool,
		StopOnEOF: true, // without this, it runs until ctx is cancelled
	})
}

func ExampleRun() {
	pool, brokers, stop := sandboxtest.ForExample("CREATE TABLE orders (id bigint, total numeric)",
		"orders", `{"id": 1, "total": 9.5}`, `{"id": 2, "total": 20}`)
	defer stop()

	ctx := context.Background()
	var total string
	err := createOrdersPipeline(ctx, pool, brokers)
	if err == nil {
		err = runScheduler(ctx, pool)
	}
	if err == nil {
		err = pool.QueryRow(ctx, "SELECT sum(total)::text FROM orders").Scan(&total)
	}
	fmt.Println(total, err)
	// Output: 29.5 <nil>
}
