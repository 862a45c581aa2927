package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/vkconf/vkconf/internal/sandbox/orders"
)

const (
	trickled        = 10_000
	trickleInterval = time.Millisecond
	lookInterval    = 5 * time.Millisecond
)

// latency times messages from the call that produces them until another session sees their rows.
func (b *bench) latency(ctx context.Context) error {
	table, from := b.newName("orders"), jsonTopic("trickle", 1, asJSON)
	if err := b.exec(ctx, fmt.Sprintf("CREATE TABLE %s (%s)", table, orders.Columns)); err != nil {
		return err
	}
	config, err := b.pipeline(ctx, from, table)
	if err != nil {
		return err
	}
	_, stop, err := b.launch(ctx, config)
	if err != nil {
		return err
	}
	defer stop()
	if _, err := b.arrivals(ctx, table, 1); err != nil { // the scheduler is up
		return err
	}

	var middle, p99, longest []float64
	for range b.rounds {
		delays, err := b.trickle(ctx, from.name, table)
		if err != nil {
			return err
		}
		slices.Sort(delays)
		middle, p99, longest = append(middle, median(delays)), append(p99, delays[trickled*99/100]), append(longest, delays[trickled-1])
	}
	fmt.Printf("From produce to visible, %d messages %s apart: median %.0f ms, p99 %.0f ms (%.0f-%.0f), longest %.0f ms.\n",
		trickled, trickleInterval, median(middle), median(p99), slices.Min(p99), slices.Max(p99), slices.Max(longest))
	return nil
}

// trickle returns each message's delay in milliseconds.
func (b *bench) trickle(ctx context.Context, topic, table string) ([]float64, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(b.brokers...), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.ProducerLinger(0))
	if err != nil {
		return nil, err
	}
	defer client.Close()

	group, ctx := errgroup.WithContext(ctx)
	sent := make([]time.Time, trickled)
	group.Go(func() error {
		promise, began := kgo.AbortingFirstErrPromise(client), time.Now()
		for id := range sent {
			time.Sleep(time.Until(began.Add(time.Duration(id) * trickleInterval)))
			sent[id] = time.Now()
			client.Produce(ctx, &kgo.Record{Topic: topic, Value: asJSON(int64(id))}, promise.Promise())
		}
		return promise.Err()
	})
	seen, err := b.arrivals(ctx, table, trickled)
	if err := errors.Join(err, group.Wait(), b.exec(context.WithoutCancel(ctx), "VACUUM "+table)); err != nil {
		return nil, err
	}
	delays := make([]float64, trickled)
	for id := range delays {
		delays[id] = float64(seen[id].Sub(sent[id])) / float64(time.Millisecond)
	}
	return delays, nil
}

// arrivals takes the orders below count out of a table as they appear, and returns when each did.
func (b *bench) arrivals(ctx context.Context, table string, count int) ([]time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	seen := make([]time.Time, count)
	for missing := count; missing > 0; time.Sleep(lookInterval) {
		rows, _ := b.conn.Query(ctx, "DELETE FROM "+table+" RETURNING id")
		ids, err := pgx.CollectRows(rows, pgx.RowTo[int])
		if err != nil {
			return nil, err
		}
		for _, id := range ids {
			if id >= count || !seen[id].IsZero() {
				return nil, fmt.Errorf("order %d came once too often", id)
			}
			seen[id] = time.Now()
			missing--
		}
	}
	return seen, nil
}
