package rebuild

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/internal/pg"
)

// checkTables looks for what a new table could not be given, and reports whether it found nothing. The swap does so again.
func (r *rebuild) checkTables(ctx context.Context, tx pgx.Tx, f *refusal) (bool, error) {
	obstacles, err := r.readTexts(ctx, tx, selectObstacles)
	if err != nil {
		return false, err
	}
	for _, obstacle := range obstacles {
		f.add("%s", obstacle)
	}
	return len(obstacles) == 0, r.chooseTriggers(ctx, tx, f)
}

// A function that is not volatile cannot write, and the built-in ones do not. The bits of tgtype
// are 1 FOR EACH ROW, 2 BEFORE, 4 INSERT, 8 DELETE and 16 UPDATE.
const selectTriggers = `
SELECT tgname::text, bool_and(provolatile <> 'v' OR p.oid < 16384),
       bool_or((tgtype & 3 = 3 OR tgconstraint <> 0) AND tgtype & %d <> 0)
FROM triggers JOIN pg_proc p ON p.oid = tgfoid WHERE tgparentid = 0 AND tgenabled IN ('O', 'A') GROUP BY 1 ORDER BY 1`

type trigger struct {
	Name string
	// IsHarmless is true if it can have no side effect, and DecidesRows if it can change or refuse a row.
	IsHarmless, DecidesRows bool
}

// chooseTriggers decides which fire on the shadow table. Only the user knows of one that may both shape rows and have side effects.
func (r *rebuild) chooseTriggers(ctx context.Context, tx pgx.Tx, f *refusal) error {
	events := 4
	if r.isKeyed() {
		events = 4 | 8 | 16
	}
	triggers, err := readCatalog(ctx, r, tx, fmt.Sprintf(selectTriggers, events), pgx.RowToStructByPos[trigger])
	if err != nil {
		return err
	}
	var names, fired []string
	for _, t := range triggers {
		switch names = append(names, t.Name); {
		case slices.Contains(r.SkipTriggers, t.Name):
		case t.IsHarmless, slices.Contains(r.FireTriggers, t.Name):
			fired = append(fired, t.Name)
		case t.DecidesRows:
			f.add("trigger %s may change or refuse rows, and may have side effects that must not be repeated; "+
				"name it in --fire-triggers to run it for each row again, or in --skip-triggers", t.Name)
		}
	}
	for _, name := range slices.Concat(r.FireTriggers, r.SkipTriggers) {
		if !slices.Contains(names, name) {
			f.add("%v", params.Unknown("trigger", name, names))
		}
	}
	r.fired = fired
	return nil
}

// Another role may own a table of this name, and a column of another type could run its code.
const selectCopyOffsets = `
SELECT DISTINCT c.oid::regclass::text FROM tables t JOIN pg_class c ON (c.relnamespace, c.relname, c.relkind) = (t.relnamespace, 'vkconf_copy_offsets', 'r')
JOIN pg_attribute ON (attrelid, attname, atttypid) = (c.oid, 'target', 'regclass'::regtype)
WHERE has_table_privilege(c.oid, 'SELECT') AND NOT row_security_active(c.oid)`

// These catalogs exist only with their extensions, which keep a table's rows elsewhere.
var extensionTables = []struct{ what, catalog, name string }{
	{"a hypertable of TimescaleDB", "timescaledb_information.hypertables", "format('%I.%I', hypertable_schema, hypertable_name)::regclass"},
	{"a table of Citus", "pg_catalog.pg_dist_partition", "logicalrelid"},
}

// checkWriters looks for signs that the microbatch is not alone in writing its table, or in reading its changes.
func (r *rebuild) checkWriters(ctx context.Context, tx pgx.Tx, f *refusal) error {
	table := r.tables[0]
	oids, err := readCatalog(ctx, r, tx, "SELECT oid FROM tables", pgx.RowTo[uint32])
	if err != nil {
		return err
	}
	var writers, publications []string
	var updates int64
	err = tx.QueryRow(ctx, "SELECT ARRAY(SELECT "+r.inConfig("_other_writers")+`($1, $2::oid[])),
		ARRAY(SELECT pubname::text FROM pg_catalog.pg_publication WHERE puballtables),
		(SELECT sum(pg_stat_get_tuples_updated(member))::bigint FROM unnest($2::oid[]) AS member)`, r.config.ID, oids).Scan(&writers, &publications, &updates)
	if err != nil {
		return err
	}
	for _, writer := range writers {
		f.add("%s writes table %s too, and its rows would be lost", writer, table)
	}
	for _, name := range publications {
		f.unless(PublishedShadow, "publication %s is for all tables, so it would publish the shadow table, which stops any subscriber that lacks it", name)
	}
	if updates > 0 && !r.isKeyed() {
		f.unless(LostRows, "the server counts %d updates of table %s, which the microbatch only appends to, and they would be undone", updates, table)
	}

	copyOffsets, err := r.readTexts(ctx, tx, selectCopyOffsets)
	for _, offsets := range copyOffsets {
		if found, err := anyRow(ctx, tx, offsets, "target::oid", oids); err != nil {
			return err
		} else if found {
			f.add("a COPY from Kafka loads table %s too, and its rows would be lost; if that has ended, run: DELETE FROM %s WHERE target = %s::regclass",
				table, offsets, pg.Literal(sqlName(table)))
		}
	}
	for _, e := range extensionTables {
		var found bool
		if err == nil {
			err = tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace "+
				"WHERE (nspname, relname) = (split_part($1, '.', 1), split_part($1, '.', 2)))", e.catalog).Scan(&found)
		}
		if found {
			found, err = anyRow(ctx, tx, e.catalog, e.name+"::oid", oids)
		}
		if found {
			f.add("%s is %s, which cannot be swapped", table, e.what)
		}
	}
	return err
}

func anyRow(ctx context.Context, tx pgx.Tx, table, oid string, oids []uint32) (found bool, err error) {
	err = tx.QueryRow(ctx, fmt.Sprintf("SELECT EXISTS (SELECT FROM %s WHERE %s = ANY ($1::oid[]))", table, oid), oids).Scan(&found)
	return found, err
}
