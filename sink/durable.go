package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
)

const (
	selectUnsafe = `SELECT oid::regclass::text, relkind = 'f', relpersistence = 't' FROM pg_catalog.pg_class `

	// A foreign inheritance child, such as an archive, matters only once it is written.
	unsafeInFamily = `
WITH RECURSIVE family (member) AS (
    SELECT to_regclass($2)::oid UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN family ON inhparent = member)
` + selectUnsafe + `WHERE oid IN (TABLE family)
AND (relkind = 'f' AND (relispartition OR oid = to_regclass($2))
     OR NOT $1 AND (relkind = 'r' AND relpersistence = 'u' OR relpersistence = 't' AND oid = to_regclass($2)))
LIMIT 1`

	isWriteLock = "mode IN ('RowExclusiveLock', 'AccessExclusiveLock')"

	// A transaction's locks show what it wrote, through whatever trigger or
	// partition, at a cost that does not grow with the tables that it left alone.
	unsafeWritten = selectUnsafe + `WHERE oid = ANY (ARRAY(
    SELECT relation FROM pg_catalog.pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation' AND ` + isWriteLock + `))
AND oid::text <> ALL ($2::text[]) AND (relkind = 'f' OR NOT $1 AND relkind = 'r' AND relpersistence = 'u')
LIMIT 1`
)

// CheckDurable refuses a table whose rows, or those of a partition or an
// inheritance child, would not commit and survive together with the offsets.
func CheckDurable(ctx context.Context, tx pgx.Tx, name loadspec.Table, allowUnlogged bool) error {
	return refuseUnsafe(tx.QueryRow(ctx, unsafeInFamily, allowUnlogged, pg.Name(name.Schema, name.Name)))
}

// checkChildren also finds a partition that has become unlogged and gets no new
// rows. That is slow with thousands of partitions, so it may use only 1% of the time.
func (w *Writer) checkChildren(ctx context.Context) error {
	start := time.Now()
	if !w.table.hasChildren || start.Before(w.childrenDue) {
		return nil
	}
	if err := CheckDurable(ctx, w.tx, w.table.name, w.options.AllowUnlogged); err != nil {
		return err
	}
	w.childrenDue = start.Add(100 * time.Since(start))
	return nil
}

// checkWritten is [CheckDurable] for every table that the writer has written.
func (w *Writer) checkWritten(ctx context.Context) error {
	if w.session == nil {
		return nil // it has written only a plain table
	}
	// The writer may have locked the target before it opened the session.
	callers := slices.DeleteFunc(w.session.callersOf("written"), func(oid string) bool { return oid == fmt.Sprint(w.table.oid) })
	return refuseUnsafe(w.tx.QueryRow(ctx, unsafeWritten, w.options.AllowUnlogged, callers))
}

func refuseUnsafe(found pgx.Row) error {
	var name string
	var foreign, temporary bool
	switch err := found.Scan(&name, &foreign, &temporary); {
	case errors.Is(err, pgx.ErrNoRows):
		return nil
	case err != nil:
		return err
	case foreign:
		return fault.UnsafeTable.Errorf("%s is a foreign table, which does not commit together with the offsets, so a crash could load its rows twice; "+
			"load a local table, or run vkconf against the database that holds the rows", name)
	case temporary:
		return fault.UnsafeTable.Errorf("table %s is temporary, so its rows would be lost while the offsets stay; use a permanent table", name)
	default:
		return fault.UnsafeTable.Errorf("table %s is UNLOGGED, so a crash would empty it while the offsets stay; run ALTER TABLE %[1]s SET LOGGED, "+
			"use a temporary table for a transform's scratch rows, or let a microbatch accept the loss with --on-data-loss continue", name)
	}
}
