package sink

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
)

// ErrShapeChanged means that the table is no longer the one that rows were
// encoded for. Binary COPY would not notice: it reads any four bytes as a real.
var ErrShapeChanged = errors.New("the table has been altered")

// shape is all that a plan assumes about a table, as text to compare.
type shape struct {
	// structure cannot change while the table is locked.
	structure string
	// names are the defaults and types as statements spell them. A rename changes them under any lock.
	names string
	marks string
}

const describeStructure = `
SELECT concat_ws(' ', c.oid, c.relnamespace::regnamespace, c.relhasrules, row_security_active(c.oid), scale(1::money::numeric), (
    SELECT array_agg(indexrelid ORDER BY indexrelid) FROM pg_catalog.pg_index WHERE indrelid = c.oid AND indisunique), (
    SELECT array_agg((attrelid, attname, atttypid, atttypmod, attgenerated, attidentity) ORDER BY attrelid, attnum)
    FROM pg_catalog.pg_attribute WHERE attrelid = ANY ($2::oid[]) AND attnum > 0 AND NOT attisdropped))
FROM pg_catalog.pg_class c WHERE c.oid = $1::text::regclass`

const describeNames = `
SELECT coalesce(array_agg((format_type(atttypid, -1), format_type(t.typbasetype, -1), ` + columnDefault + `) ORDER BY attnum)::text, ''), coalesce((
    SELECT array_agg((objsubid, mark) ORDER BY objsubid)::text FROM pg_catalog.pg_description, substring(description FROM $2::text) AS mark
    WHERE objoid = $1 AND classoid = 'pg_catalog.pg_class'::regclass AND mark IS NOT NULL), '')` + fromColumns

func (t *Table) queueStructure(batch *pgx.Batch, s *shape) {
	batch.Queue(describeStructure, t.givenName(), t.relations).QueryRow(func(row pgx.Row) error { return row.Scan(&s.structure) })
}

func (t *Table) queueNames(batch *pgx.Batch, s *shape) {
	batch.Queue(describeNames, t.oid, anyMark).QueryRow(func(row pgx.Row) error { return row.Scan(&s.names, &s.marks) })
}

// lockAndCheck locks the table for a transaction and checks that its shape has not changed.
func (t *Table) lockAndCheck(ctx context.Context, tx pgx.Tx) error {
	if err := t.lock(ctx, tx); err != nil {
		return err
	}
	var now shape
	err := readUnder(ctx, tx, portableOutput, func(batch *pgx.Batch) {
		t.queueStructure(batch, &now)
		t.queueNames(batch, &now)
	})
	if err == nil && now != t.shape {
		return t.changed()
	}
	return err
}

// checkNames fails if the statements of this transaction may have named the wrong object.
func (t *Table) checkNames(ctx context.Context, tx pgx.Tx) error {
	var now shape
	err := readUnder(ctx, tx, portableOutput, func(batch *pgx.Batch) { t.queueNames(batch, &now) })
	if err == nil && now.names != t.shape.names {
		return t.changed()
	}
	return err
}

// checkSnapshot fails if the table was altered after the snapshot of a REPEATABLE
// READ transaction. Its queries then see the old columns, but COPY fills the new.
func (t *Table) checkSnapshot(ctx context.Context, tx pgx.Tx) error {
	actual, err := tx.Conn().PgConn().Prepare(ctx, "", "TABLE "+t.sqlName(), nil)
	if err != nil {
		return err
	}
	if len(actual.Fields) != len(t.Columns) {
		return t.changed()
	}
	for i, field := range actual.Fields {
		if c := &t.Columns[i]; field.Name != c.Name || field.DataTypeOID != c.typ.OID {
			return t.changed()
		}
	}
	return nil
}

func (t *Table) changed() error {
	return fmt.Errorf("%s: %w", t.name, ErrShapeChanged)
}

// lock takes an INSERT's lock by parsing one, since LOCK TABLE needs a privilege on the
// whole table. It does not lock the partitions: altering their columns takes the parent's lock.
func (t *Table) lock(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Conn().PgConn().Prepare(ctx, "", "INSERT INTO "+t.givenName()+" DEFAULT VALUES", nil)
	switch {
	case pg.Code(err) == pgerrcode.ObjectNotInPrerequisiteState:
		return t.plainView()
	case err != nil:
		return fmt.Errorf("table %s: %w", t.name, err)
	}
	return nil
}
