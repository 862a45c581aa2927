package preview

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/sql"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/sink"
)

// trial is one load that is rolled back.
type trial struct {
	*admin.Admin
	Options
	microbatch *schema.Microbatch
	spec       *loadspec.Spec
	pipeline   *pipeline.Pipeline
	runs       []*record.Run
	caughtUp   bool

	added  []sink.NewColumn
	result *loader.Result
	// printed waits for the rollback, so that a slow reader holds no lock.
	printed bytes.Buffer
	caveat  string
}

// It waits for a lock for less than the usual deadlock_timeout, so that a batch is never the one to give way.
const briefly = "SET LOCAL lock_timeout = '500ms'; SET LOCAL statement_timeout = '10s'; SET LOCAL idle_in_transaction_session_timeout = '30s'"

var (
	ownRejects = loadspec.Table{Schema: "pg_temp", Name: "vkconf_test_rejects"}
	ownCopy    = loadspec.Table{Schema: "pg_temp", Name: "vkconf_test_copy"}
)

func (t *trial) run(ctx context.Context) error {
	t.spec.Rejects, t.spec.AbortOnError, t.spec.RejectMax = ownRejects, false, 0
	for {
		err := t.runOnce(ctx)
		more, evolves := errors.AsType[*loader.NewColumnsError](err)
		if !evolves {
			return err
		}
		t.added = append(t.added, more.Columns...)
	}
}

func (t *trial) runOnce(ctx context.Context) error {
	tx, err := t.DB.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	if err != nil {
		return err
	}
	defer pg.Rollback(ctx, tx)
	if _, err := tx.Exec(ctx, briefly); err != nil {
		return err
	}
	for _, column := range t.added {
		if err := sink.AddColumn(ctx, tx, t.spec.Table, column); err != nil {
			return err
		}
	}
	if t.result, err = t.load(ctx, tx, t.spec, t.runs); err != nil {
		return err
	}
	if err := t.printRows(ctx, tx); err != nil {
		return err
	}
	_, err = t.print(ctx, tx, "reject", `
		SELECT kafka_topic AS topic, kafka_partition AS partition, kafka_offset AS offset, rejected_reason AS reason,
		       CASE WHEN $1 OR length(rejected_data) <= 80 THEN rejected_data ELSE left(rejected_data, 77) || '...' END AS record
		FROM `+ownRejects.String()+` ORDER BY row_number`, t.JSON)
	return err
}

func (t *trial) load(ctx context.Context, tx pgx.Tx, spec *loadspec.Spec, input fetched) (*loader.Result, error) {
	p := *t.pipeline
	p.Spec = spec
	plan, err := p.Compile(ctx, tx, loader.Options{
		BatchDuration: time.Minute, Registries: t.Registries, ShowValues: true,
		AllowUnlogged: true, // its rejects table is temporary, and nothing commits
	})
	if err != nil {
		return nil, err
	}
	if err := plan.Rehearse(ctx, tx); err != nil {
		return nil, err
	}
	stream := plan.Start(ctx, &input)
	defer stream.Close()
	return stream.Drain(ctx, tx, nil)
}

// print prints a query's rows as a table, or each as the member of that name in a line of JSON.
func (t *trial) print(ctx context.Context, tx pgx.Tx, member, query string, args ...any) (count int, err error) {
	args = append([]any{pgx.QueryExecModeExec}, args...)
	if !t.JSON {
		rows, _ := tx.Query(ctx, query, args...)
		return sql.PrintRows(&t.printed, rows)
	}
	var object string
	// A json column may hold line breaks.
	rows, _ := tx.Query(ctx, `SELECT translate(to_json(shown.*)::text, E'\r\n', '  ') FROM (`+query+`) AS shown`, args...)
	tag, err := pgx.ForEachRow(rows, []any{&object}, func() error {
		_, err := fmt.Fprintf(&t.printed, "{%q:%s}\n", member, object)
		return err
	})
	return int(tag.RowsAffected()), err
}
