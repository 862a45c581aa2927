package rebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
)

// The microbatch's own deletions stay, since Kafka may have dropped their tombstones.
const mergeDeletions = `
INSERT INTO %s AS kept (microbatch, key, source_name, source_partition, source_offset, held, version, deleted_at)
SELECT microbatch, key, source_name, source_partition, source_offset, held, version, deleted_at FROM %s ORDER BY id
ON CONFLICT (microbatch, key) DO UPDATE SET (source_name, source_partition, source_offset, version, deleted_at) =
    (excluded.source_name, excluded.source_partition, excluded.source_offset, coalesce(excluded.version, kept.version), excluded.deleted_at)
WHERE NOT kept.held`

// handOver gives the microbatch the state that goes with the new table. It precedes the locks that hold up readers.
func (r *rebuild) handOver(ctx context.Context, tx pgx.Tx, c *comparison) (err error) {
	if r.stored.OldSchema, err = r.createSchema(ctx, tx, "vkconf_old_"); err != nil {
		return err
	}
	statements, err := r.exchangeRejects(ctx, tx)
	if err != nil {
		return err
	}
	if c.holds() {
		// The microbatches that come after may still need these rows.
		columns := quoted("", namesOf(c.columns[0]))
		statements = append(statements, fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %[2]s FROM %s AS stored WHERE %s ON CONFLICT DO NOTHING; SET CONSTRAINTS ALL IMMEDIATE",
			r.inShadow(r.tables[0].Name), columns, sqlName(r.tables[0]), c.isHeld()))
	}
	statements = append(statements, fmt.Sprintf(mergeDeletions, r.inConfig("stream_deletions"), r.inShadow(deletionsTable)),
		fmt.Sprintf("SELECT %s(%d)", r.inConfig("_adopt_rebuild"), r.config.ID))
	_, err = tx.Exec(ctx, strings.Join(statements, ";\n"))
	return err
}

const selectSharedColumns = `
SELECT string_agg(quote_ident(attname), ', ') FROM pg_catalog.pg_attribute a JOIN pg_catalog.pg_attribute b USING (attname)
WHERE (a.attrelid, b.attrelid) = ($1::text::regclass, $2::text::regclass) AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = ''
  AND (a.atttypid = b.atttypid OR a.attname IN (SELECT %s()))`

// exchangeRejects returns the statements that put the rebuild's rejects in place of the microbatch's. Those of
// the offsets that were read again are kept with the old table, since a replay of them would load a record twice.
// So are those from before a move, whose offsets are negative.
func (r *rebuild) exchangeRejects(ctx context.Context, tx pgx.Tx) ([]string, error) {
	if err := r.Schema.MakeRejectsTable(ctx, tx, r.config); err != nil {
		return nil, err
	}
	table, err := r.findRejects(ctx, tx)
	if table == nil {
		return nil, cmp.Or(err, fmt.Errorf("rejects table %s does not exist, and this role cannot create it", r.config.Stored.Rejects))
	}
	var columns string
	if err := tx.QueryRow(ctx, fmt.Sprintf(selectSharedColumns, r.inConfig("_rejects_columns")), table.Name, r.inShadow(rejectsTable)).Scan(&columns); err != nil {
		return nil, err
	}
	kept := pg.Name(r.stored.OldSchema, rejectsTable)
	return []string{
		fmt.Sprintf(`CREATE TABLE %s AS WITH moved AS (
			DELETE FROM %s WHERE %s AND EXISTS (
			    SELECT FROM %s AS reread WHERE (reread.microbatch, source_name, source_partition) = (%d, kafka_topic, kafka_partition) AND (kafka_offset >= start_offset OR kafka_offset < 0))
			RETURNING *) TABLE moved`, kept, table.Name, table.Own, r.inConfig("stream_rebuild_offsets"), r.config.ID),
		fmt.Sprintf("SELECT %s(%s)", r.inConfig("_make_private"), pg.Literal(kept)),
		fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s", table.Name, columns, r.rejectsToKeep()),
	}, nil
}

// rejectsToKeep leaves out the rows that --partition-retention has dropped, which must not come back as rejects.
func (r *rebuild) rejectsToKeep() string {
	return r.inShadow(rejectsTable) + " WHERE error_code <> " + pg.Literal(string(fault.PartitionExpired))
}

// The old table's foreign keys would hold up deletions from the tables that they refer to.
const selectLeftovers = `
SELECT format('%I.%I', nspname, relname), quote_ident(conname), nspname = $1::text
FROM pg_catalog.pg_constraint JOIN pg_catalog.pg_class c ON c.oid = conrelid JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE contype = 'f' AND conparentid = 0
  AND (nspname = $1::text AND obj_description(n.oid, 'pg_namespace') = $3 OR NOT convalidated AND format('%I.%I %I', nspname, relname, conname) = ANY ($2::text[]))
ORDER BY 3 DESC, 1, 2`

type leftover struct {
	Table, Constraint string
	IsOld             bool
}

// finish does what need not hold up readers.
func (r *rebuild) finish(ctx context.Context) error {
	if r.stored.State == done && r.owns {
		return nil
	} else if r.stored.State == done || r.DryRun {
		return fmt.Errorf("the table that its last rebuild replaced is still kept, in schema %s; drop that first, with --drop-old", r.stored.OldSchema)
	}
	if err := r.takeOver(ctx); err != nil {
		return err
	}
	rows, _ := r.DB.Query(ctx, selectLeftovers, r.stored.OldSchema, r.stored.Unvalidated, r.schemaComment())
	leftovers, err := pgx.CollectRows(rows, pgx.RowToStructByPos[leftover])
	if err != nil {
		return err
	}
	for _, k := range leftovers {
		sql := fmt.Sprintf("ALTER TABLE %s VALIDATE CONSTRAINT %s", k.Table, k.Constraint)
		if k.IsOld {
			sql = fmt.Sprintf("LOCK TABLE %s; %s; ALTER TABLE %[1]s DROP CONSTRAINT %[3]s", k.Table, waitBriefly, k.Constraint)
		} else {
			r.progress.say("Validating foreign key %s.", k.Constraint)
		}
		if err := r.exec(ctx, sql); pg.Code(err) == pgerrcode.ForeignKeyViolation {
			r.lateChanges = errors.Join(r.lateChanges, fmt.Errorf("the tables are swapped, but some rows of %s refer to none in the new one; fix them, and run: %s", k.Table, sql))
		} else if err != nil {
			return err
		}
	}
	if err := r.transact(ctx, func(tx pgx.Tx) error { return r.dropSchema(ctx, tx, r.stored.ShadowSchema) }); err != nil {
		return err
	}
	return r.setState(ctx, done)
}
