package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/schema"
)

const (
	fewPipelines = 10
	timedBatches = 100
)

// fleet is a scheduler of upsert pipelines, each with a topic and a table of the same name.
type fleet struct {
	*bench
	client *kgo.Client
	config string
	names  []string
	// generation is in every row, and rises each time that rows are sent.
	generation int

	batchMillis     []float64
	temporaryTables int
}

// manyPipelines compares a scheduler of many upsert pipelines with one of few.
func (b *bench) manyPipelines(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(b.brokers...), kgo.ProducerLinger(0))
	if err != nil {
		return err
	}
	defer client.Close()
	few, many := &fleet{bench: b, client: client}, &fleet{bench: b, client: client}
	err = errors.Join(few.create(ctx, fewPipelines), many.create(ctx, b.pipelines))
	for round := 0; round < b.rounds && err == nil; round++ {
		err = errors.Join(few.run(ctx), many.run(ctx))
	}
	if err != nil {
		return err
	}
	for _, f := range []*fleet{few, many} {
		fmt.Printf("%d pipelines: a batch takes %.1f ms (%.1f-%.1f), %.2f times that of %d; at most %d temporary tables.\n", len(f.names), median(f.batchMillis),
			slices.Min(f.batchMillis), slices.Max(f.batchMillis), median(f.batchMillis)/median(few.batchMillis), fewPipelines, f.temporaryTables)
	}
	return nil
}

// shape returns columns whose names and types are those of no other number.
func shape(number int) string {
	types := []string{"smallint", "int", "bigint", "numeric", "real", "float8", "text", "jsonb"}
	columns := []string{"id int PRIMARY KEY, generation int NOT NULL, note text"}
	for i, rest := 0, number; i < 3 || rest > 0; i, rest = i+1, rest/len(types) {
		columns = append(columns, fmt.Sprintf("c%d_%d %s", number, i, types[rest%len(types)]))
	}
	return strings.Join(columns, ", ")
}

func (f *fleet) create(ctx context.Context, count int) error {
	f.config = f.newName("config")
	for i := range count {
		f.names = append(f.names, f.newName("shape"))
		if err := f.exec(ctx, fmt.Sprintf("CREATE TABLE %s (%s)", f.names[i], shape(i))); err != nil {
			return err
		}
	}
	created, err := kadm.NewClient(f.client).CreateTopics(ctx, 1, -1, nil, f.names...)
	if err := errors.Join(err, created.Error()); err != nil {
		return err
	}
	return schema.Schema(f.config).Create(ctx, f.conn, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `SELECT create_pipeline(name, $2, name, ('public.' || name)::regclass, 'KafkaJSONParser', write_mode => 'upsert', batch_duration => '1 ms')
			FROM unnest($1::text[]) name`, f.names, strings.Join(f.brokers, ","))
		return err
	})
}

// run gives every pipeline a backlog, so that each has written a large batch.
// Then it times small batches, one at a time, from the produce until the rows are visible.
func (f *fleet) run(ctx context.Context) error {
	const smallBatch = 10
	backlog := max(smallBatch, int(f.changes/100))
	if err := f.send(ctx, backlog, f.names...); err != nil {
		return err
	}
	_, stop, err := f.launch(ctx, f.config)
	if err != nil {
		return err
	}
	defer stop()
	for _, name := range f.names {
		if err := errors.Join(f.await(ctx, name, backlog, 50*time.Millisecond), f.countTemporaryTables(ctx)); err != nil {
			return err
		}
	}
	var millis []float64
	for i := range timedBatches {
		name, began := f.names[i%len(f.names)], time.Now()
		if err := f.send(ctx, smallBatch, name); err != nil {
			return err
		}
		if err := f.await(ctx, name, smallBatch, time.Millisecond); err != nil {
			return err
		}
		millis = append(millis, float64(time.Since(began))/float64(time.Millisecond))
	}
	f.batchMillis = append(f.batchMillis, median(millis))
	return f.countTemporaryTables(ctx)
}

// send produces a new generation of the first rows. One in ten has only some of its fields.
func (f *fleet) send(ctx context.Context, rows int, topics ...string) error {
	f.generation++
	sent := kgo.AbortingFirstErrPromise(f.client)
	for _, topic := range topics {
		for id := range rows {
			rest := fmt.Sprintf(`,"note":"%0300d","c%d_0":1`, id, slices.Index(f.names, topic))
			if id%10 == 9 {
				rest = ""
			}
			f.client.Produce(ctx, &kgo.Record{Topic: topic, Key: fmt.Append(nil, id), Value: fmt.Appendf(nil, `{"id":%d,"generation":%d%s}`, id, f.generation, rest)}, sent.Promise())
		}
	}
	return sent.Err()
}

// await waits until a table's first rows are all of the last generation.
func (f *fleet) await(ctx context.Context, table string, rows int, interval time.Duration) error {
	return until(ctx, interval, f.holds(ctx, fmt.Sprintf("SELECT count(*) = %d FROM %s WHERE id < %[1]d AND generation = %[3]d", rows, table, f.generation)))
}

func (f *fleet) countTemporaryTables(ctx context.Context) error {
	return f.conn.QueryRow(ctx, "SELECT greatest($1, count(*)) FROM pg_class WHERE relpersistence = 't' AND relkind = 'r'", f.temporaryTables).Scan(&f.temporaryTables)
}
