package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// mirror copies a [bank], while a reader keeps looking at the copy.
type mirror struct {
	bank       *bank
	microbatch int64
	// stopBank waits until all of the bank's messages are in Kafka.
	stopBank, stopReader func()
	// seen counts the states that the reader has seen.
	seen    int64
	drained bool
}

var mirrorTopics = []string{markersTopic, topicOf(transfersTable), topicOf(accountsTable)}

const (
	createMirrored = `
		CREATE TABLE accounts (n bigint PRIMARY KEY, quantity bigint, note text);
		CREATE TABLE transfers (n bigint, quantity bigint, note text)`
	selectMirrored = `
		SELECT 'account ' || n, concat_ws(' ', n, quantity, note) FROM accounts UNION ALL
		SELECT 'transfer ' || n, concat_ws(' ', n, quantity, note) FROM transfers`
	readerPause = 100 * time.Millisecond
)

func (m *mirror) start(ctx context.Context, w *world, pace *pace) error {
	client, err := w.kafka.connect()
	if err != nil {
		return err
	}
	w.cleanups = append(w.cleanups, client.Close)
	err = errors.Join(w.kafka.createTopic(ctx, markersTopic, 1), w.kafka.createTopic(ctx, topicOf(transfersTable), 1),
		w.kafka.createTopic(ctx, topicOf(accountsTable), partitions), w.database.exec(ctx, createMirrored),
		w.database.pool.QueryRow(ctx, "SELECT create_mirror($1, $2, $1, jsonb_build_object('consumer_group_id', $1::text))", mirrorPrefix, w.kafka.proxied()).Scan(&m.microbatch))
	if err != nil {
		return err
	}
	m.bank = newBank(w.seed)
	m.stopBank = inBackground(ctx, func(wanted context.Context) {
		if err := m.send(ctx, wanted, client, pace); err != nil {
			w.fail(fmt.Errorf("sending the mirror's events: %w", err))
		}
	})
	m.stopReader = inBackground(ctx, func(wanted context.Context) {
		if t := m.watch(wanted, w); t.wrongRows() > 0 {
			w.fail(t.mismatch("mirror"))
		}
	})
	w.cleanups = append(w.cleanups, m.stopBank, m.stopReader)
	return nil
}

// send lets one topic lag at a time, and now and then sends transactions again, as a connector does after a crash.
func (m *mirror) send(ctx, wanted context.Context, client *kgo.Client, pace *pace) error {
	random := m.bank.random
	var unsent, repeatable []*kgo.Record
	var sentAt time.Time
	for last := false; !last; sleep(wanted, inputTick) {
		if last = wanted.Err() != nil; !last && !pace.isDue(&sentAt, time.Now()) {
			continue
		}
		for range 1 + random.IntN(4) {
			messages := m.bank.transact()
			unsent, repeatable = append(unsent, messages...), append(repeatable, messages...)
		}
		if choice := random.IntN(20); choice == 0 {
			unsent, repeatable = append(unsent, repeatable...), nil
		} else if choice < 8 {
			repeatable = nil
		}
		lagging := mirrorTopics[random.IntN(len(mirrorTopics))]
		var now []*kgo.Record
		unsent = slices.DeleteFunc(unsent, func(r *kgo.Record) bool {
			if r.Topic == lagging && !last {
				return false
			}
			now = append(now, &kgo.Record{Topic: r.Topic, Partition: r.Partition, Key: r.Key, Value: r.Value})
			return true
		})
		if err := client.ProduceSync(ctx, now...).FirstErr(); err != nil {
			return err
		}
	}
	return nil
}

// watch ends at a state that the source never had, or that lies before the last. Only another server may go back.
func (m *mirror) watch(ctx context.Context, w *world) (t tally) {
	var last int64
	var lastServer string
	for ; ctx.Err() == nil && t.wrongRows() == 0; sleep(ctx, readerPause) {
		rows, err := selectRows(ctx, w.database.pool, "SELECT '', pg_postmaster_start_time()::text UNION ALL "+selectMirrored)
		if err != nil {
			continue // the server is down
		}
		i := slices.IndexFunc(rows, func(r row) bool { return r.Key == "" })
		server := rows[i].Value
		rows = slices.Delete(rows, i, i+1)
		xid, had := m.bank.stateOf(rows)
		switch {
		case !had:
			t.note(&t.changed, "after transaction %d, a reader saw a state that the source never had: %.2000q", last, fmt.Sprint(rows))
		case xid < last && server == lastServer:
			t.note(&t.changed, "a reader saw the state after transaction %d, and then that after %d", last, xid)
		case xid != last:
			m.seen++
		}
		last, lastServer = xid, server
	}
	return t
}

func (*mirror) moments() []moment { return batchMoments }

func (m *mirror) textsAt(at moment, w *world) (string, []string) {
	topic := topicOf(accountsTable)
	if at == atRequest {
		topic = mirrorTopics[w.random.IntN(len(mirrorTopics))]
	}
	return topic, batchTexts(at, w, m.microbatch, topic)
}

func (m *mirror) loadedAt(ctx context.Context, w *world) (time.Time, error) {
	return w.committedAt(ctx, partitions+2, m.microbatch)
}

func (m *mirror) drain(ctx context.Context, w *world) error {
	m.stopBank()
	err := w.database.await(ctx, "the last transaction", "SELECT EXISTS (SELECT FROM transfers WHERE n = $1)", m.bank.xid)
	m.stopReader()
	w.report.mirrorStates, m.drained = m.seen, true
	return err
}

// check leaves the states on the way to the reader.
func (m *mirror) check(ctx context.Context, w *world) (t tally, _ error) {
	if !m.drained {
		return t, nil
	}
	want := expected{}
	for _, r := range m.bank.rows() {
		want[r.Key] = []string{r.Value}
	}
	stored, err := selectRows(ctx, w.database.pool, selectMirrored)
	t.messages = m.bank.events
	t.compare(want, stored)
	return t, err
}
