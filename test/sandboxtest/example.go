package sandboxtest

import (
	"context"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// ForExample is for an Example function, which has no testing.T, and so it panics on failure.
// It makes a database and runs sql there, and starts a broker whose one topic holds the messages.
func ForExample(sql, topic string, messages ...string) (pool *pgxpool.Pool, broker string, stop func()) {
	ctx, name := context.Background(), Name("example")
	server := orPanic(postgres())
	admin := orPanic(pgxpool.New(ctx, server.URL("postgres")))
	defer admin.Close()
	orPanic(admin.Exec(ctx, "CREATE DATABASE "+name))
	pool = orPanic(pgxpool.New(ctx, server.URL(name)))
	orPanic(pool.Exec(ctx, sql))

	cluster := orPanic(kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, topic)))
	producer := orPanic(kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.DefaultProduceTopic(topic)))
	defer producer.Close()
	for _, message := range messages {
		orPanic(producer.ProduceSync(ctx, kgo.StringRecord(message)).First())
	}
	return pool, cluster.ListenAddrs()[0], func() {
		pool.Close()
		cluster.Close()
	}
}

func orPanic[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
