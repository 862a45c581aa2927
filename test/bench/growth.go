package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/schema"
)

// growthSuites measure what must stay small as an installation grows.
var growthSuites = map[string]suite{
	"growth-wal":     (*bench).walByPartitions,
	"growth-idle":    (*bench).idleByPipelines,
	"growth-history": (*bench).longHistory,
	"growth-rejects": (*bench).largeHeader,
}

func (b *bench) client() (*kgo.Client, error) {
	return kgo.NewClient(kgo.SeedBrokers(b.brokers...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
}

// emptyPipelines makes a scheduler, and for each name a topic, a table (n int) and a pipeline.
func (b *bench) emptyPipelines(ctx context.Context, client *kgo.Client, partitions int32, names ...string) (config string, err error) {
	created, err := kadm.NewClient(client).CreateTopics(ctx, partitions, -1, nil, names...)
	if err := errors.Join(err, created.Error()); err != nil {
		return "", err
	}
	config = b.newName("config")
	if err := schema.Schema(config).Create(ctx, b.conn, nil); err != nil {
		return "", err
	}
	for _, name := range names {
		err := b.exec(ctx, fmt.Sprintf("CREATE TABLE %s (n int); SELECT %s.create_pipeline('%[1]s', '%[3]s', '%[1]s', 'public.%[1]s', 'DELIMITED', batch_duration => '1 ms')",
			name, config, strings.Join(b.brokers, ",")))
		if err != nil {
			return "", err
		}
	}
	return config, nil
}

func (b *bench) awaitRunning(ctx context.Context, config string) error {
	return until(ctx, 500*time.Millisecond, b.holds(ctx, "SELECT bool_and(state = 'running') FROM "+config+".stream_microbatch_state"))
}

// walByPartitions sends one message at a time, each to a random partition.
func (b *bench) walByPartitions(ctx context.Context) error {
	client, err := b.client()
	if err != nil {
		return err
	}
	defer client.Close()
	for _, share := range []int{100, 10, 1} {
		if err := b.walWith(ctx, client, max(1, b.partitions/share)); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) walWith(ctx context.Context, client *kgo.Client, partitions int) error {
	const messages = 200
	name := b.newName("trickle")
	config, err := b.emptyPipelines(ctx, client, int32(partitions), name)
	if err != nil {
		return err
	}
	_, stop, err := b.launch(ctx, config)
	if err != nil {
		return err
	}
	defer stop()
	var start string
	if err := errors.Join(b.awaitRunning(ctx, config), b.conn.QueryRow(ctx, "SELECT pg_current_wal_insert_lsn()::text").Scan(&start)); err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(1, 1))
	for n := range messages {
		if err := client.ProduceSync(ctx, &kgo.Record{Topic: name, Partition: random.Int32N(int32(partitions)), Value: []byte("1")}).FirstErr(); err != nil {
			return err
		}
		if err := until(ctx, 2*time.Millisecond, b.holds(ctx, fmt.Sprintf("SELECT count(*) > %d FROM %s", n, name))); err != nil {
			return err
		}
	}
	var wal float64
	var rows int
	err = b.conn.QueryRow(ctx, "SELECT (pg_current_wal_insert_lsn() - $1::text::pg_lsn)::float8, count(*) FROM "+config+".stream_microbatch_history", start).Scan(&wal, &rows)
	if err == nil {
		fmt.Printf("%d partitions: %.1f KB of WAL for each of %d batches of one message; %d rows of history.\n", partitions, wal/messages/1000, messages, rows)
	}
	return err
}

// idleByPipelines compares an idle scheduler, with its status page, with one that has a tenth of the pipelines.
func (b *bench) idleByPipelines(ctx context.Context) error {
	client, err := b.client()
	if err != nil {
		return err
	}
	defer client.Close()
	return errors.Join(b.idleWith(ctx, client, max(1, b.pipelines/10)), b.idleWith(ctx, client, b.pipelines))
}

func (b *bench) idleWith(ctx context.Context, client *kgo.Client, pipelines int) error {
	names := make([]string, pipelines)
	for i := range names {
		names[i] = b.newName("idle")
	}
	config, err := b.emptyPipelines(ctx, client, 1, names...)
	if err != nil {
		return err
	}
	pid, stop, err := b.launch(ctx, config, "--http", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer stop()
	if err := b.awaitRunning(ctx, config); err != nil {
		return err
	}
	const frame = 10 * time.Second
	time.Sleep(frame) // the first opens a row of history for each
	rows, _ := b.conn.Query(ctx, "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()")
	backends, err := pgx.CollectRows(rows, pgx.RowTo[int])
	if err != nil {
		return err
	}
	server, serverErr := cpuOf(backends...)
	own, ownErr := cpuOf(pid)
	time.Sleep(2 * frame)
	serverAfter, serverAfterErr := cpuOf(backends...)
	ownAfter, ownAfterErr := cpuOf(pid)
	status, err := b.timeOf(func() error { return b.exec(ctx, "TABLE "+config+".stream_status") })
	if err := errors.Join(err, serverErr, ownErr, serverAfterErr, ownAfterErr); err != nil {
		return err
	}
	percent := func(cpu time.Duration) float64 { return 100 * float64(cpu) / float64(2*frame) }
	fmt.Printf("%d pipelines: stream_status takes %.1f ms; idle, PostgreSQL takes %.1f%% of a core, and vkconf %.1f%%.\n",
		pipelines, status, percent(serverAfter-server), percent(ownAfter-own))
	return nil
}

func cpuOf(pids ...int) (total time.Duration, err error) {
	for _, pid := range pids {
		u, failure := usageSoFar(pid)
		total, err = total+u.CPU, errors.Join(err, failure)
	}
	return total, err
}

// timeOf returns the median of the rounds, in milliseconds.
func (b *bench) timeOf(work func() error) (float64, error) {
	millis := make([]float64, b.rounds)
	for i := range millis {
		began := time.Now()
		if err := work(); err != nil {
			return 0, err
		}
		millis[i] = float64(time.Since(began)) / float64(time.Millisecond)
	}
	return median(millis), nil
}

// largeHeader loads one message that has a header of 100 KB and 2,000 bad lines.
func (b *bench) largeHeader(ctx context.Context) error {
	client, err := b.client()
	if err != nil {
		return err
	}
	defer client.Close()
	name, header, random := b.newName("headers"), make([]byte, 100_000), rand.New(rand.NewPCG(1, 1))
	for i := range header {
		header[i] = 'a' + byte(random.IntN(26))
	}
	config, err := b.emptyPipelines(ctx, client, 1, name)
	if err != nil {
		return err
	}
	message := &kgo.Record{Topic: name, Headers: []kgo.RecordHeader{{Key: "h", Value: header}}, Value: []byte(strings.Repeat("x\n", 2000))}
	err = errors.Join(client.ProduceSync(ctx, message).FirstErr(), b.exec(ctx, "UPDATE "+config+".stream_microbatches SET on_reject_flood = 'continue'"))
	if err != nil {
		return err
	}
	if _, err := measure(ctx, b.env(), []string{b.vkconf, "launch", "--stop-on-eof", "--config-schema", config}); err != nil {
		return err
	}
	var rejects, size int64
	err = b.conn.QueryRow(ctx, fmt.Sprintf("SELECT count(*), pg_total_relation_size('%s.stream_rejects') FROM %[1]s.stream_rejects", config)).Scan(&rejects, &size)
	if err == nil {
		fmt.Printf("%d rejects of one message with a header of 100 KB take %.1f MB.\n", rejects, float64(size)/1e6)
	}
	return err
}
