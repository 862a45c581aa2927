package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	mirrorRate = 500
	// The first seconds are left out, in which the topics are made and the connector's JVM warms up.
	mirrorWarmUp, mirrorSeconds = 20, 30
)

// sighting is when a reader first saw the copy at a commit.
type sighting struct {
	lsn int64
	at  time.Time
}

// mirrorLatency times pgbench's transactions from their END marker's timestamp until another session sees them.
func (b *bench) mirrorLatency(ctx context.Context) (err error) {
	defer func() { err = errors.Join(err, b.cleanUp()) }()
	worker, err := b.startWorker(ctx)
	if err != nil {
		return err
	}
	c, err := b.capture(ctx, worker, pgbenchTables(ctx))
	if err != nil {
		return err
	}
	prefix, err := c.connect(ctx, true)
	if err != nil {
		return err
	}
	var sightings []sighting
	began := time.Now()
	err = c.inCopy(ctx, func(copied *pgx.Conn) error {
		if err := c.createMirror(ctx, copied, prefix); err != nil {
			return err
		}
		launch := exec.CommandContext(ctx, b.vkconf, "launch")
		launch.Env = slices.Concat(os.Environ(), b.env(), []string{"PGDATABASE=copied"})
		if err := launch.Start(); err != nil {
			return err
		}
		defer func() { _, _ = launch.Process.Signal(os.Interrupt), launch.Wait() }()
		began = time.Now()
		sightings, err = c.watch(ctx, copied)
		return err
	})
	if err != nil {
		return err
	}
	delays, err := b.delaysOf(ctx, prefix+".transaction", began.Add(mirrorWarmUp*time.Second), sightings)
	if err != nil {
		return err
	}
	fmt.Printf("From the END marker to visible, %d transactions at %d a second: median %.0f ms, p99 %.0f ms, longest %.0f ms.\n",
		len(delays), mirrorRate, median(delays), delays[len(delays)*99/100], delays[len(delays)-1])
	return nil
}

// watch runs pgbench, and looks at the copy until it has all that pgbench did.
func (c *captured) watch(ctx context.Context, copied *pgx.Conn) (sightings []sighting, err error) {
	finished := make(chan int64, 1)
	var workErr error
	go func() {
		var last int64
		workErr = errors.Join(c.pgbench(ctx, "--no-vacuum", "--client=4", fmt.Sprint("--rate=", mirrorRate), fmt.Sprint("--time=", mirrorWarmUp+mirrorSeconds)),
			c.source.QueryRow(ctx, "UPDATE pgbench_branches SET bbalance = bbalance WHERE bid = 1 RETURNING (pg_current_wal_insert_lsn() - '0/0')::bigint").Scan(&last))
		finished <- last
	}()
	seen := sighting{}
	for last, deadline := int64(-1), time.Now().Add(5*time.Minute); (last < 0 || seen.lsn < last) && time.Now().Before(deadline); time.Sleep(lookInterval) {
		select {
		case last = <-finished:
		default:
		}
		var lsn int64
		if err := copied.QueryRow(ctx, "SELECT coalesce(max(commit_lsn), 0) FROM stream_config.stream_mirror_state").Scan(&lsn); err != nil {
			return nil, err
		}
		if lsn > seen.lsn {
			seen = sighting{lsn, time.Now()}
			sightings = append(sightings, seen)
		}
	}
	return sightings, workErr
}

var endMarker = regexp.MustCompile(`"status":"END","id":"\d+:(\d+)"`)

// delaysOf returns the milliseconds that each transaction since a time took to be seen, sorted.
func (b *bench) delaysOf(ctx context.Context, topic string, since time.Time, sightings []sighting) (delays []float64, _ error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(b.brokers...), kgo.ConsumeTopics(topic))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	for lsn, last := int64(0), sightings[len(sightings)-1].lsn; lsn < last; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		for _, marker := range fetches.Records() {
			if found := endMarker.FindSubmatch(marker.Value); found != nil {
				lsn, _ = strconv.ParseInt(string(found[1]), 10, 64)
				if i := sort.Search(len(sightings), func(i int) bool { return sightings[i].lsn >= lsn }); i < len(sightings) && marker.Timestamp.After(since) {
					delays = append(delays, float64(sightings[i].at.Sub(marker.Timestamp))/float64(time.Millisecond))
				}
			}
		}
	}
	slices.Sort(delays)
	return delays, nil
}
