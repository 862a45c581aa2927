package loader_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// deduping loads into a table t, with a set of ids of its own.
type deduping struct {
	*sandboxtest.Database
	t      *testing.T
	parser string
	write  loadspec.Write
	ids    schema.IDs
}

func newDeduping(t *testing.T, shared *sandboxtest.Database, columns, by string, write loadspec.Write) *deduping {
	t.Helper()
	db, drop := shared.NewSchema(t)
	t.Cleanup(drop)
	db.Exec("CREATE TABLE t (" + columns + ")")
	write.DedupeBy, _ = loadspec.ParsePaths(by)
	return &deduping{Database: db, t: t, write: write, ids: schema.IDs{Schema: schema.Default, Set: rand.Int64()}}
}

func (d *deduping) start(conn *pgx.Conn, input *partitionOf) *loader.Stream {
	d.t.Helper()
	options := loader.Options{BatchDuration: longBatch, IDs: d.ids, DedupeWindow: time.Hour}
	stream, err := startWriting(d.t, conn, "t | PARSER KafkaJSONParser("+d.parser+")", d.write, input, options)
	if err != nil {
		d.t.Fatal(err)
	}
	return stream
}

// load returns how many records were loaded, rejected and skipped, by a stream of its own in batches of a size.
func (d *deduping) load(batch int64, input *partitionOf) string {
	d.t.Helper()
	results, err := writeBatches(d.t, d.Conn, d.start(d.Conn, input), loader.Limits{Records: batch, AllowFlood: true})
	if err != nil {
		d.t.Fatal(err)
	}
	var sum loader.Counts
	for _, r := range results {
		sum.Add(r.Counts)
	}
	return fmt.Sprint(sum.Loaded, sum.Rejected, sum.Skipped)
}

func (d *deduping) expect(counts string, values ...string) {
	d.t.Helper()
	if got := d.load(0, messages(values...)); got != counts {
		d.t.Errorf("of %.200q, it loads, rejects and skips %s, want %s", values, got, counts)
	}
}

func TestDedupe(t *testing.T) {
	t.Parallel()
	shared := sandboxtest.NewDatabase(t)
	if err := schema.Default.Create(t.Context(), shared.Conn, nil); err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]func(*testing.T, *sandboxtest.Database){
		"ids": testIDs, "window": testWindow, "explode": testDedupeOfElements, "many": testManyIDs, "connections": testDedupeAcrossConnections, "model": testDedupeModel,
	} {
		t.Run(name, func(t *testing.T) { test(t, shared) })
	}
}

func testIDs(t *testing.T, shared *sandboxtest.Database) {
	const id = "0192f3a0-5b1c-7def-8abc-0123456789ab"
	d := newDeduping(t, shared, "id text, n int", "id", loadspec.Write{})
	d.expect("5 3 1", `{"id":7}`, `{"id":"7"}`, `{"id":"007"}`, `{"id":"`+id+`"}`, `{"id":"`+strings.ToUpper(id)+`"}`, `{"id":"x"}`, `{"id":""}`, `{"id":null}`, `{"n":1}`)
	d.Expect("SELECT DISTINCT error_code, error_column FROM rejects", "missing_value|id")
	// They outlast a change of type, which then says what is equal.
	d.Exec("ALTER TABLE t ALTER id TYPE uuid USING NULL")
	d.expect("0 0 1", `{"id":"`+strings.ToUpper(id)+`"}`)
	d.Exec("ALTER TABLE t ALTER id TYPE bigint USING NULL")
	d.expect("1 0 2", `{"id":"07"}`, `{"id":-7}`, `{"id":"-7"}`)

	d = newDeduping(t, shared, "n int", "meta.source, meta.id", loadspec.Write{})
	d.expect("2 0 1", `{"n":1,"meta":{"source":"a","id":"bc"}}`, `{"n":2,"meta":{"source":"ab","id":"c"}}`, `{"n":3,"meta":{"id":"bc","source":"a"}}`)

	d = newDeduping(t, shared, "n int", "kafka_key", loadspec.Write{})
	input := messages(`{"n":1}`, `{"n":2}`, `{"n":3}`, `{"n":4}`)
	input.messages[0].Key, input.messages[1].Key, input.messages[2].Key = []byte{0xff, 0}, []byte{0xff, 1}, []byte{0xff, 0}
	if got := d.load(0, input); got != "2 1 1" {
		t.Errorf("by their keys, it loads, rejects and skips %s", got)
	}
}

func testWindow(t *testing.T, shared *sandboxtest.Database) {
	d := newDeduping(t, shared, "id int", "id", loadspec.Write{})
	d.expect("2 0 0", `{"id":1}`, `{"id":2}`)
	d.Exec("UPDATE stream_config.stream_dedupe_ids SET loaded_at = loaded_at - interval '3 hours'")
	// The first is a retry that has waited in Kafka since.
	input := messages(`{"id":1}`, `{"id":2}`, `{"id":2}`)
	for i, age := range []time.Duration{150 * time.Minute, 0, 0} {
		input.messages[i].Timestamp = time.Now().Add(-age).UnixMilli()
	}
	d.load(1, input)
	d.Expect("SELECT id FROM t ORDER BY id", "1", "2", "2")
}

func testDedupeOfElements(t *testing.T, shared *sandboxtest.Database) {
	const order = `{"id":1,"items":[{"qty":1},{"qty":0},{"qty":1}]}`
	d := newDeduping(t, shared, "id int, qty int CONSTRAINT positive CHECK (qty > 0)", "id", loadspec.Write{})
	d.parser = "explode='items'"
	d.expect("2 2 2", order, order)
	d.Exec("ALTER TABLE t DROP CONSTRAINT positive")
	d.expect("1 0 5", order, order)

	d = newDeduping(t, shared, "id int", "id", loadspec.Write{})
	d.parser = "explode='events'"
	d.expect("3 0 2", `{"events":[{"id":1},{"id":2},{"id":1}]}`, `{"events":[{"id":3},{"id":2}]}`)
}

// testManyIDs has more than are looked up before they are stored.
func testManyIDs(t *testing.T, shared *sandboxtest.Database) {
	numbered := func(from, to int) (values []string) {
		for id := from; id < to; id++ {
			values = append(values, fmt.Sprintf(`{"id":%d}`, id))
		}
		return values
	}
	d := newDeduping(t, shared, "id int UNIQUE", "id", loadspec.Write{})
	if got := d.load(2500, messages(slices.Concat(numbered(0, 2500), numbered(2490, 4990))...)); got != "4990 0 10" {
		t.Errorf("it loads, rejects and skips %s", got)
	}
	d.expect("2499 0 1", numbered(4989, 7489)...)
}

func testDedupeAcrossConnections(t *testing.T, shared *sandboxtest.Database) {
	for _, commits := range []bool{true, false} {
		d := newDeduping(t, shared, "id int UNIQUE, n int", "id", loadspec.Write{})
		first, second := d.Connect(), d.Connect()
		early, late := d.start(first, messages(`{"id":1,"n":1}`)), d.start(second, messages(`{"id":1,"n":2}`, `{"id":2,"n":2}`))
		tx, err := first.Begin(t.Context())
		if err == nil {
			_, err = early.Drain(t.Context(), tx, nil)
		}
		if err != nil {
			t.Fatal(err)
		}
		done := make(chan error)
		go func() {
			done <- pg.Transact(t.Context(), second, pgx.ReadCommitted, func(tx pgx.Tx) error {
				_, err := late.Drain(t.Context(), tx, nil)
				return err
			})
		}()
		d.Await(fmt.Sprintf("SELECT cardinality(pg_blocking_pids(%d))", second.PgConn().PID()), "1")
		end, winner := tx.Rollback, "1|2"
		if commits {
			end, winner = tx.Commit, "1|1"
		}
		if err := cmp.Or(end(t.Context()), <-done); err != nil {
			t.Fatal(err)
		}
		d.Expect("SELECT id, n FROM t ORDER BY id", winner, "2|2")
		d.Expect("SELECT count(*) FROM rejects", "0")
	}
}

// testDedupeModel compares a load with taking the records one at a time. A record may
// fail a check, fail the condition, or want a seat that an earlier one has taken.
func testDedupeModel(t *testing.T, shared *sandboxtest.Database) {
	for seed, write := range []loadspec.Write{{}, {Transform: "INSERT INTO t SELECT id, seat, qty, n FROM batch ORDER BY n"}, {Mode: loadspec.Upsert}} {
		for _, batch := range []int64{0, 17} {
			random := rand.New(rand.NewPCG(uint64(seed), uint64(batch)))
			write.Where = "qty <> 1"
			d := newDeduping(t, shared, "id int, seat int PRIMARY KEY, qty int CHECK (qty > 0), n int", "id", write)
			var values []string
			var loaded, rejected, skipped int
			used, seats := map[int]bool{}, map[int]int{}
			for n := range 70 {
				id, seat, qty := random.IntN(25), random.IntN(25), random.IntN(5)
				values = append(values, fmt.Sprintf(`{"id":%d,"seat":%d,"qty":%d,"n":%d}`, id, seat, qty, n))
				switch _, taken := seats[seat]; {
				case used[id] || qty == 1:
					skipped++
				case qty == 0 || taken && write.Mode != loadspec.Upsert:
					rejected++
				default:
					loaded, used[id], seats[seat] = loaded+1, true, n
				}
			}
			if got, want := d.load(batch, messages(values...)), fmt.Sprint(loaded, rejected, skipped); got != want {
				t.Errorf("%+v in batches of %d loads, rejects and skips %s, want %s", write, batch, got, want)
			}
			var rows []string
			for seat := range 25 {
				if n, taken := seats[seat]; taken {
					rows = append(rows, fmt.Sprintf("%d|%d", seat, n))
				}
			}
			d.Expect("SELECT seat, n FROM t ORDER BY seat", rows...)
		}
	}
}
