package loader_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// modelLoad is a microbatch without the scheduler: it loads messages, and replays their rejects.
type modelLoad struct {
	t       *testing.T
	db      *sandboxtest.Database
	spec    *loadspec.Spec
	options loader.Options
	// batchRecords is any number when zero.
	batchRecords int64
}

// newLoad takes a statement as [startWriting] does.
func (m *model) newLoad(t *testing.T, db *sandboxtest.Database, statement string, write loadspec.Write, remembers bool) *modelLoad {
	t.Helper()
	table, clauses, _ := strings.Cut(statement, " | ")
	spec, err := loadspec.ParseCopy("COPY " + table + " SOURCE KafkaSource() " + clauses + " REJECTED DATA AS TABLE rejects")
	if err != nil {
		t.Fatal(err)
	}
	spec.Write = write
	l := &modelLoad{t: t, db: db, spec: spec, options: loader.Options{BatchDuration: longBatch, ShowValues: true}}
	if remembers {
		m.microbatches++
		l.options.Deletions = &sink.Deletions{Table: m.config + ".stream_deletions", Microbatch: m.microbatches}
	}
	return l
}

// modelRuns is an input of runs in a fixed order.
type modelRuns []*record.Run

func (in *modelRuns) Next(context.Context) (*record.Run, error) {
	if len(*in) == 0 {
		return nil, io.EOF
	}
	run := (*in)[0]
	*in = (*in)[1:]
	return run, nil
}

// runs returns the messages in their order, which their timestamps also give.
func (c *modelCase) runs() (runs modelRuns) {
	ends := make([]int64, c.partitions)
	for i, m := range c.placed() {
		if len(runs) == 0 || runs[len(runs)-1].Partition != int32(m.partition) {
			runs = append(runs, &record.Run{Topic: "topic", Partition: int32(m.partition), Release: func() {}})
		}
		run := runs[len(runs)-1]
		key, value := m.encode(c.debezium)
		run.Messages = append(run.Messages, record.Message{Offset: int64(m.offset), Timestamp: 1_700_000_000_000 + int64(i), Key: key, Value: value})
		run.Next, ends[m.partition] = int64(m.offset+1), int64(m.offset+1)
	}
	for _, run := range runs {
		run.End = ends[run.Partition]
	}
	return runs
}

// transact runs work with a plan that is compiled in the same transaction.
func (l *modelLoad) transact(options loader.Options, work func(pgx.Tx, *loader.Plan) error) error {
	return pg.Transact(l.t.Context(), l.db.Conn, pgx.ReadCommitted, func(tx pgx.Tx) error {
		plan, err := loader.Prepare(l.t.Context(), tx, l.spec, options)
		if err != nil {
			return err
		}
		return work(tx, plan)
	})
}

func (l *modelLoad) run(input loader.Input) (total loader.Counts, err error) {
	var plan *loader.Plan
	err = l.transact(l.options, func(tx pgx.Tx, compiled *loader.Plan) error {
		plan = compiled
		return plan.Rehearse(l.t.Context(), tx)
	})
	if err != nil {
		return total, err
	}
	stream := plan.Start(l.t.Context(), input)
	defer stream.Close()
	results, err := writeBatches(l.t, l.db.Conn, stream, loader.Limits{Records: l.batchRecords, AllowFlood: true})
	for i := 0; err == nil && i < len(results); i++ {
		total.Add(results[i].Counts)
	}
	return total, err
}

const takeAllRejects = `WITH taken AS (DELETE FROM rejects RETURNING *)
SELECT kafka_topic, kafka_partition, kafka_offset, (extract(epoch FROM kafka_timestamp) * 1000)::bigint, kafka_key, rejected_bytes, record_ordinal, rejected_at
FROM taken ORDER BY kafka_partition, kafka_offset, record_ordinal`

// replay loads the chosen rejects as vkconf rejects --replay does, a page in each transaction. It drops the others.
func (l *modelLoad) replay(chosen func(modelPosition) bool) (total loader.Counts, err error) {
	ctx, options, rejections := l.t.Context(), l.options, map[*record.Message]sink.Rejection{}
	options.Replay, options.Replayed = new(sink.Replay), func(m *record.Message) sink.Rejection { return rejections[m] }
	rows, _ := l.db.Conn.Query(ctx, takeAllRejects)
	runs, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (*record.Run, error) {
		run := &record.Run{Messages: make([]record.Message, 1), Release: func() {}}
		m := &run.Messages[0]
		var rejection sink.Rejection
		err := row.Scan(&run.Topic, &run.Partition, &m.Offset, &m.Timestamp, &m.Key, &m.Value, &rejection.Ordinal, &rejection.Time)
		rejections[m] = rejection
		return run, err
	})
	if err != nil {
		return total, err
	}
	runs = slices.DeleteFunc(runs, func(run *record.Run) bool {
		m := &run.Messages[0]
		return !chosen(modelPosition{int(run.Partition), int(m.Offset), int(rejections[m].Ordinal)})
	})
	for page := range slices.Chunk(runs, int(cmp.Or(l.batchRecords, 1000))) {
		err := l.transact(options, func(tx pgx.Tx, plan *loader.Plan) error {
			stream := plan.Start(ctx, new(modelRuns(page)))
			defer stream.Close()
			result, err := stream.Drain(ctx, tx, nil)
			if err == nil {
				total.Add(result.Counts)
			}
			return err
		})
		if err != nil {
			return total, err
		}
	}
	return total, nil
}

func (l *modelLoad) result(n loader.Counts) modelResult {
	rejects := l.db.Query(fmt.Sprintf(`SELECT kafka_partition || '@' || kafka_offset || ' record ' || record_ordinal || ': ' ||
		CASE error_code WHEN 'superseded' THEN '%s' ELSE coalesce(sqlstate, '%s') END FROM rejects ORDER BY kafka_timestamp, record_ordinal`, isSuperseded, isInvalid))
	return modelResult{counts: modelCounts(n.Messages, n.Loaded, n.Rejected, n.Skipped), rejects: strings.Split(rejects, "\n"), rows: modelRows(l.db)}
}
