package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// surveyTimeout is how long a measurement waits for Kafka.
const surveyTimeout = 15 * time.Second

// lagMeter measures the microbatches of one cluster, one round at a time.
type lagMeter struct {
	in   *instance
	busy atomic.Bool

	microbatches map[int64]*meteredMicrobatch
	// held keeps the connections open from one round to the next.
	held []func()
}

func (l *lagMeter) close() {
	for _, release := range l.held {
		release()
	}
}

func (l *lagMeter) measure(ctx context.Context, round *schema.Measurement) {
	current, groups := map[int64]*meteredMicrobatch{}, map[string][]*meteredMicrobatch{}
	for _, before := range round.Microbatches {
		m := l.configure(ctx, before)
		if current[before.ID] = m; m.failure == nil {
			key := clusterKey(m.input)
			groups[key] = append(groups[key], m)
		}
	}
	l.microbatches = current

	l.surveyAll(ctx, groups, round.At)

	var changes schema.MeasuredChanges
	for _, m := range current {
		m.addChanges(&changes)
	}
	l.in.db.try(ctx, "store the lag", func(ctx context.Context, tx pgx.Tx) error {
		return l.in.db.schema.StoreMeasurement(ctx, tx, round, changes)
	})
}

// configure reads a microbatch's config only if it has changed.
func (l *lagMeter) configure(ctx context.Context, before *schema.MeasuredMicrobatch) *meteredMicrobatch {
	m := l.microbatches[before.ID]
	var err error
	if m == nil || m.input == nil || m.config.Revision != before.Revision {
		m = &meteredMicrobatch{ends: map[source.Partition]int64{}, isFinal: map[source.Partition]bool{}}
		if m.config, _, err = l.readConfig(ctx, before.ID); err == nil {
			m.input, err = pipeline.ParseInput(m.config)
		}
	}
	m.before, m.found, m.measured, m.failure = before, nil, map[source.Partition]*schema.MeasuredPartition{}, err
	return m
}

// readConfig waits for no slot, since stuck batches may hold them all.
func (l *lagMeter) readConfig(ctx context.Context, id int64) (*schema.Microbatch, []schema.Position, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*silenceTimeout)
	defer cancel()
	return l.in.db.schema.Snapshot(ctx, l.in.db.pool, id)
}

// surveyAll surveys each group of microbatches that have the same client settings.
func (l *lagMeter) surveyAll(ctx context.Context, groups map[string][]*meteredMicrobatch, at time.Time) {
	var surveys sync.WaitGroup
	var held []func()
	var mu sync.Mutex
	for _, group := range groups {
		surveys.Go(func() {
			cluster, release, err := l.in.clusters.use(group[0].input)
			if err == nil {
				if err = l.survey(ctx, cluster, group, at); err != nil {
					release() // so that the next round reads its certificates and logs in afresh
				}
			}
			for _, m := range group {
				m.failure = cmp.Or(m.failure, err)
			}
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				held = append(held, release)
			}
		})
	}
	surveys.Wait()
	l.close()
	l.held = held
}

// survey measures a group with the same few requests. Its error concerns them all.
func (l *lagMeter) survey(ctx context.Context, cluster *source.Cluster, group []*meteredMicrobatch, at time.Time) error {
	ctx, cancel := context.WithTimeoutCause(ctx, surveyTimeout, fmt.Errorf("no answer from Kafka for %v", surveyTimeout))
	defer cancel()
	survey, err := cluster.Survey(ctx, topicsOf(group))
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	partitions := map[source.Partition]bool{}
	for _, m := range group {
		if m.found, m.failure = m.input.Metadata(ctx, survey); m.failure == nil {
			for _, p := range m.found.Partitions {
				partitions[p] = true
			}
		}
	}
	bounds, failures := survey.Bounds(ctx, slices.Collect(maps.Keys(partitions)))

	unread := map[source.Offset][]*schema.MeasuredPartition{}
	for _, m := range group {
		if m.found == nil {
			continue
		}
		m.found.Bounds = bounds
		m.found.Partitions = slices.DeleteFunc(m.found.Partitions, func(p source.Partition) bool {
			m.failure = cmp.Or(m.failure, failures[p])
			return failures[p] != nil
		})
		if err := l.measurePartitions(ctx, cluster, m, at, unread); err != nil {
			m.failure = err
		}
	}
	offsets := slices.Collect(maps.Keys(unread))
	rand.Shuffle(len(offsets), func(i, j int) { offsets[i], offsets[j] = offsets[j], offsets[i] })
	for offset, timestamp := range survey.Timestamps(ctx, offsets) {
		for _, p := range unread[offset] {
			noteTimestamp(p, timestamp)
		}
	}
	return nil
}

// topicsOf returns nil if all topics must be listed.
func topicsOf(group []*meteredMicrobatch) []string {
	topics := []string{}
	for _, m := range group {
		if m.input.HasPattern() {
			return nil
		}
		for _, s := range m.config.Sources {
			topics = append(topics, s.Name)
		}
	}
	return topics
}
