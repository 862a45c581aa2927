package preview

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/sink"
)

// trial is one load that is rolled back.
type trial struct {
	Options
	pipeline *pipeline.Pipeline
	runs     []*record.Run
	merge    loader.Merge
	caughtUp bool

	added  []sink.NewColumn
	result *loader.Result
	// printed waits for the rollback, so that a slow reader holds no lock.
	printed bytes.Buffer
	caveat  string
}

// The lock timeout is below the default deadlock_timeout, so that a deadlock aborts the test and never a batch.
const setTimeouts = "SET LOCAL lock_timeout = '500ms'; SET LOCAL statement_timeout = '10s'; SET LOCAL idle_in_transaction_session_timeout = '30s'"

var (
	ownRejects = loadspec.Table{Schema: "pg_temp", Name: "vkconf_test_rejects"}
	ownCopy    = loadspec.Table{Schema: "pg_temp", Name: "vkconf_test_copy"}
)

func (t *trial) run(ctx context.Context) error {
	tx, err := t.DB.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	if err != nil {
		return err
	}
	defer pg.Rollback(ctx, tx)
	if _, err := tx.Exec(ctx, setTimeouts); err != nil {
		return err
	}
	if err := t.pipeline.AddColumns(ctx, tx, t.added...); err != nil {
		return err
	}
	if t.result, err = t.load(ctx, tx, t.pipeline.Into(t.pipeline.Spec.Table, ownRejects), t.runs); err != nil {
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

func (t *trial) load(ctx context.Context, tx pgx.Tx, p *pipeline.Pipeline, runs []*record.Run) (*loader.Result, error) {
	// The rejects table is temporary, and nothing commits.
	plan, err := p.CompileInteractive(ctx, tx, loader.Options{Registries: t.Registries, AllowUnlogged: true, KeepTypes: true})
	if err != nil {
		return nil, err
	}
	if err := plan.Rehearse(ctx, tx); err != nil {
		return nil, err
	}
	if plan.Keyed {
		plan.Merge, runs = t.merge, inMergedOrder(runs)
	}
	return pipeline.LoadRuns(ctx, tx, plan, runs)
}

// inMergedOrder sorts runs of one message as the scheduler would take them. They come sorted by topic, partition and offset.
func inMergedOrder(runs []*record.Run) []*record.Run {
	latest := make(map[*record.Run]int64, len(runs))
	for i, run := range runs {
		if latest[run] = run.Messages[0].Timestamp; i > 0 && runs[i-1].Topic == run.Topic && runs[i-1].Partition == run.Partition {
			latest[run] = max(latest[run], latest[runs[i-1]])
		}
	}
	return slices.SortedStableFunc(slices.Values(runs), func(a, b *record.Run) int { return cmp.Compare(latest[a], latest[b]) })
}

// print prints a query's rows as a table, or each as the member of that name in a line of JSON.
func (t *trial) print(ctx context.Context, tx pgx.Tx, member, query string, args ...any) (count int, err error) {
	args = append([]any{pgx.QueryExecModeExec}, args...)
	if !t.JSON {
		rows, _ := tx.Query(ctx, query, args...)
		return output.Style{}.Print(&t.printed, rows)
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
