package rebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/source"
)

// Risk is a reason to refuse that the caller can overrule.
type Risk string

// The risks.
const (
	MissingMessages Risk = "missing-messages" // Kafka no longer has some that were loaded
	LostRows        Risk = "lost-rows"        // the new table lacks some of the old one's rows, or changes to them
	RestoredRows    Risk = "restored-rows"    // it has some that were deleted or kept out
	PublishedShadow Risk = "published-shadow" // a publication of all tables takes in the shadow table
)

// Risks lists them all.
var Risks = []Risk{MissingMessages, LostRows, RestoredRows, PublishedShadow}

func (r *rebuild) allows(risk Risk) bool { return slices.Contains(r.Allow, risk) }

// refusal gathers the reasons not to go on, so that the user learns of them all at once.
type refusal struct {
	allowed []Risk
	reasons []string
}

func (r *rebuild) newRefusal() *refusal { return &refusal{allowed: r.Allow} }

func (f *refusal) add(format string, args ...any) {
	if reason := fmt.Sprintf(format, args...); !slices.Contains(f.reasons, reason) {
		f.reasons = append(f.reasons, reason)
	}
}

func (f *refusal) unless(risk Risk, format string, args ...any) {
	if !slices.Contains(f.allowed, risk) {
		f.add("%s; to accept that, add --allow %s", fmt.Sprintf(format, args...), risk)
	}
}

// list returns the reasons as an error, or nil if there are none.
func (f *refusal) list() error {
	const shown = 20
	lines := f.reasons
	switch more := len(lines) - shown; {
	case len(lines) == 0:
		return nil
	case more > 0:
		lines = append(lines[:shown:shown], fmt.Sprintf("and %d more", more))
	}
	return errors.New("\n  - " + strings.Join(lines, "\n  - "))
}

func (f *refusal) err() error {
	if len(f.reasons) == 0 {
		return nil
	}
	return fault.RebuildRefused.Wrap(fmt.Errorf("not rebuilt:%w", f.list()))
}

// parse begins an attempt with today's pipeline.
func (r *rebuild) parse(ctx context.Context) (err error) {
	if r.pipeline, err = pipeline.Parse(r.config); err != nil {
		return err
	}
	f := r.newRefusal()
	if r.pipeline.IsMirror() {
		f.add("a mirror's tables cannot be swapped one by one; have the connector take a new snapshot, under --on-new-snapshot replace")
	} else if r.write, _, err = r.pipeline.Write(); err != nil {
		return err
	} else if r.write.Transform != "" {
		f.add("its transform names the tables that it writes, so it cannot fill a shadow table; load new tables with a second microbatch")
	}
	if err := f.err(); err != nil {
		return err
	}
	r.tables, r.emptyTails = []loadspec.Table{r.config.Stored.Table}, map[source.Partition]int64{}
	r.compiled, r.complete, r.withForeignKeys = false, false, false
	if r.write.History {
		r.tables = append(r.tables, sink.HistoryOf(r.tables[0]))
	}
	foreign, err := r.Schema.ForeignSQL(ctx, r.DB, r.config)
	if err != nil {
		return err
	}
	return foreign.Check(r.TrustSQL)
}

func (r *rebuild) isKeyed() bool { return r.write.Mode != loadspec.Append }

// dropsOldRows is true if the table is meant to hold less than was loaded.
func (r *rebuild) dropsOldRows() bool { return r.write.Partitions.Retention != "" }

// listTables names the tables as SQL, in another schema if one is given.
func (r *rebuild) listTables(schemaName string) string {
	var names []string
	for _, table := range r.tables {
		names = append(names, pg.Name(cmp.Or(schemaName, table.Schema), table.Name))
	}
	return strings.Join(names, ", ")
}

// check refuses what is known to go wrong before anything is loaded.
func (r *rebuild) check(ctx context.Context) error {
	if r.stored != nil && r.restart == nil {
		switch exists, _, err := r.findSchema(ctx, r.DB, r.stored.ShadowSchema); {
		case err != nil:
			return err
		case !exists:
			r.restart = &restartError{why: "its shadow table has been dropped"}
		case r.stored.SettingsHash != r.settingsHash:
			r.restart = &restartError{why: "the microbatch has been edited, or its offsets moved"}
		}
	}
	f, fromStart := r.newRefusal(), r.stored == nil || r.restart != nil
	var readable bool
	err := r.transact(ctx, func(tx pgx.Tx) (err error) {
		if readable, err = r.checkTables(ctx, tx, f); err != nil {
			return err
		}
		return r.checkWriters(ctx, tx, f)
	})
	if err == nil {
		err = r.checkTopics(ctx, f, fromStart)
	}
	if err == nil && readable && fromStart {
		err = r.checkRows(ctx, f)
	}
	return cmp.Or(err, f.err())
}

// rejectsSummary is what the microbatch's rejects table holds of its own.
type rejectsSummary struct {
	open int64
	// These are true if a unique index, or a policy, has rejected any.
	unique, policy bool
}

// If the table lacks error_code, the name falls through to the NULL in absent.
const summarizeRejects = `
SELECT count(*), bool_or(code = $1) IS TRUE, bool_or(code = $2) IS TRUE
FROM (VALUES (NULL)) AS absent (error_code), LATERAL (SELECT error_code::text FROM %s WHERE %s) AS r (code)`

func (r *rebuild) readRejects(ctx context.Context, tx pgx.Tx) (s rejectsSummary, _ error) {
	table, err := r.findRejects(ctx, tx)
	if table == nil {
		return s, err
	}
	err = tx.QueryRow(ctx, fmt.Sprintf(summarizeRejects, table.Name, table.Own), string(fault.UniqueViolation), string(fault.RowSecurity)).
		Scan(&s.open, &s.unique, &s.policy)
	return s, err
}

// findRejects returns nil if the microbatch's rejects table does not exist.
func (r *rebuild) findRejects(ctx context.Context, tx pgx.Tx) (table *schema.RejectsTable, err error) {
	err = r.Schema.Transact(ctx, schema.Nested(tx), func(tx pgx.Tx) error {
		table, err = schema.FindRejectsTable(ctx, tx, r.config.ID)
		return err
	})
	return table, err
}
