package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/schema"
)

const exportedBytes = 220

func (b *bench) exportWays() []*way {
	return against(b.exporting("at-least-once"), b.exporting("exactly-once"))
}

// exporting drains an outbox of keyed rows into a new topic of 4 partitions, and then reads that back.
func (b *bench) exporting(delivery string) *way {
	outbox := table{
		columns: "id bigint PRIMARY KEY, topic text NOT NULL, key text, value text",
		after:   "SELECT WHERE false",
	}
	return &way{name: delivery, table: outbox, records: b.rows, ready: func(ctx context.Context, table string) (runner, error) {
		config := b.newName("config")
		err := schema.Schema(config).Create(ctx, b.conn, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, `WITH c AS (INSERT INTO stream_clusters (cluster, hosts) VALUES ('bench', $1) RETURNING id)
				INSERT INTO stream_exports (export, cluster, table_schema, table_name, delivery) SELECT 'bench', id, 'public', $2, $3 FROM c`,
				strings.Join(b.brokers, ","), table, delivery)
			return err
		})
		return func(ctx context.Context) (usage, error) { return b.export(ctx, config, table) }, err
	}}
}

func (b *bench) export(ctx context.Context, config, table string) (usage, error) {
	topic := b.newName("exported")
	client, err := kgo.NewClient(kgo.SeedBrokers(b.brokers...), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return usage{}, err
	}
	defer client.Close()
	if _, err := kadm.NewClient(client).CreateTopic(ctx, 4, -1, nil, topic); err != nil {
		return usage{}, fmt.Errorf("creating topic %s: %w", topic, err)
	}
	fill := fmt.Sprintf("INSERT INTO %s SELECT n, '%s', n, lpad(n::text, %d) FROM generate_series(1, %d) AS n", table, topic, exportedBytes, b.rows)
	if err := b.exec(ctx, fill, "VACUUM (FREEZE, ANALYZE) "+table, "CHECKPOINT"); err != nil {
		return usage{}, err
	}
	u, err := measure(ctx, b.env(), []string{b.vkconf, "launch", "--stop-on-eof", "--config-schema", config})
	if err != nil {
		return u, err
	}
	client.AddConsumeTopics(topic)
	return u, b.checkExported(ctx, client)
}

// checkExported reads until it has each row, and fails at one that comes twice or is changed.
func (b *bench) checkExported(ctx context.Context, client *kgo.Client) error {
	ctx, cancel := context.WithTimeoutCause(ctx, 2*time.Minute, errors.New("the topic lacks some rows"))
	defer cancel()
	for seen := make(map[string]bool, b.rows); int64(len(seen)) < b.rows; {
		fetches := client.PollFetches(ctx)
		if err := errors.Join(context.Cause(ctx), fetches.Err()); err != nil {
			return err
		}
		for m := range fetches.RecordsAll() {
			key := string(m.Key)
			if seen[key] || string(m.Value) != fmt.Sprintf("%*s", exportedBytes, key) {
				return fmt.Errorf("row %s was sent twice, or was changed", key)
			}
			seen[key] = true
		}
	}
	return nil
}
