// Package demo shows vkconf at work on throwaway servers.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/sandbox"
	"github.com/vkconf/vkconf/internal/sandbox/orders"
	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/schema"
)

// Options shape a demo.
type Options struct {
	// Orders is how many messages to send in each format.
	Orders int64
	// Keep leaves the servers, the scheduler and its page up until the context is done.
	Keep           bool
	Version        string
	Stdout, Stderr io.Writer
}

const partitions = 4

// Run loads orders in each format, reports on it, and removes what it made.
func Run(ctx context.Context, options Options) (err error) {
	step := func(format string, args ...any) { fmt.Fprintf(options.Stderr, format+"\n", args...) }

	step("Starting a throwaway PostgreSQL and a Kafka broker, both on loopback.")
	server, err := sandbox.StartPostgres(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.DefaultNumPartitions(partitions))
	if err != nil {
		return err
	}
	defer broker.Close()
	pool, err := pgxpool.New(ctx, server.URL("postgres")+"&pool_max_conns=10")
	if err != nil {
		return err
	}
	defer pool.Close()

	step("Producing %d orders each as delimited text, JSON and Avro, a few of them bad.", options.Orders)
	if err := setUp(ctx, pool, broker.ListenAddrs(), options.Orders); err != nil {
		return err
	}

	step("Running the scheduler to the end of the topics.\n")
	config := scheduler.Config{
		Pool: pool, StopOnEOF: true, InstanceName: "demo", Version: options.Version,
		Logger: slog.New(slog.NewTextHandler(options.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	began := time.Now()
	if err := scheduler.Run(ctx, config); err != nil {
		return err
	}
	if err := report(ctx, pool, options.Stdout, time.Since(began)); err != nil {
		return err
	}
	if options.Keep {
		return keep(ctx, options, server, broker.ListenAddrs(), config)
	}
	step("\nFor a live status page, and servers to try things on, run: vkconf demo --keep")
	return nil
}

func topicOf(format orders.Format) string { return "orders_" + format.Name }

func setUp(ctx context.Context, pool *pgxpool.Pool, brokers []string, count int64) error {
	if err := schema.Default.Create(ctx, pool, nil); err != nil {
		return err
	}
	for _, format := range orders.Formats {
		name := topicOf(format)
		if err := orders.Produce(ctx, brokers, name, partitions, count, func(id int64) []byte { return message(format, id) }); err != nil {
			return err
		}
		if _, err := pool.Exec(ctx, fmt.Sprintf("CREATE TABLE %s (%s, CHECK (qty > 0))", name, orders.Columns)); err != nil {
			return err
		}
		_, err := pool.Exec(ctx, "SELECT stream_config.create_pipeline($1, $2, $1, $1::text::regclass, $3, $4)",
			name, strings.Join(brokers, ","), format.Parser, format.ParserParameters)
		if err != nil {
			return err
		}
	}
	return nil
}

// message spoils three orders: one for the parser to refuse, one for an encoder and one for the server.
func message(format orders.Format, id int64) []byte {
	order := orders.Numbered(id)
	switch id {
	case 10:
		return format.Encode(order)[:40]
	case 20:
		order.Country = "K\xf6ln"
	case 30:
		order.Qty = 0
	}
	return format.Encode(order)
}

const (
	// The scheduler has stopped, so stream_status has no lag. Nothing has been produced since.
	selectTotals = `
SELECT ARRAY[m.microbatch, sum(rows_loaded)::text, sum(rows_rejected)::text, sum(log_end_offset - next_offset)::text]
FROM stream_config.stream_microbatches m JOIN stream_config.stream_offsets o ON o.microbatch = m.id GROUP BY m.microbatch ORDER BY m.microbatch`
	// A constraint's name says enough, and its reason would quote the whole row.
	selectRejects = `
SELECT ARRAY[kafka_topic, kafka_partition::text, kafka_offset::text, error_code, coalesce('constraint ' || error_constraint, rejected_reason)]
FROM stream_config.stream_rejects ORDER BY kafka_topic, kafka_offset`
)

func report(ctx context.Context, pool *pgxpool.Pool, out io.Writer, took time.Duration) error {
	var total int64
	if err := pool.QueryRow(ctx, "SELECT sum(rows_loaded) FROM stream_config.stream_status").Scan(&total); err != nil {
		return err
	}
	for _, table := range []struct {
		header []string
		query  string
	}{
		{[]string{"microbatch", "loaded", "rejected", "lag"}, selectTotals},
		{[]string{"rejected from", "partition", "offset", "code", "reason"}, selectRejects},
	} {
		rows, _ := pool.Query(ctx, table.query)
		cells, err := pgx.AppendRows([][]string{table.header}, rows, pgx.RowTo[[]string])
		if err == nil {
			err = output.Table(out, append(cells, nil))
		}
		if err != nil {
			return err
		}
	}
	_, err := fmt.Fprintf(out, "Loaded %d rows in %.2f s: %.0f rows a second.\n", total, took.Seconds(), float64(total)/took.Seconds())
	return err
}
