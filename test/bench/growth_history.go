package main

import (
	"context"
	"fmt"
	"time"

	"github.com/vkconf/vkconf/schema"
)

// addHistory adds the rows of ten microbatches with ten partitions each, a frame after another, from 8 days ago or earlier.
const addHistory = `
INSERT INTO %[1]s.stream_microbatch_history (source_name, source_partition, start_offset, end_offset, end_reason, microbatch_id, microbatch,
    target_schema, target_table, batch_start, batch_end, frame_start, frame_end, stint, partition_messages)
SELECT 'orders', n %% 10, n / 100, n / 100, 'END_OF_STREAM', n / 10 %% 10, 'm' || n / 10 %% 10, 'public', 't', at, at, at, at, n %% 100, 1
FROM generate_series(%[2]d, %[3]d - 1) n, LATERAL (SELECT now() - interval '8 days' + (n - %[4]d) / 100 * interval '10 s') AS frame (at);
ANALYZE %[1]s.stream_microbatch_history`

// longHistory reads, merges and prunes a long history.
func (b *bench) longHistory(ctx context.Context) error {
	config := b.newName("config")
	if err := schema.Schema(config).Create(ctx, b.conn, nil); err != nil {
		return err
	}
	var added int64
	for _, rows := range []int64{b.historyRows / 10, b.historyRows} {
		if err := b.exec(ctx, fmt.Sprintf(addHistory, config, added, rows, b.historyRows)); err != nil {
			return err
		}
		added = rows
		millis, err := b.timeOf(func() error {
			_, err := measure(ctx, b.env(), []string{b.vkconf, "statistics", "--last", "10", "--config-schema", config})
			return err
		})
		if err != nil {
			return err
		}
		fmt.Printf("%d rows of history: statistics --last 10 takes %.0f ms.\n", rows, millis)
	}

	history := config + ".stream_microbatch_history"
	if err := b.exec(ctx, fmt.Sprintf("CREATE TABLE %s.saved AS SELECT * FROM %s WHERE id <= %d", config, history, b.historyRows/10)); err != nil {
		return err
	}
	took, err := b.maintainUntil(ctx, config, "SELECT max(id) IS NULL FROM "+history)
	if err != nil {
		return err
	}
	fmt.Printf("Under a statement_timeout of 1 s, %d expired rows are pruned in %.1f s.\n", b.historyRows, took.Seconds())

	err = b.exec(ctx, fmt.Sprintf("TRUNCATE %s; INSERT INTO %[1]s TABLE %[2]s.saved; UPDATE %[2]s.stream_scheduler SET history_retention = '10 years'", history, config))
	if err != nil {
		return err
	}
	took, err = b.maintainUntil(ctx, config, fmt.Sprintf("SELECT EXISTS (SELECT FROM %s.stream_history_merge WHERE last_id = (SELECT max(id) FROM %s))", config, history))
	if err != nil {
		return err
	}
	var rows, messages int64
	if err := b.conn.QueryRow(ctx, "SELECT count(*), sum(partition_messages)::bigint FROM "+history).Scan(&rows, &messages); err != nil {
		return err
	}
	fmt.Printf("%d old rows, of one message each, are merged into %d, of %d messages, in %.1f s.\n", b.historyRows/10, rows, messages, took.Seconds())
	return nil
}

// maintainUntil runs a scheduler under a statement_timeout until a query is true.
func (b *bench) maintainUntil(ctx context.Context, config, done string) (time.Duration, error) {
	if err := b.exec(ctx, "ALTER DATABASE postgres SET statement_timeout = '1s'"); err != nil {
		return 0, err
	}
	began := time.Now()
	_, stop, err := b.launch(ctx, config)
	if err != nil {
		return 0, err
	}
	defer stop()
	if err := until(ctx, 200*time.Millisecond, b.holds(ctx, done)); err != nil {
		return 0, err
	}
	return time.Since(began), b.exec(ctx, "ALTER DATABASE postgres RESET statement_timeout")
}
