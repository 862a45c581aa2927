package loader_test

import (
	"cmp"
	"context"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

// partitionOf is an input that holds one partition in memory.
type partitionOf struct {
	messages []record.Message
	next     int
	held     atomic.Int64 // runs not yet released
}

func messages(values ...string) *partitionOf {
	p := &partitionOf{messages: make([]record.Message, len(values))}
	for i, value := range values {
		p.messages[i] = record.Message{Offset: int64(i), Timestamp: 1_700_000_000_000, Value: []byte(value)}
	}
	return p
}

func (p *partitionOf) Next(context.Context) (*record.Run, error) {
	if p.next == len(p.messages) {
		return nil, io.EOF
	}
	from := p.next
	p.next = min(from+1000, len(p.messages))
	p.held.Add(1)
	return &record.Run{
		Topic: "topic", Messages: p.messages[from:p.next], Next: int64(p.next), End: int64(len(p.messages)),
		Release: func() { p.held.Add(-1) },
	}, nil
}

// start prepares "COPY <table> SOURCE KafkaSource() <clauses>", given as "<table> | <clauses>".
func start(t testing.TB, conn *pgx.Conn, statement string, input *partitionOf, options loader.Options) (*loader.Stream, error) {
	t.Helper()
	return startWriting(t, conn, statement, loadspec.Write{}, input, options)
}

func startWriting(t testing.TB, conn *pgx.Conn, statement string, write loadspec.Write, input *partitionOf, options loader.Options) (*loader.Stream, error) {
	t.Helper()
	table, clauses, _ := strings.Cut(statement, " | ")
	spec, err := loadspec.ParseCopy("COPY " + table + " SOURCE KafkaSource() " + clauses + " REJECTED DATA AS TABLE rejects")
	if err != nil {
		t.Fatal(err)
	}
	spec.Write = write
	var plan *loader.Plan
	err = pg.Transact(t.Context(), conn, pgx.ReadCommitted, func(tx pgx.Tx) (err error) {
		plan, err = loader.Prepare(t.Context(), tx, spec, options)
		return err
	})
	if err != nil {
		return nil, err
	}
	stream := plan.Start(t.Context(), input)
	t.Cleanup(func() {
		if stream.Close(); input.held.Load() != 0 {
			t.Errorf("%d runs were not released exactly once", input.held.Load())
		}
	})
	return stream, nil
}

func tryCopy(t testing.TB, db *sandboxtest.Database, statement string, input *partitionOf) (result *loader.Result, err error) {
	t.Helper()
	stream, err := start(t, db.Conn, statement, input, loader.Options{BatchDuration: longBatch})
	if err != nil {
		return nil, err
	}
	err = pg.Transact(t.Context(), db.Conn, pgx.ReadCommitted, func(tx pgx.Tx) error {
		result, err = stream.Drain(t.Context(), tx, nil)
		return err
	})
	return result, err
}

func mustCopy(t testing.TB, db *sandboxtest.Database, statement string, input *partitionOf) *loader.Result {
	t.Helper()
	result, err := tryCopy(t, db, statement, input)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// writeBatches commits batch after batch until the input ends.
func writeBatches(t testing.TB, conn *pgx.Conn, stream *loader.Stream, limits loader.Limits) (results []*loader.Result, err error) {
	t.Helper()
	limits.Stop = t.Context()
	for err = stream.Wait(t.Context()); err == nil; err = stream.Wait(t.Context()) {
		err := pg.Transact(t.Context(), conn, pgx.ReadCommitted, func(tx pgx.Tx) error {
			result, err := stream.Write(t.Context(), tx, limits)
			results = append(results, result)
			return err
		})
		if err != nil {
			return results, err
		}
	}
	if loader.Ended(err) {
		err = nil
	}
	return results, err
}

// longBatch is so long that only size and the input's end cut the chunks.
const longBatch = time.Hour

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

// loadCase loads messages into a table t in a database of its own.
type loadCase struct {
	name     string
	setup    string
	copy     string // by default, JSON into t
	messages []string
	query    string // by default, all of t in the order that it was written
	rows     []string
	// rejects are "offset sqlstate part of the reason", with - for no sqlstate.
	rejects []string
}

func runCases(t *testing.T, cases []loadCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			db := sandboxtest.NewDatabase(t, c.setup)
			result := mustCopy(t, db, cmp.Or(c.copy, "t | PARSER KafkaJSONParser()"), messages(c.messages...))
			db.Expect(cmp.Or(c.query, "SELECT * FROM t"), c.rows...)

			got := strings.Split(db.Query(`SELECT concat_ws(' ', kafka_offset, coalesce(sqlstate, '-'), translate(rejected_reason, E'\n', ' '))
				FROM rejects ORDER BY kafka_offset, record_ordinal`), "\n")
			if int(result.Rejected) != len(c.rejects) {
				t.Fatalf("rejected %q, want %q", got, c.rejects)
			}
			for i, want := range c.rejects {
				words := strings.SplitN(want, " ", 3)
				if !strings.HasPrefix(got[i], words[0]+" "+words[1]+" ") || !strings.Contains(got[i], words[2]) {
					t.Errorf("rejected %q, want %q", got[i], want)
				}
			}
			if next := result.Partitions[0].Next; next != int64(len(c.messages)) || result.Messages != next {
				t.Errorf("read %d messages up to %d, want %d", result.Messages, next, len(c.messages))
			}
		})
	}
}
