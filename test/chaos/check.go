package main

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"
)

// outcome is what became of a message, or should have. A row has an order, and
// a reject has the message's bytes and, if it was the server that refused, a code.
type outcome struct {
	offset             int64
	order              order
	rejected, sqlstate string
}

// outcomes yields a partition's outcomes by rising offset, and then nil.
type outcomes func() (*outcome, error)

const checkViolation = "23514"

func expectedOutcome(t *topic, r *kgo.Record) *outcome {
	switch o, whole := t.decode(r.Value); {
	case !whole:
		return &outcome{offset: r.Offset, rejected: string(r.Value)}
	case o.Quantity == 0:
		return &outcome{offset: r.Offset, rejected: string(r.Value), sqlstate: checkViolation}
	default:
		return &outcome{offset: r.Offset, order: o}
	}
}

// tally counts messages, but for doubled and stray, which count surplus rows and rejects.
type tally struct {
	checked, rejects int64
	lost, doubled    int64
	// wrong have other contents or another fate. Stray are at an offset that is not served: an aborted one, say.
	wrong, stray int64
}

func (t *tally) mismatches() int64 { return t.lost + t.doubled + t.wrong + t.stray }

// compare holds one outcome of each side at a time.
func (t *tally) compare(where string, expected, stored outcomes) error {
	note := func(count *int64, format string, args ...any) {
		if *count++; *count <= 3 {
			log.Print(where, ": ", fmt.Sprintf(format, args...))
		}
	}
	want, err := expected()
	if err != nil {
		return err
	}
	got, err := stored()
	for copies := 0; err == nil && (want != nil || got != nil); {
		if got == nil || want != nil && want.offset < got.offset {
			if t.checked++; want.rejected != "" {
				t.rejects++
			}
			if copies == 0 {
				note(&t.lost, "lost %+v", *want)
			}
			copies = 0
			want, err = expected()
			continue
		}
		if want == nil || got.offset < want.offset {
			note(&t.stray, "stray %+v", *got)
		} else if copies++; copies > 1 {
			note(&t.doubled, "doubled %+v", *got)
		} else if *got != *want {
			note(&t.wrong, "got %+v, want %+v", *got, *want)
		}
		got, err = stored()
	}
	return err
}

// check reads the topics with franz-go, which vkconf does not read with.
func check(ctx context.Context, brokers []string, pool *pgxpool.Pool, ends []end) (t tally, err error) {
	for _, e := range ends {
		if err := t.checkPartition(ctx, brokers, pool, e); err != nil {
			return t, err
		}
	}
	return t, nil
}

func (t *tally) checkPartition(ctx context.Context, brokers []string, pool *pgxpool.Pool, e end) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{e.topic.name: {e.partition: kgo.NewOffset().AtStart()}}))
	if err != nil {
		return err
	}
	defer client.Close()
	rows, err := pool.Query(ctx, `
		SELECT kafka_offset, n, quantity, note, ''::bytea, '' FROM `+e.topic.name+` WHERE kafka_partition = $2
		UNION ALL
		SELECT kafka_offset, 0, 0, '', rejected_bytes, coalesce(sqlstate, '') FROM stream_rejects WHERE (kafka_topic, kafka_partition) = ($1, $2)
		ORDER BY 1`, e.topic.name, e.partition)
	if err != nil {
		return err
	}
	defer rows.Close()

	return t.compare(fmt.Sprint(e.topic.name, "/", e.partition), served(ctx, client, e), func() (*outcome, error) {
		if !rows.Next() {
			return nil, rows.Err()
		}
		var o outcome
		var rejected []byte
		err := rows.Scan(&o.offset, &o.order.N, &o.order.Quantity, &o.order.Note, &rejected, &o.sqlstate)
		o.rejected = string(rejected)
		return &o, err
	})
}

func served(ctx context.Context, client *kgo.Client, e end) outcomes {
	var records []*kgo.Record
	ended := false
	return func() (*outcome, error) {
		if ended {
			return nil, nil
		}
		for len(records) == 0 {
			timely, cancel := context.WithTimeout(ctx, awaitTimeout)
			fetches := client.PollFetches(timely)
			if cancel(); fetches.Err() != nil {
				return nil, fmt.Errorf("reading %s: %w", e.topic.name, fetches.Err())
			}
			records = fetches.Records()
		}
		r := records[0]
		records, ended = records[1:], r.Offset >= e.offset
		return expectedOutcome(e.topic, r), nil
	}
}

// checkTotals holds vkconf's own counts, and the tables' sizes, to the checker's.
func checkTotals(ctx context.Context, pool *pgxpool.Pool, t tally) error {
	var sizes []string
	for _, topic := range topics {
		sizes = append(sizes, "(SELECT count(*) FROM "+topic.name+")")
	}
	for sql, want := range map[string]int64{
		"SELECT " + strings.Join(sizes, " + "):                          t.checked - t.rejects,
		"SELECT count(*) FROM stream_rejects":                           t.rejects,
		"SELECT sum(rows_loaded) FROM stream_status":                    t.checked - t.rejects,
		"SELECT sum(rows_rejected) FROM stream_status":                  t.rejects,
		"SELECT sum(partition_messages) FROM stream_microbatch_history": t.checked,
	} {
		var got int64
		if err := pool.QueryRow(ctx, sql).Scan(&got); err != nil {
			return err
		}
		if got != want {
			return fmt.Errorf("%s gives %d, not %d", sql, got, want)
		}
	}
	return nil
}
