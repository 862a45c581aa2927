package sink

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// traits say what a table may refuse, and what could see the order of its changes.
type traits struct {
	// SeesOrder is true if a trigger, a rule, a policy or a foreign key could tell a chunk's net effect from its changes.
	SeesOrder bool
	// SeesDeletionOrder is true if one deletion may cascade to a row that would have blocked another.
	SeesDeletionOrder bool
	// ChangesRows is true if a BEFORE trigger may change any value, so that nothing can be predicted.
	ChangesRows bool
	// WatchesColumns is true of a trigger on UPDATE OF some columns.
	WatchesColumns bool
	// OtherConflicts is true if two rows can conflict in a way that constraints does not list.
	OtherConflicts bool
	// OtherChecks is true if a row may be refused for more than that: by a partition, or for a value that cannot be stored apart.
	OtherChecks bool
	// IsReferenced is true if a foreign key may refuse a deletion.
	IsReferenced bool
	// IndexedSQL names every column whose value goes into an index.
	IndexedSQL string
	// HasTriggers is true of any that session_replication_role turns off, such as those of foreign keys.
	HasTriggers bool

	columns     map[string]columnTraits
	constraints []constraint
	version     string
	read        time.Time
}

type columnTraits struct {
	// Collation is "", or a COLLATE clause.
	Collation     string
	Deterministic bool
	NotNull       bool
}

func (t *traits) of(c *Column) columnTraits { return t.columns[c.Name] }

// indexOn returns the unique index on just a key's columns, preferring one in which NULLs match.
func (t *traits) indexOn(key []string) (found *constraint) {
	for i := range t.constraints {
		k := &t.constraints[i]
		if k.Kind == uniqueIndex && k.Predicate == "true" && !k.MayScan && len(k.Names) == len(key) && k.includes(key) && (found == nil || k.NullsCount) {
			found = k
		}
	}
	return found
}

// Foreign keys are found through their triggers, since pg_constraint has no index on what they refer to.
// A hypertable's chunks are not in its family: they only repeat what it has.
const describeTraits = `
WITH RECURSIVE family (member) AS (
    SELECT $1::oid UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN family ON inhparent = member WHERE NOT $3::boolean),
members AS (SELECT array_agg(member) AS oids, array_agg(member) FILTER (WHERE member <> $1) AS children FROM family),
referencing (oid, child, cascades, parent, numbers) AS (
    SELECT NULL::oid, member, true, NULL::oid, NULL::int2[] FROM family
  UNION
    SELECT k.oid, conrelid, confdeltype NOT IN ('a', 'r'), confrelid, confkey
    FROM referencing, LATERAL (SELECT DISTINCT tgconstraint FROM pg_catalog.pg_trigger WHERE tgrelid = child) AS t,
         LATERAL (SELECT * FROM pg_catalog.pg_constraint WHERE oid = tgconstraint OFFSET 0) AS k
    WHERE cascades AND contype = 'f' AND confrelid = child),
triggers AS (
    SELECT tgtype, tgattr FROM members, pg_catalog.pg_trigger
    WHERE tgrelid = ANY (oids) AND NOT tgisinternal AND tgenabled <> 'D' AND tgtype & 28 <> 0 AND tgname <> 'ts_insert_blocker'),
indexes AS (
    SELECT i.*, indrelid <> $1 AND NOT EXISTS (SELECT FROM pg_catalog.pg_inherits WHERE inhrelid = indexrelid) AS own
    FROM members, pg_catalog.pg_index i WHERE indrelid = ANY (oids))
SELECT EXISTS (TABLE triggers) OR NOT has_table_privilege($1, 'SELECT')
       OR EXISTS (SELECT FROM referencing WHERE parent IS NOT NULL AND (child = ANY (oids) OR parent = ANY (oids) AND EXISTS (
              SELECT FROM pg_catalog.pg_attribute WHERE attrelid = parent AND attnum = ANY (numbers) AND attname <> ALL ($2::text[])))),
       EXISTS (SELECT FROM referencing WHERE parent IS NOT NULL GROUP BY child HAVING bool_or(cascades) AND NOT bool_and(cascades)),
       EXISTS (SELECT FROM triggers WHERE tgtype & 7 = 7),
       EXISTS (SELECT FROM triggers WHERE cardinality(tgattr::int2[]) > 0),
       EXISTS (SELECT FROM indexes WHERE indisexclusion OR indisunique AND (own OR indrelid = $1 AND EXISTS (
              SELECT FROM pg_catalog.pg_opclass WHERE oid = ANY (indclass) AND NOT opcdefault AND opcname NOT LIKE '%pattern_ops'))),
       EXISTS (SELECT FROM indexes WHERE own AND (indexprs IS NOT NULL OR indpred IS NOT NULL))
       OR EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE conrelid = ANY (children) AND contype IN ('c', 'f') AND conislocal)
       OR EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = ANY (oids) AND attlen < 0 AND attstorage = 'p' AND NOT attisdropped)
       OR EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = ANY (children) AND attnotnull AND attnum > 0 AND attname NOT IN (
              SELECT attname FROM pg_catalog.pg_attribute WHERE attrelid = $1 AND attnotnull)),
       EXISTS (SELECT FROM referencing WHERE parent IS NOT NULL),
       (SELECT coalesce(string_agg(DISTINCT pg_get_indexdef(indexrelid, place, false), ' '), '')
        FROM indexes, generate_series(1, indnatts) AS place WHERE indrelid = $1 OR own),
       EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = ANY (oids) AND tgenabled = 'O' AND tgname <> 'ts_insert_blocker')
FROM members`

const describeColumnTraits = `
SELECT attname, CASE WHEN attcollation IN (0, 100) THEN '' ELSE ' COLLATE ' || attcollation::regcollation::text END,
       (SELECT collisdeterministic FROM pg_catalog.pg_collation WHERE oid = attcollation) IS NOT FALSE, attnotnull
FROM pg_catalog.pg_attribute WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped`

// selectTraitsVersion changes with each of the table's own columns, triggers, constraints and indexes. It is "" if it has children.
const selectTraitsVersion = `
SELECT CASE WHEN relhassubclass OR relkind <> 'r' THEN '' ELSE concat(has_table_privilege(oid, 'SELECT'), ARRAY(
    SELECT (xmin, ctid) FROM pg_catalog.pg_attribute WHERE attrelid = c.oid UNION ALL
    SELECT (xmin, ctid) FROM pg_catalog.pg_trigger WHERE tgrelid = c.oid UNION ALL
    SELECT (xmin, ctid) FROM pg_catalog.pg_depend WHERE refclassid = 'pg_catalog.pg_class'::regclass AND refobjid = c.oid)) END
FROM pg_catalog.pg_class c WHERE oid = $1::oid`

// traitsLifetime bounds how long a change elsewhere goes unseen, as to a domain. Reading them is a third of a small batch's time.
const traitsLifetime = time.Minute

// readTraits must run under the table's lock.
func (w *Writer) readTraits(ctx context.Context) error {
	if w.traits != nil {
		return nil
	}
	var version string
	if err := w.tx.QueryRow(ctx, selectTraitsVersion, w.table.oid).Scan(&version); err != nil {
		return fatalError{err}
	}
	if last := w.lastTraits; last != nil && last.version == version && version != "" && w.hypertable == nil && time.Since(last.read) < traitsLifetime {
		w.traits = last
		return nil
	}
	var t traits
	batch := new(pgx.Batch)
	batch.Queue(describeTraits, w.table.oid, w.method.Key, w.hypertable != nil).Query(func(rows pgx.Rows) (err error) {
		t, err = pgx.CollectOneRow(rows, pgx.RowToStructByPos[traits])
		return err
	})
	batch.Queue(describeColumnTraits, w.table.oid).Query(func(rows pgx.Rows) error {
		var name string
		var c columnTraits
		t.columns = map[string]columnTraits{}
		_, err := pgx.ForEachRow(rows, []any{&name, &c.Collation, &c.Deterministic, &c.NotNull}, func() error {
			t.columns[name] = c
			return nil
		})
		return err
	})
	batch.Queue(describeConstraints, w.table.oid).Query(func(rows pgx.Rows) (err error) {
		t.constraints, err = pgx.CollectRows(rows, pgx.RowToStructByPos[constraint])
		return err
	})
	w.hypertable.queueCompression(batch, w.table)
	if err := w.tx.SendBatch(ctx, batch).Close(); err != nil {
		return fatalError{fmt.Errorf("reading its constraints: %w", err)}
	}
	for i := range t.constraints {
		k := &t.constraints[i]
		k.columns = w.mentioned(commaList(k.Values) + " " + k.Predicate)
	}
	t.version, t.read = version, time.Now()
	w.traits, w.lastTraits = &t, &t
	return nil
}
