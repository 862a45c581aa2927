package loader_test

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func loadOrders(ctx context.Context, pool *pgxpool.Pool, brokers string) error {
	tx, err := pool.Begin(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback(ctx) }()

	result, err := loader.Copy(ctx, tx, `
		COPY orders SOURCE KafkaSource(stream='orders|*|-3', brokers='`+brokers+`', stop_on_eof=true)
		PARSER KafkaJSONParser()`, loader.CopyOptions{})
	if err != nil {
		return err
	}
	// Any other work in tx commits together with the rows and their offsets.
	if err := tx.Commit(ctx); err != nil {
		return err
	}

	fmt.Printf("%d loaded, %d rejected\n", result.Loaded, result.Rejected)
	for _, p := range result.Partitions {
		fmt.Printf("%s: from offset %d to %d\n", p.Partition, p.Start, p.Next)
	}
	return result.CommitGroup(ctx, pool)
}

// The second run loads nothing, since -3 resumes where the first one ended.
func ExampleCopy() {
	pool, brokers, stop := sandboxtest.ForExample("CREATE TABLE orders (id bigint, total numeric)",
		"orders", `{"id": 1, "total": 9.5}`, `{"id": 2, "total": "free"}`, `{"id": 3, "total": 20}`)
	defer stop()

	for range 2 {
		if err := loadOrders(context.Background(), pool, brokers); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// 2 loaded, 1 rejected
	// orders|0: from offset 0 to 3
	// 0 loaded, 0 rejected
	// orders|0: from offset 3 to 3
}
