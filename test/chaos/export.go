package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// export is an application that writes to an outbox, and keeps a copy of each row in the same transaction.
type export struct {
	reader reader
	// writing is held while the application rests.
	writing sync.Mutex
	stop    func()
}

const (
	exportedOrders = "exported_orders"
	createOutbox   = `
		CREATE TABLE outbox (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, topic text NOT NULL, key text, value text);
		CREATE TABLE written (id bigint PRIMARY KEY, key text, value text, at timestamptz DEFAULT clock_timestamp())`
	writeOutbox = `
		WITH new AS (INSERT INTO outbox (topic, key, value) SELECT $1, key, nullif(value, '') FROM unnest($2::text[], $3::text[]) AS given (key, value) RETURNING *)
		INSERT INTO written SELECT id, key, value FROM new`
	tombstone = "tombstone"
	// endTransaction begins Kafka's request EndTxn, of version 4.
	endTransaction = "\x00\x1a\x00\x04"
)

func isExport(m *mode) bool {
	_, is := m.workload.(*export)
	return is
}

func (e *export) start(ctx context.Context, w *world, pace *pace) error {
	err := errors.Join(w.kafka.createTopic(ctx, exportedOrders, partitions), e.reader.open(w, exportedOrders), w.database.exec(ctx, createOutbox),
		w.admin.run(ctx, "cluster", "--create", "--cluster", "out", "--hosts", w.kafka.proxied()),
		w.admin.run(ctx, "export", "--create", "--export", exportedOrders, "--cluster", "out", "--table", "outbox", "--compression", "none"))
	random := rand.New(rand.NewPCG(w.seed, 3))
	e.stop = inBackground(ctx, func(wanted context.Context) {
		for last := new(time.Time); wanted.Err() == nil; sleep(wanted, inputTick) {
			if pace.isDue(last, time.Now()) {
				e.write(ctx, w, random)
			}
		}
	})
	w.cleanups = append(w.cleanups, e.stop)
	return err
}

func (e *export) write(ctx context.Context, w *world, random *rand.Rand) {
	var keys, values [usualMessages * partitions]string
	for i := range keys {
		if keys[i] = strconv.Itoa(random.IntN(20)); random.IntN(10) > 0 {
			values[i] = newNote(exportedOrders, random)
		}
	}
	e.writing.Lock()
	defer e.writing.Unlock()
	_ = w.database.exec(ctx, writeOutbox, exportedOrders, keys[:], values[:]) // the copy says whether it committed
}

// pause returns once all that was written has been sent.
func (e *export) pause(ctx context.Context, w *world) (resume func(), _ error) {
	e.writing.Lock()
	err := w.database.await(ctx, "the outbox to be empty", "SELECT NOT EXISTS (SELECT FROM outbox)")
	if err != nil {
		e.writing.Unlock()
	}
	return e.writing.Unlock, err
}

func (*export) moments() []moment {
	return []moment{beforeWrite, insideWrite, atCommit, betweenCommits, atRequest, atKafkaCommit}
}

func (*export) textsAt(at moment, _ *world) (string, []string) {
	return exportedOrders, map[moment][]string{
		atCommit:       {"excluded.row_hashes", commit}, // of the transaction that records the batch
		beforeWrite:    {`DELETE FROM "public"."outbox"`},
		insideWrite:    {"rows_sent = "}, // the messages are in Kafka, and not committed
		betweenCommits: {"rows_sent = ", commit},
		atRequest:      {noteOf(exportedOrders)},
		atKafkaCommit:  {endTransaction, "vkconf-export-"},
	}[at]
}

// loadedAt returns when the newest row that has left the outbox was written.
func (*export) loadedAt(ctx context.Context, w *world) (at time.Time, _ error) {
	err := w.database.pool.QueryRow(ctx, `
		SELECT at FROM written WHERE id < (SELECT coalesce(min(id), 1e18::bigint) FROM outbox) ORDER BY id DESC LIMIT 1`).Scan(&at)
	return at, err
}

func (e *export) drain(ctx context.Context, w *world) error {
	e.stop()
	resume, err := e.pause(ctx, w)
	if err == nil {
		resume()
	}
	return err
}

// check also finds a key's messages that are out of order.
func (e *export) check(ctx context.Context, w *world) (t tally, _ error) {
	resume, err := e.pause(ctx, w)
	if err != nil {
		return t, err
	}
	defer resume()
	written, err := selectRows(ctx, w.database.pool, "SELECT 'row ' || id, key || ' ' || coalesce(value, '"+tombstone+"') FROM written")
	if err != nil {
		return t, err
	}
	ends, err := w.kafka.ends(ctx, exportedOrders)
	if err != nil {
		return t, err
	}
	messages, err := e.reader.before(ctx, ends)
	want := expected{}
	for _, r := range written {
		want[r.Key] = []string{r.Value}
	}
	t.messages = int64(len(written))
	t.compare(want, t.listExported(messages))
	return t, err
}

func (t *tally) listExported(messages []*kgo.Record) (rows []row) {
	newest, seen := map[string]int64{}, map[int64]bool{}
	for _, m := range messages {
		var id int64
		for _, header := range m.Headers {
			if header.Key == "vkconf-outbox-id" {
				id, _ = strconv.ParseInt(string(header.Value), 10, 64) // no row has the id 0
			}
		}
		key, value := string(m.Key), string(m.Value)
		if m.Value == nil {
			value = tombstone
		}
		if id < newest[key] && !seen[id] {
			t.note(&t.changed, "key %s has row %d after row %d", key, id, newest[key])
		}
		newest[key], seen[id] = max(newest[key], id), true
		rows = append(rows, row{fmt.Sprint("row ", id), key + " " + value})
	}
	return rows
}
