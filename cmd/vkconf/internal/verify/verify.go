// Package verify compares a microbatch's tables with what its messages give, and repairs them.
//
// It replays the messages, through the microbatch's own pipeline, into a temporary scratch table of
// each target's shape. That takes short transactions, until the replay has nearly caught up with the
// stored offsets. One snapshot then gives the last offsets to replay and the target's rows, and the
// server compares the two tables. A difference is a mismatch unless something that the replay cannot
// repeat may explain it; explain.go has those rules.
package verify

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vkconf/vkconf/mirror"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// Options say which microbatch to verify, and how to reach what it reads.
type Options struct {
	DB         *pgxpool.Pool
	Schema     schema.Schema
	Microbatch string
	Connect    pipeline.Connector
	// Registries are the process's client settings for each schema registry.
	Registries []map[string]string
	// TrustSQL holds the digests of other roles' SQL that the caller agrees to run.
	TrustSQL []string

	// Tables, unless empty, are those of a mirror to compare.
	Tables []string
	// IgnoreColumns are not compared. Rows that meet the SQL condition IgnoreRows, in either form, may differ.
	IgnoreColumns []string
	IgnoreRows    string
	// Limit is how many rows a finding names.
	Limit int

	// Repair, unless nil, is shown a report with rows that can be repaired, and says whether to repair them.
	Repair func(*Report) (bool, error)
	// DeleteExtra lets a repair delete rows that no message accounts for.
	DeleteExtra bool
}

// attempts is how often a run starts, if the microbatch changes or retention overtakes it.
const attempts = 3

// Run reports what differs, after any repair. A mismatch is in the report, and is no error.
func Run(ctx context.Context, options Options) (*Report, error) {
	for attempt := 1; ; attempt++ {
		a := &audit{Options: options, byKey: map[source.Partition]*partition{}}
		report, err := a.run(ctx)
		_, overtaken := errors.AsType[*source.LostError](err)
		switch {
		case err == nil || a.pipeline == nil:
			return report, err
		case !overtaken && !errors.Is(err, errChanged) || attempt == attempts || a.repairing:
			return nil, fmt.Errorf("microbatch %s: %w", a.pipeline.Name, err)
		}
	}
}

var errChanged = errors.New("it was edited or reset, or its table was altered, while it was being verified; try again")

// audit is one run, on one connection.
type audit struct {
	Options
	conn    *pgx.Conn
	backend int32
	// whole is nil unless all of the run is one transaction.
	whole pgx.Tx

	pipeline *pipeline.Pipeline
	cluster  *source.Cluster
	// version changes whenever the replay so far would no longer stand for the load.
	version    string
	partitions []*partition
	byKey      map[source.Partition]*partition
	tables     []*table
	// mirror and replay are nil unless the microbatch is a mirror.
	mirror *schema.Mirror
	replay *mirror.Replay

	repairing bool
}

func (a *audit) run(ctx context.Context) (*Report, error) {
	pooled, err := a.DB.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	a.conn = pooled.Hijack()
	defer a.close(ctx)
	if err := a.open(ctx); err != nil {
		return nil, err
	}
	report, err := a.check(ctx)
	if err != nil || a.Repair == nil || report.repairable() == 0 {
		return report, err
	}
	if a.repairing, err = a.Repair(report); !a.repairing {
		return report, err
	}
	for _, t := range a.tables {
		if err := a.repair(ctx, t); err != nil {
			return nil, fmt.Errorf("table %s is not repaired: %w", t.name, err)
		}
	}
	return a.check(ctx)
}

func (a *audit) open(ctx context.Context) error {
	var m *schema.Microbatch
	err := a.Schema.Transact(ctx, a.conn, func(tx pgx.Tx) (err error) {
		var id int64
		if err = tx.QueryRow(ctx, "SELECT _microbatch_named($1), pg_backend_pid()", a.Microbatch).Scan(&id, &a.backend); err == nil {
			m, err = schema.ReadMicrobatch(ctx, tx, id)
		}
		return err
	})
	if err != nil {
		return err
	}
	if a.pipeline, err = pipeline.Parse(m); err != nil {
		return fmt.Errorf("microbatch %s: %w", m.Name, err)
	}
	if a.cluster, err = a.pipeline.Input.Connect(a.Connect); err != nil {
		return err
	}
	if err := a.prepareSession(ctx); err != nil {
		return err
	}
	if err := a.transact(ctx, "", func(tx pgx.Tx) error { return a.readState(ctx, tx) }); err != nil {
		return err
	}
	if len(a.partitions) == 0 {
		return errors.New("it has read no topic, so there is nothing to verify")
	}
	return a.openTables(ctx)
}

// check compares every table in one snapshot.
func (a *audit) check(ctx context.Context) (*Report, error) {
	if err := a.catchUp(ctx); err != nil {
		return nil, err
	}
	// A truncate, a rebuild's swap and some kinds of ALTER TABLE would show through the snapshot.
	var locks strings.Builder
	for _, t := range a.compared() {
		locks.WriteString("LOCK TABLE " + t.sql() + " IN ACCESS SHARE MODE;")
	}
	err := a.inStep(ctx, locks.String(), a.compared(), func(tx pgx.Tx) error {
		for _, t := range a.compared() {
			if err := a.compare(ctx, tx, t); err != nil {
				return fmt.Errorf("table %s: %w", t.name, err)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return a.report(), nil
}

// inStep takes some locks, and then runs work in a snapshot in which the scratch tables are at the same offsets as the targets.
func (a *audit) inStep(ctx context.Context, locks string, tables []*table, work func(pgx.Tx) error) error {
	return a.transact(ctx, locks, func(tx pgx.Tx) error {
		if err := a.readState(ctx, tx); err != nil {
			return err
		}
		for _, t := range tables {
			if err := t.checkUnaltered(ctx, tx); err != nil {
				return err
			}
		}
		err := a.round(ctx, func(batch func(pgx.Tx) error) error { return pgx.BeginFunc(ctx, tx, batch) })
		if err != nil {
			return err
		}
		return work(tx)
	})
}
