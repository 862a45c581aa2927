package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/parser/record"
)

// Replica writes changes that another database has committed, to any number of tables in one
// transaction. As in logical replication, ordinary triggers do not fire and foreign keys are
// not checked. So a chunk's net effect needs no proof, and a change is never rejected: a refusal is an error.
type Replica struct {
	tx      pgx.Tx
	options WriterOptions
	writers map[*Layout]*Writer
	// first opened the session that all share.
	first *Writer
}

// RefusedError is a change that a replica's table does not take. Its text holds no data.
type RefusedError struct {
	Refusal *Refusal
}

func (e *RefusedError) Error() string { return e.Refusal.Redacted() }

const replicationRole = "session_replication_role"

// Replicate gives work a replica in tx, and leaves the session as it found it. After an error, tx must be rolled back.
func Replicate(ctx context.Context, tx pgx.Tx, options WriterOptions, work func(*Replica) error) error {
	r := &Replica{tx: tx, options: options, writers: map[*Layout]*Writer{}}
	if err := work(r); err != nil || r.first == nil {
		return err
	}
	if err := r.first.session.reset(ctx); err != nil {
		return err
	}
	if err := r.first.checkWritten(ctx); err != nil {
		return err
	}
	return r.first.session.close(ctx)
}

// Checks are what a table must agree with, if it is known to equal its source.
type Checks struct {
	// New refuses a new row whose key is stored, and Stored a deletion of one that is not.
	New, Stored bool
}

// Write applies all of a chunk. The layout's method is keyed; with no key, a row is known by all of its values.
// It fails with [ErrShapeChanged] if the layout is stale.
func (r *Replica) Write(ctx context.Context, l *Layout, c *Chunk, checks Checks) error {
	if i := slices.IndexFunc(c.Rows, func(row Row) bool { return row.Refusal != nil }); i >= 0 {
		return &RefusedError{c.Rows[i].Refusal}
	}
	w, err := r.writer(ctx, l)
	if err != nil {
		return err
	}
	w.checks = checks
	err = w.replicate(ctx, c, c.loadable(nil, 0, len(c.Rows)))
	if server := rowError(err); server != nil && !hasConfigState(server) {
		return &RefusedError{refusalOf(server)}
	}
	return w.redact(ctx, err)
}

// Empty deletes all of a table's rows, as a truncate at that time would.
func (r *Replica) Empty(ctx context.Context, l *Layout, micros int64) error {
	w, err := r.writer(ctx, l)
	if err != nil {
		return err
	}
	return w.emptyReplica(ctx, micros)
}

// Rehearse runs a layout's statements with no rows.
func (r *Replica) Rehearse(ctx context.Context, l *Layout) error {
	w, err := r.writer(ctx, l)
	if err != nil {
		return err
	}
	set, err := w.readChanges(ctx, l.NewChunk(), nil, new(outcome))
	switch {
	case err != nil:
		return err
	case len(set.key) == 0:
		return cmp.Or(set.insert(ctx, nil, nil), set.deleteCopies(ctx, nil))
	default:
		return set.rehearse(ctx, true)
	}
}

// Keep stores records in a rejects table.
func (r *Replica) Keep(ctx context.Context, rejects *Rejects, c *Chunk) error {
	if r.first != nil {
		return r.first.Keep(ctx, rejects, c.Rows, 1)
	}
	return rejects.keep(ctx, r.tx, c.Rows, 1)
}

// writer locks a table at its first use.
func (r *Replica) writer(ctx context.Context, l *Layout) (w *Writer, err error) {
	if w = r.writers[l]; w != nil {
		return w, nil
	}
	w = &Writer{Layout: l, tx: r.tx, options: r.options}
	if r.first == nil {
		if w.session, err = l.openSession(ctx, r.tx.Conn(), r.options.LocalSettings); err != nil {
			return nil, err
		}
		r.first = w
	}
	// The source sends the changes of an inheritance child as the child's own.
	w.session, w.only, r.writers[l] = r.first.session, l.table.hasChildren && !l.table.partitioned && l.hypertable == nil, w
	for _, step := range []func(context.Context) error{w.lockTable, w.readTraits, w.muteTriggers} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return w, nil
}

// muteTriggers needs a privilege, so it does nothing for a table that has none.
func (w *Writer) muteTriggers(ctx context.Context) error {
	if !w.traits.HasTriggers && !w.table.needsInsert || w.session.local[replicationRole] != "" {
		return nil
	}
	var role, before string
	var version int
	err := w.tx.QueryRow(ctx, "SELECT quote_ident(current_user), current_setting($1), current_setting('server_version_num')::int", replicationRole).
		Scan(&role, &before, &version)
	if err != nil || before == "replica" {
		return err
	}
	w.session.before[replicationRole], w.session.local[replicationRole] = before, "replica"
	if _, err = w.tx.Exec(ctx, "SET LOCAL "+replicationRole+" = replica"); pg.Code(err) != pgerrcode.InsufficientPrivilege {
		return err
	}
	grant := "GRANT SET ON PARAMETER " + replicationRole + " TO " + role
	if version < 150000 {
		grant = "ALTER ROLE " + role + " SET " + replicationRole + " = replica"
	}
	return fault.PermissionDenied.Wrap(fmt.Errorf("it has triggers, rules or foreign keys, which must not act on changes that the source has made already; "+
		"have a superuser run: %s", grant))
}

func (w *Writer) emptyReplica(ctx context.Context, micros int64) error {
	// TRUNCATE would show an empty table to a reader whose snapshot is older.
	if err := w.exec(ctx, "DELETE FROM "+w.storedRows()); err != nil {
		return err
	}
	return w.closeHistory(ctx, micros)
}

// replicate applies the rows in as few sets as it can.
func (w *Writer) replicate(ctx context.Context, c *Chunk, rows []int) error {
	for len(rows) > 0 {
		n := slices.IndexFunc(rows, func(row int) bool { return c.Rows[row].Op == record.Truncate || c.needsOldRow(row) })
		var err error
		switch {
		case n < 0:
			n = len(rows)
			fallthrough
		case n > 0:
			err = w.replicateSet(ctx, c, rows[:n])
		case c.Rows[rows[0]].Op == record.Truncate:
			n, err = 1, w.emptyReplica(ctx, c.timeOf(rows[0]))
		default:
			n, err = 2, w.replicateSet(ctx, c, rows[:2])
		}
		if err != nil {
			return err
		}
		rows = rows[n:]
	}
	return nil
}

// needsOldRow is true of the first half of an update that lacks a value, and may have changed the key.
func (c *Chunk) needsOldRow(row int) bool {
	if c.Rows[row].Op != record.Supersede || row+1 == len(c.Rows) {
		return false
	}
	for fields := c.fields(row + 1); len(fields) > 0; {
		var length int
		if length, _, fields = cutField(fields); length == unavailableField {
			return true
		}
	}
	return false
}

func (w *Writer) replicateSet(ctx context.Context, c *Chunk, rows []int) error {
	var result outcome
	set, err := w.readChanges(ctx, c, rows, &result)
	for _, refusal := range result.refused {
		return &RefusedError{refusal}
	}
	switch {
	case err != nil || len(set.changes) == 0:
		return err
	case len(set.key) == 0:
		return set.replicateKeyless(ctx)
	case set.changes[0].movesKey && c.needsOldRow(rows[0]):
		return set.moveRow(ctx)
	}
	histories := set.histories()
	if err := set.replicateKeyed(ctx, histories); err != nil {
		return err
	}
	return set.writeHistory(ctx, histories)
}

var errNoStoredRow = &RefusedError{&Refusal{
	Code: fault.UnavailableValue, Reason: "a change lacks a TOASTed value, and the table has no row with its key to take it from",
}}

// tried runs statements under a savepoint, and reports whether a unique or exclusion constraint undid them.
func (w *Writer) tried(ctx context.Context, statements func() error) (conflicted bool, err error) {
	err = pgx.BeginFunc(ctx, w.tx, func(pgx.Tx) error { return statements() })
	if _, fatal := errors.AsType[fatalError](err); !fatal && slices.Contains([]string{pgerrcode.UniqueViolation, pgerrcode.ExclusionViolation}, pg.Code(err)) {
		return true, nil
	}
	return false, err
}
