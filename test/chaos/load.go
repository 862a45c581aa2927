package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"
)

// load is one topic on its way into one table. The topic, the table, the microbatch and its group have its name.
type load struct {
	name, columns string
	// options are further arguments of create_pipeline.
	options string
	// asRow is a select list that gives a [row].
	asRow   string
	message func(draw) *kgo.Record
	model   func(*outcome, []*kgo.Record)

	// microbatch is its id, or 0 if a COPY loads the table.
	microbatch int64
	// selectOffsets gives the next offset of each partition, and selectRejects is the FROM clause for its rejects.
	selectOffsets, selectRejects string
	registry                     *registry
	reader                       reader

	// These are the producer's.
	pace       *pace
	producedAt time.Time
	drawn      int64
}

// create makes the topic and the table.
func (l *load) create(ctx context.Context, w *world, pace *pace) error {
	l.registry, l.pace, w.producer.loads = w.registry, pace, append(w.producer.loads, l)
	return errors.Join(w.kafka.createTopic(ctx, l.name, partitions), l.reader.open(w, l.name),
		w.database.exec(ctx, fmt.Sprintf("CREATE TABLE %s (%s)", l.name, l.columns)))
}

func (l *load) schedule(ctx context.Context, w *world) error {
	arguments := strings.TrimSuffix("consumer_group_id => $1, "+strings.ReplaceAll(l.options, "REGISTRY", w.registry.url()), ", ")
	err := w.database.pool.QueryRow(ctx, "SELECT create_pipeline($1, $2, $1, $1::text::regclass, "+arguments+")", l.name, w.kafka.proxied()).Scan(&l.microbatch)
	l.selectOffsets = fmt.Sprint("SELECT source_partition, next_offset FROM stream_offsets WHERE microbatch = ", l.microbatch)
	l.selectRejects = fmt.Sprintf("stream_rejects WHERE kafka_topic = '%s'", l.name)
	return err
}

func (l *load) storedOffsets(ctx context.Context, db querier) (stored offsets, _ error) {
	var partition, next int64
	rows, _ := db.Query(ctx, l.selectOffsets)
	_, err := pgx.ForEachRow(rows, []any{&partition, &next}, func() error {
		stored[partition] = next
		return nil
	})
	return stored, err
}

func (l *load) awaitOffsets(ctx context.Context, w *world, ends offsets) error {
	return await(ctx, "the last messages to load", func(ctx context.Context) error {
		stored, err := l.storedOffsets(ctx, w.database.pool)
		if err == nil && stored != ends {
			return fmt.Errorf("%s is at %v, not %v", l.name, stored, ends)
		}
		return err
	})
}

const selectTotals = `
SELECT ARRAY[coalesce(sum(messages), 0), coalesce(sum(rows_loaded + rows_rejected + rows_skipped), 0), coalesce(sum(rows_rejected), 0),
             (SELECT coalesce(sum(partition_messages), 0) FROM stream_microbatch_history WHERE microbatch_id = $1)]::bigint[]
FROM stream_offsets WHERE microbatch = $1`

// check takes one snapshot. Its rows, rejects and totals must be those of the messages before its offsets.
func (l *load) check(ctx context.Context, w *world, t *tally) error {
	var ends offsets
	var stored []row
	var totals [4]int64
	err := pgx.BeginTxFunc(ctx, w.database.pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) (err error) {
		if ends, err = l.storedOffsets(ctx, tx); err != nil {
			return err
		}
		if err := tx.QueryRow(ctx, selectTotals, l.microbatch).Scan(&totals); err != nil {
			return err
		}
		stored, err = selectRows(ctx, tx, fmt.Sprintf(`SELECT %s FROM %s UNION ALL
			SELECT kafka_partition || '/' || kafka_offset, format('rejected %%s %%s', sqlstate, encode(rejected_bytes, 'hex')) FROM %s`, l.asRow, l.name, l.selectRejects))
		return err
	})
	if err != nil {
		return err
	}
	messages, err := l.reader.before(ctx, ends)
	if err != nil {
		return err
	}
	o, count := outcome{rows: expected{}}, int64(len(messages))
	l.model(&o, messages)
	t.messages += count
	t.compare(o.rows, stored)
	if want := [4]int64{count, count, o.rejects, count}; l.microbatch != 0 && totals != want {
		t.note(&t.miscounted, "%s counts %v messages, outcomes, rejects and messages in its history, not %v", l.name, totals, want)
	}
	return nil
}

// loads are the workload of a mode that only needs the scheduler.
type loads []*load

func (all loads) start(ctx context.Context, w *world, pace *pace) error {
	for _, l := range all {
		if err := errors.Join(l.create(ctx, w, pace), l.schedule(ctx, w)); err != nil {
			return err
		}
	}
	return nil
}

var batchMoments = []moment{beforeWrite, insideWrite, atCommit, atRequest}

func (loads) moments() []moment { return batchMoments }

func (all loads) textsAt(at moment, w *world) (string, []string) {
	l := all[w.random.IntN(len(all))]
	return l.name, batchTexts(at, w, l.microbatch, l.name)
}

// batchTexts is for the scheduler's batches.
func batchTexts(at moment, w *world, microbatch int64, topic string) []string {
	id := strconv.FormatInt(microbatch, 10)
	return map[moment][]string{
		beforeWrite: {`_claim"`, id},
		insideWrite: {noteOf(topic)},
		atCommit:    {"_record_batch", id, commit},
		atRequest:   {w.kafka.topicIDs[topic]},
	}[at]
}

func (all loads) loadedAt(ctx context.Context, w *world) (time.Time, error) {
	var ids []int64
	for _, l := range all {
		ids = append(ids, l.microbatch)
	}
	return w.committedAt(ctx, len(all)*partitions, ids...)
}

// committedAt returns the oldest of the last commits in the microbatches' partitions, and notes the oldest in any.
func (w *world) committedAt(ctx context.Context, partitions int, microbatches ...int64) (at time.Time, _ error) {
	var count int
	var oldest time.Time
	err := w.database.pool.QueryRow(ctx, `
		SELECT count(committed_at), coalesce(min(committed_at), now()), (SELECT coalesce(min(committed_at), now()) FROM stream_offsets)
		FROM stream_offsets WHERE microbatch = ANY ($1)`, microbatches).Scan(&count, &at, &oldest)
	if err != nil || count < partitions {
		return time.Time{}, err
	}
	w.report.longestStall = max(w.report.longestStall, time.Since(oldest))
	return at, nil
}

func (all loads) drain(ctx context.Context, w *world) error {
	for _, l := range all {
		ends, err := w.producer.finish(ctx, w, l)
		if err != nil {
			return err
		}
		if err := l.awaitOffsets(ctx, w, ends); err != nil {
			return err
		}
	}
	return nil
}

func (all loads) check(ctx context.Context, w *world) (t tally, _ error) {
	for _, l := range all {
		if err := l.check(ctx, w, &t); err != nil {
			return t, err
		}
	}
	return t, nil
}
