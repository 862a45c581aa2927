package monitor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
)

const (
	sampleInterval = 2 * time.Second
	// maxSampleAge is the age past which a sample is too old to show.
	maxSampleAge = 10 * time.Second
	// maxPartitions bounds the partitions in a sample, and so the series that Prometheus is given.
	maxPartitions = 1000
)

// sample is all that requests are answered from. It never changes once it is published.
type sample struct {
	taken time.Time
	// failure, unless nil, is why there is no status, and no partitions or events.
	failure    error
	status     *status
	partitions []partition
	// partitionsCut is true if there are more partitions than these, which are the worst of each microbatch.
	partitionsCut bool
	mirrors       []mirror
	events        []event
	rejects       map[string]grouping
	trail         trail
}

type mirror struct {
	Name          string
	Transactional bool
	SourceSeconds *float64
}

const selectMirrors = "SELECT microbatch, transactional, extract(epoch FROM source_time)::float8 FROM stream_mirror_status"

func (s *Server) keepSampling(ctx context.Context) {
	for {
		began := time.Now()
		next := s.takeSample(ctx, s.latest.Load())
		if ctx.Err() != nil {
			return
		}
		if next.failure == nil {
			s.lastRead.Store(next)
		}
		s.latest.Store(next)
		pause := sampleInterval
		if next.status != nil && (!next.status.HasLeader || len(next.trail) == 1) {
			pause /= 4 // a leader is about to be elected
		}
		select {
		case <-time.After(max(pause-time.Since(began), pause/2)):
		case <-ctx.Done():
			return
		}
	}
}

func (s *Server) takeSample(ctx context.Context, before *sample) *sample {
	next := &sample{taken: time.Now()}
	err := readBriefly(ctx, s.DB, s.Schema, func(ctx context.Context, tx pgx.Tx) (err error) {
		if next.status, err = readStatus(ctx, tx, ""); err != nil {
			return err
		}
		if next.partitions, err = readPartitions(ctx, tx, "", maxPartitions+1); err != nil {
			return err
		}
		if next.partitionsCut = len(next.partitions) > maxPartitions; next.partitionsCut {
			next.partitions = next.partitions[:maxPartitions]
		}
		rows, _ := tx.Query(ctx, selectMirrors)
		if next.mirrors, err = pgx.CollectRows(rows, pgx.RowToStructByPos[mirror]); err != nil {
			return err
		}
		next.events, err = readEvents(ctx, tx)
		return err
	})
	if err != nil || !next.status.HasLeader {
		s.DB.Reset() // after a failover, the leader is on another host
	}
	if err != nil {
		return &sample{taken: next.taken, failure: err, trail: before.trail.extend(next.taken, nil)}
	}
	if !s.ShowMessages {
		next.hideMessages()
	}
	next.trail = before.trail.extend(next.taken, next.status.Microbatches)
	next.rejects = s.regroup(ctx, next.status.Microbatches, before.rejects)
	return next
}

// hideMessages replaces each text that may quote a message by the summary of its error code.
func (s *sample) hideMessages() {
	hide := func(c condition) {
		if c.LastError != nil {
			*c.LastError = summarize(c.ErrorCode, "see vkconf status for the error")
		}
		if c.HealthReason != nil {
			*c.HealthReason = summarize(c.HealthCode, "see vkconf status for the reason")
		}
	}
	for _, m := range s.status.Microbatches {
		hide(m.condition)
	}
	for _, e := range s.status.Exports {
		hide(e.condition)
	}
	for i, e := range s.events {
		s.events[i].Message, s.events[i].Exception = summarize(e.Code, "see stream_events for the text"), nil
	}
}

func summarize(code *fault.Code, otherwise string) string {
	if code == nil {
		return otherwise
	}
	return cmp.Or(code.Summary(), otherwise)
}

// current returns the latest sample, without its figures if they are old.
func (s *Server) current() *sample {
	latest := s.latest.Load()
	if latest.failure == nil && time.Since(latest.taken) > maxSampleAge {
		return &sample{taken: latest.taken, failure: errors.New("the database is not answering"), trail: latest.trail}
	}
	return latest
}

// allFail is true if some microbatch fails, and everything else fails too or is idle.
func (s *status) allFail() bool {
	return slices.ContainsFunc(s.Microbatches, microbatch.hasError) &&
		!slices.ContainsFunc(s.Microbatches, microbatch.works) && !slices.ContainsFunc(s.Exports, export.works)
}
