package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/export"
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

func (db *database) checkTables(ctx context.Context, c *config) (found []Finding) {
	for _, m := range c.microbatches {
		found = append(found, affecting([]*user{m.user}, db.checkMicrobatch(ctx, m)...)...)
	}
	for _, e := range c.exports {
		found = append(found, affecting([]*user{&e.user}, db.checkExport(ctx, e)...)...)
	}
	return found
}

// withRollback runs work in a transaction that is rolled back, and waits only briefly for locks.
func (db *database) withRollback(ctx context.Context, work func(context.Context, pgx.Tx) error) error {
	return db.withTimeout(ctx, func(ctx context.Context) error {
		tx, err := db.pool.Begin(ctx)
		if err != nil {
			return err
		}
		defer pg.Rollback(ctx, tx)
		if _, err := tx.Exec(ctx, "SET LOCAL lock_timeout = '500ms'"); err != nil {
			return err
		}
		return work(ctx, tx)
	})
}

func (db *database) checkMicrobatch(ctx context.Context, m *microbatch) (found []Finding) {
	subject, needs := m.user.Subject, []string{"INSERT"}
	p, err := pipeline.Parse(m.Microbatch)
	if err == nil && p.IsMirror() {
		return append(db.checkRejects(ctx, subject, m.Microbatch), db.checkMirror(ctx, m, p)...)
	}
	if err == nil {
		needs = privilegesFor(p)
	} else if m.input != nil { // otherwise it is reported with the clusters
		found = append(found, failed(subject, err.Error()).advise(fixSpec))
	}
	target, usable := db.checkTarget(ctx, subject, m.Stored.Table, needs)
	rejects := db.checkRejects(ctx, subject, m.Microbatch)
	found = append(found, target...)
	for _, f := range rejects {
		if !slices.ContainsFunc(target, func(earlier Finding) bool { return f.SQL != "" && earlier.SQL == f.SQL }) { // one GRANT on a schema may fix both
			found = append(found, f)
		}
	}
	switch {
	case err != nil:
		return found
	case !usable || db.ReadOnly:
		return append(found, skipped(subject, "its spec is not tried until the table can be written"))
	}
	if len(rejects) > 0 { // already reported, and must not hide other faults
		p = p.Into(p.Spec.Table, loadspec.Table{})
	}
	return append(found, db.rehearse(ctx, m, p, fmt.Sprintf("its spec fits table %s, which the role may write", p.Spec.Table)))
}

const fixSpec = "change it with vkconf load-spec --update or vkconf microbatch --update"

func privilegesFor(p *pipeline.Pipeline) []string {
	write, deletes, _ := p.Write() // Parse has checked it
	if write.Transform != "" {
		return nil // only its rehearsal can tell
	}
	needs := []string{"INSERT"}
	if write.Mode != loadspec.Append {
		needs = append(needs, "SELECT")
	}
	if write.Mode == loadspec.Upsert {
		needs = append(needs, "UPDATE")
	}
	if deletes {
		needs = append(needs, "DELETE")
	}
	return needs
}

// rehearse runs the spec's statements with no rows.
func (db *database) rehearse(ctx context.Context, m *microbatch, p *pipeline.Pipeline, ifPassed string) Finding {
	var foreign schema.ForeignSQL
	err := db.withRollback(ctx, func(ctx context.Context, tx pgx.Tx) (err error) {
		if foreign, err = db.Schema.ForeignSQL(ctx, tx, m.Microbatch); err != nil || !foreign.TrustedBy(db.TrustSQL) {
			return err
		}
		return p.Rehearse(ctx, tx)
	})
	switch subject := m.user.Subject; {
	case err == nil && !foreign.TrustedBy(db.TrustSQL):
		return warned(subject, "its spec was not tried, since "+foreign.String()).
			withCommand("use the scheduler's role or, if you trust that SQL, run", db.tool("doctor", "--trust-sql", strings.Join(slices.Concat(db.TrustSQL, []string{foreign.Digest()}), ",")))
	case err == nil:
		return passed(subject, ifPassed)
	case pg.Code(err) == pgerrcode.LockNotAvailable && p.IsMirror():
		return warned(subject, "it was not tried, since another session holds a lock: "+err.Error())
	case pg.Code(err) == pgerrcode.LockNotAvailable:
		return warned(subject, fmt.Sprintf("another session has locked table %s, so the spec was not tried", p.Spec.Table)).
			withSQL("end the lock; to find its holder, run", "SELECT pid, mode, granted FROM pg_locks WHERE relation = %s::regclass;", pg.Literal(sqlName(p.Spec.Table)))
	case pg.Code(err) == pgerrcode.InsufficientPrivilege && !db.CanCreateTemp:
		return skipped(subject, "its spec is not tried until the role may create temporary tables")
	case pg.Code(err) == pgerrcode.InsufficientPrivilege:
		return failed(subject, err.Error()).advise("grant that to role " + db.Role)
	case fault.Of(pg.Classify(err)) == fault.Transient:
		return failed(subject, err.Error())
	default:
		return failed(subject, err.Error()).advise("alter the table or, if the spec is wrong, " + fixSpec)
	}
}

func (db *database) checkExport(ctx context.Context, e *outbox) (found []Finding) {
	table := loadspec.Table{Schema: e.Schema, Name: e.Table}
	if err := db.withRollback(ctx, func(ctx context.Context, tx pgx.Tx) error { return export.Check(ctx, tx, e.Schema, e.Table) }); err != nil {
		found = append(found, failed(e.Subject, err.Error()))
	}
	if r, err := db.privilegesOn(ctx, table, "SELECT", "DELETE"); err == nil {
		found = append(found, r.grants(e.Subject)...)
	} else if !errors.Is(err, pgx.ErrNoRows) {
		found = append(found, failed(e.Subject, err.Error()))
	}
	if found == nil {
		found = append(found, passed(e.Subject, fmt.Sprintf("table %s is an outbox, which the role may drain", table)))
	}
	return found
}
