package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// status is a row of stream_status.
type status struct {
	Microbatch, State, LastError string
	Loaded, Rejected, Skipped    int64
}

func (p *Plan) statuses(ctx context.Context, env *Env) (found []status, scaleOut bool, err error) {
	err = env.Schema.Transact(ctx, env.DB, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, `
			SELECT microbatch, state, coalesce(last_error, ''), rows_loaded, rows_rejected, rows_skipped
			FROM stream_status WHERE microbatch = ANY ($1) ORDER BY 1`, p.Microbatches)
		if found, err = pgx.CollectRows(rows, pgx.RowToStructByPos[status]); err != nil {
			return err
		}
		return tx.QueryRow(ctx, "SELECT scale_out FROM stream_scheduler").Scan(&scaleOut)
	})
	return found, scaleOut, err
}

// anotherLeads reports whether an instance is running that would keep this one from loading.
func (p *Plan) anotherLeads(ctx context.Context, env *Env) (bool, error) {
	now, scaleOut, err := p.statuses(ctx, env)
	return !scaleOut && slices.ContainsFunc(now, func(s status) bool { return s.State != "stopped" && s.State != "paused" }), err
}

// Load has the plan's microbatches loaded, by launch or by the instance that
// leads already, and prints what became of their records.
func (p *Plan) Load(ctx context.Context, env *Env, stopOnEOF bool, launch func() error) error {
	before, _, err := p.statuses(ctx, env)
	if err != nil {
		return err
	}
	for _, s := range before {
		if s.State == "paused" {
			env.Warn(fmt.Sprintf("microbatch %s is paused, and loads nothing until: vkconf microbatch --update --enabled true", s.Microbatch))
		}
	}
	failure := p.load(ctx, env, stopOnEOF, launch)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	after, _, err := p.statuses(ctx, env)
	for _, s := range after {
		// Another instance may have begun on a new one before it was looked at.
		old, _ := first(before, func(old status) bool {
			return old.Microbatch == s.Microbatch && !slices.Contains(p.created, s.Microbatch)
		})
		fmt.Fprintf(env.Out, "%s: %d loaded, %d rejected, %d skipped\n", s.Microbatch, s.Loaded-old.Loaded, s.Rejected-old.Rejected, s.Skipped-old.Skipped)
		if s.Rejected > old.Rejected {
			env.Note(s.Microbatch + ": For the rejects and their reasons, run vkconf rejects --read.")
		}
	}
	if failure == nil && stopOnEOF {
		failure = p.Skipped
	}
	if failure != nil {
		return failure
	}
	return err
}

func (p *Plan) load(ctx context.Context, env *Env, stopOnEOF bool, launch func() error) error {
	leads, err := p.anotherLeads(ctx, env)
	switch {
	case err != nil:
		return err
	case leads && !stopOnEOF:
		env.Note("Another instance leads, and does the loading. This one stands by, and can be ended with Ctrl-C.")
		return launch()
	case !stopOnEOF:
		env.Note("Loading, until Ctrl-C. To watch it, run vkconf status.")
		return launch()
	case !leads:
		failure := launch()
		if leads, _ = p.anotherLeads(ctx, env); failure == nil || !leads { // the other may have become the leader just before
			return failure
		}
	}
	env.Note("Another instance leads, and does the loading. Waiting for it to reach the end.")
	if err := p.await(ctx, env); !errors.Is(err, errNoLeader) {
		return err
	}
	return p.load(ctx, env, stopOnEOF, launch)
}

var errNoLeader = errors.New("no instance leads any more")

// await returns once the stored offsets have reached the ends that the topics have now.
func (p *Plan) await(ctx context.Context, env *Env) error {
	goals := map[string][]source.Range{}
	for _, name := range p.Microbatches {
		m, positions, err := env.Schema.SnapshotByName(ctx, env.DB, name)
		if err != nil {
			return err
		}
		ranges, err := pending(ctx, m, positions, env.Kafka.Connect)
		if err != nil {
			return fmt.Errorf("microbatch %s: %w", name, err)
		}
		goals[name] = ranges
	}
	for poll := time.Tick(200 * time.Millisecond); len(goals) > 0; <-poll {
		now, _, err := p.statuses(ctx, env)
		if err != nil {
			return err
		}
		for name, goal := range goals {
			_, positions, err := env.Schema.SnapshotByName(ctx, env.DB, name)
			if err != nil {
				return err
			}
			switch s, _ := first(now, func(s status) bool { return s.Microbatch == name }); {
			case reached(positions, goal), s.State == "paused":
				delete(goals, name)
			case s.State == "stopped":
				return errNoLeader
			case s.State == "halted", s.State == "retrying":
				return fmt.Errorf("microbatch %s is %s in the other instance, which keeps retrying: %s", name, s.State, s.LastError)
			case s.State == "scheduled":
				return fmt.Errorf("the other instance will load microbatch %s only at its time; to load it now, first run vkconf shutdown", name)
			}
		}
	}
	return nil
}

func reached(positions []schema.Position, goal []source.Range) bool {
	return !slices.ContainsFunc(goal, func(r source.Range) bool {
		at, _ := first(positions, func(p schema.Position) bool { return p.Topic == r.Topic && p.Partition == r.Number })
		return r.Start < r.End && at.Next < r.End
	})
}

func pending(ctx context.Context, m *schema.Microbatch, stored []schema.Position, connect pipeline.Connector) ([]source.Range, error) {
	p, err := pipeline.Parse(m)
	if err != nil {
		return nil, err
	}
	cluster, err := p.Input.Connect(connect)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	return p.Pending(ctx, cluster, stored)
}
