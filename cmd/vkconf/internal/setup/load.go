// Package setup holds what ingest and mirror share: each makes pipelines, and then sees them loaded.
package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkaconn"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// Env is where a tool works.
type Env struct {
	DB     *pgxpool.Pool
	Schema schema.Schema
	Kafka  *kafkaconn.Connector
	// Out takes data. Note and Warn take everything else.
	Out        io.Writer
	Note, Warn func(message string)
}

// Transact gives work an editor, in a transaction that no other set-up overlaps. Two that took their locks in different orders could deadlock.
func (env *Env) Transact(ctx context.Context, work func(pgx.Tx, pipeline.Editor) error) error {
	return pg.Transact(ctx, env.DB, pgx.ReadCommitted, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock(hashtextextended('vkconf ingest', 0))"); err != nil {
			return err
		}
		return work(tx, pipeline.Editor{Schema: env.Schema, Connect: env.Kafka.Connect, Warn: env.Warn})
	})
}

// Pipelines are those that a tool was asked to load.
type Pipelines struct {
	// Microbatches names them all, and Created the new ones among them.
	Microbatches, Created []string
	// Skipped is set if something that was asked for could be given no pipeline.
	Skipped error
}

// Differ refuses to go on with an object whose settings are not those of the flags. It returns nil if there are no differences.
func Differ(object string, differences []pipeline.Difference, tool string) error {
	if len(differences) == 0 {
		return nil
	}
	var stored []string
	for _, d := range differences {
		stored = append(stored, fmt.Sprintf("--%s is %s", d.Flag, cmp.Or(d.Stored, "not set")))
	}
	return fmt.Errorf("%s exists with other settings: %s. This command changes nothing that exists: leave the flags out, or first change them with vkconf %s --update",
		object, strings.Join(stored, "; "), tool)
}

func first[T any](among []T, matches func(T) bool) (found T) {
	if i := slices.IndexFunc(among, matches); i >= 0 {
		return among[i]
	}
	return found
}

// status is a row of stream_status.
type status struct {
	Microbatch, State, LastError string
	Loaded, Rejected, Skipped    int64
}

func (p *Pipelines) statuses(ctx context.Context, env *Env) (found []status, scaleOut bool, err error) {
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
func (p *Pipelines) anotherLeads(ctx context.Context, env *Env) (bool, error) {
	now, scaleOut, err := p.statuses(ctx, env)
	return !scaleOut && slices.ContainsFunc(now, func(s status) bool { return s.State != "stopped" && s.State != "paused" }), err
}

// Load has the pipelines loaded, by launch or by the instance that
// leads already, and prints what became of their records.
func (p *Pipelines) Load(ctx context.Context, env *Env, stopOnEOF bool, launch func() error) error {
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
		old := first(before, func(old status) bool {
			return old.Microbatch == s.Microbatch && !slices.Contains(p.Created, s.Microbatch)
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

func (p *Pipelines) load(ctx context.Context, env *Env, stopOnEOF bool, launch func() error) error {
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
func (p *Pipelines) await(ctx context.Context, env *Env) error {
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
			switch s := first(now, func(s status) bool { return s.Microbatch == name }); {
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
		at := first(positions, func(p schema.Position) bool { return p.Topic == r.Topic && p.Partition == r.Number })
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
