package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
)

// replicationSettings let the server publish. By default its launcher waits up to 5 s between workers.
var replicationSettings = []string{"wal_level=logical", "wal_retrieve_retry_interval=5ms"}

// publisher is a database in which a workload has run, on the table replicated. Its slot,
// which has the workload's name, holds the changes as a backlog. Each run consumes a copy of that slot.
type publisher struct {
	*bench
	workload workload
	source   *pgx.Conn
	// lastChange is a position in the log inside the last transaction.
	lastChange string
}

// way is PostgreSQL's own logical replication, with every setting of the subscription at its default.
func (p *publisher) way(name string, constraints []string) *way {
	return &way{name: name, table: p.workload.table(constraints...), records: p.changes, ready: func(ctx context.Context, table string) (runner, error) {
		return func(ctx context.Context) (usage, error) { return p.replicate(ctx, table) }, p.publish(ctx)
	}}
}

// applyStaged runs the staged events, ten to a transaction. Its arguments are the key, the event's key and the columns.
const applyStaged = `DO $$
DECLARE e record; r replicated;
BEGIN
	FOR e IN SELECT number, document->>'op' AS op, coalesce(document->'after', document->'before') AS image FROM staged ORDER BY 1 LOOP
		IF e.number %% 10 = 1 THEN COMMIT; END IF;
		r = json_populate_record(NULL::replicated, e.image);
		CASE e.op
		WHEN 'c' THEN INSERT INTO replicated SELECT r.*;
		WHEN 'u' THEN UPDATE replicated SET (%[3]s) = (SELECT r.*) WHERE (%[1]s) = (%[2]s);
		WHEN 'd' THEN DELETE FROM replicated WHERE (%[1]s) = (%[2]s);
		END CASE;
	END LOOP;
	PERFORM set_config('bench.last_change', pg_current_wal_insert_lsn()::text, false);
END $$`

func (p *publisher) publish(ctx context.Context) (err error) {
	if p.source != nil {
		return nil
	}
	w := p.workload
	if err := p.exec(ctx, "CREATE DATABASE "+w.name); err != nil {
		return err
	}
	if p.source, err = pgx.Connect(ctx, p.server.URL(w.name)+"&synchronous_commit=off"); err != nil {
		return err
	}
	p.cleanUps = append(p.cleanUps, func() error {
		return errors.Join(p.source.Close(ctx), p.exec(ctx, "DROP DATABASE "+w.name)) // and its slot
	})
	if err := p.stage(ctx); err != nil {
		return err
	}
	var columns string
	err = p.source.QueryRow(ctx, "SELECT string_agg(attname, ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 'replicated'::regclass AND attnum > 0").Scan(&columns)
	if err != nil {
		return err
	}
	err = execOn(ctx, p.source, "ALTER TABLE replicated ADD PRIMARY KEY ("+w.key+")", "ANALYZE replicated", "CREATE PUBLICATION bench FOR TABLE replicated",
		fmt.Sprintf("SELECT pg_create_logical_replication_slot('%s', 'pgoutput')", w.name),
		fmt.Sprintf(applyStaged, w.key, "r."+strings.ReplaceAll(w.key, ", ", ", r."), columns))
	if err != nil {
		return err
	}
	return p.source.QueryRow(ctx, "SHOW bench.last_change").Scan(&p.lastChange)
}

// stage gives the source its first rows, and the events to run.
func (p *publisher) stage(ctx context.Context) error {
	err := storeRows(ctx, p.source, p.workload, "replicated", func(yield func(string) bool) {
		for c := range p.workload.history {
			if c.op != 'r' || !yield(c.row) {
				return
			}
		}
	})
	if err != nil {
		return err
	}
	return stageJSON(ctx, p.source, func(yield func(string) bool) {
		for c := range p.workload.changes {
			if !yield(string(c.event())) {
				return
			}
		}
	})
}

// replicate times a subscription from when it is enabled until it has applied the last transaction.
func (p *publisher) replicate(ctx context.Context, table string) (u usage, err error) {
	if err := execOn(ctx, p.source, fmt.Sprintf("SELECT pg_copy_logical_replication_slot('%s', 'bench')", p.workload.name)); err != nil {
		return u, err
	}
	// A subscription finds its table by the publisher's name for it.
	err = p.exec(ctx, "ALTER TABLE "+table+" RENAME TO replicated", "CREATE SUBSCRIPTION bench CONNECTION "+pg.Literal(p.server.URL(p.workload.name))+
		" PUBLICATION bench WITH (create_slot = false, copy_data = false, enabled = false)")
	if err != nil {
		return u, err
	}
	defer func() {
		err = errors.Join(err, p.exec(ctx, "DROP SUBSCRIPTION bench", "ALTER TABLE replicated RENAME TO "+table))
	}()
	began := time.Now()
	if err := p.exec(ctx, "ALTER SUBSCRIPTION bench ENABLE"); err != nil {
		return u, err
	}
	err = until(ctx, 10*time.Millisecond, p.holds(ctx, fmt.Sprintf("SELECT EXISTS (SELECT FROM pg_replication_origin_status WHERE remote_lsn > '%s')", p.lastChange)))
	return usage{Wall: time.Since(began)}, err
}
