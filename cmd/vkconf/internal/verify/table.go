package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/mirror"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// table is a target, with its scratch table.
type table struct {
	name loadspec.Table
	relation
	// unchecked says why its rows cannot be compared, if so.
	unchecked error
	columns   []*column
	// key is empty for an append, and for a mirror's table that has none.
	key     []string
	scratch mirror.Scratch

	// mirrored is set for a mirror's table. The fields up to the next blank line are for any other.
	mirrored *schema.MirrorTable
	write    loadspec.Write
	// load is the microbatch's pipeline, into the scratch table.
	load   *pipeline.Pipeline
	fields loader.Presences
	// position has the scratch table's columns for a row's topic, partition and offset, or "" for each that it lacks.
	position [3]string
	// element is its column for kafka_element, or "".
	element string
	// timestamp is its column for the time of a row's last message, or "".
	timestamp   string
	whereVaries bool
	// otherWriter names a job that has written the table too. It is empty if kafka_topic tells their rows apart, as ownTopics then says.
	otherWriter string
	ownTopics   bool

	comparison
	repaired Repairs
}

// column is one of the target's.
type column struct {
	catalogColumn
	// The scratch table has NULL where a default that varies would apply, and in place of an expression that varies.
	defaultVaries, expressionVaries bool
	ignored                         bool
	// isLeftOut is true of one that the scratch table lacks.
	isLeftOut bool
	// filled counts the rows of the scratch table in which it is not NULL, once that is needed.
	filled int64
}

func (t *table) sql() string { return pg.Name(t.name.Schema, t.name.Name) }

// rows is the target in a query. A mirror gets the changes of an inheritance child as the child's own.
func (t *table) rows() string {
	if t.mirrored != nil && t.HasChildren {
		return "ONLY " + t.sql()
	}
	return t.sql()
}

func (t *table) scratchSQL() string { return t.scratch.Table.String() }

func (t *table) appends() bool { return t.write.Mode == loadspec.Append }

func (t *table) dedupes() bool { return len(t.write.DedupeBy) > 0 }

// column finds a name as a load does, or returns nil.
func (t *table) column(name string) *column {
	i := slices.IndexFunc(t.columns, func(c *column) bool { return c.Name == name })
	if i < 0 {
		i = slices.IndexFunc(t.columns, func(c *column) bool { return strings.EqualFold(c.Name, name) })
	}
	if i < 0 {
		return nil
	}
	return t.columns[i]
}

func (a *audit) compared() []*table {
	return slices.DeleteFunc(slices.Clone(a.tables), func(t *table) bool { return t.unchecked != nil })
}

func (a *audit) openTables(ctx context.Context) error {
	if err := a.chooseTables(); err != nil {
		return err
	}
	var obstacle error
	err := a.transact(ctx, "", func(tx pgx.Tx) (err error) {
		obstacle, err = a.findObstacle(ctx, tx)
		return err
	})
	for i, t := range a.tables {
		t.unchecked, t.scratch.Table = obstacle, loadspec.Table{Schema: "pg_temp", Name: fmt.Sprint("vkconf_scratch_", i)}
		if err == nil { // one transaction for each, since a mirror may have more tables than the server has locks
			err = a.transact(ctx, "", func(tx pgx.Tx) error { return a.openTable(ctx, tx, t) })
		}
	}
	if err != nil {
		return err
	}
	return a.ignoreColumns()
}

func (a *audit) chooseTables() error {
	if a.mirror == nil {
		write, _, err := a.pipeline.Write()
		if err != nil {
			return err
		}
		a.tables = []*table{{name: a.pipeline.Spec.Table, write: write}}
	} else {
		for _, t := range a.mirror.Tables {
			if a.pipeline.Input.Matches(a.pipeline.Columns["topic_prefix"] + "." + t.Name()) { // or else it has been excluded since
				a.tables = append(a.tables, &table{name: t.Target, mirrored: &t, write: a.pipeline.Spec.Write})
			}
		}
	}
	var names []string
	for _, t := range a.tables {
		names = append(names, t.name.String())
	}
	for _, name := range a.Tables {
		if !slices.ContainsFunc(a.tables, func(t *table) bool { return t.isNamed(name) }) {
			return fmt.Errorf("--table: %w", params.Unknown("table", name, names))
		}
	}
	a.tables = slices.DeleteFunc(a.tables, func(t *table) bool { return len(a.Tables) > 0 && !slices.ContainsFunc(a.Tables, t.isNamed) })
	if a.IgnoreRows != "" && len(a.tables) > 1 {
		return errors.New("--ignore-rows is a condition on one table; name that with --table")
	}
	return nil
}

func (t *table) isNamed(name string) bool { return name == t.name.Name || name == t.name.String() }

// findObstacle says why nothing can be replayed, if so.
func (a *audit) findObstacle(ctx context.Context, tx pgx.Tx) (obstacle, err error) {
	var readOnly, mayCreate bool
	err = tx.QueryRow(ctx, "SELECT current_setting('transaction_read_only')::boolean, has_database_privilege(current_database(), 'TEMPORARY')").Scan(&readOnly, &mayCreate)
	switch {
	case err != nil:
		return nil, err
	case a.pipeline.Spec.Write.Transform != "":
		return errors.New("a transform writes them"), nil
	case readOnly:
		return errors.New("that takes temporary tables, and the session is read-only, as on a standby"), nil
	case !mayCreate:
		return errors.New("that takes the TEMPORARY privilege on the database"), nil
	}
	foreign, err := a.Schema.ForeignSQL(ctx, tx, a.pipeline.Microbatch)
	return foreign.Check(a.TrustSQL), err
}

func (a *audit) openTable(ctx context.Context, tx pgx.Tx, t *table) (err error) {
	if t.relation, err = describe(ctx, tx, t.name); err != nil {
		return err
	}
	for _, c := range t.Columns {
		t.columns, t.scratch.Columns = append(t.columns, &column{catalogColumn: c}), append(t.scratch.Columns, c.Name)
	}
	if t.unchecked == nil {
		t.unchecked = t.obstacle()
	}
	if t.unchecked != nil {
		return nil //nolint:nilerr // the counts can still be checked
	}
	if err = a.createScratch(ctx, tx, t); err == nil && t.unchecked == nil && t.mirrored == nil {
		err = a.inConfig(ctx, tx, func(tx pgx.Tx) error { return a.findOtherWriter(ctx, tx, t) })
	}
	if err != nil {
		return fmt.Errorf("table %s: %w", t.name, err)
	}
	return nil
}

// ignoreColumns takes each name as a column of any table, or as table.column.
func (a *audit) ignoreColumns() error {
	for _, name := range a.IgnoreColumns {
		var known []string
		found := false
		for _, t := range a.tables {
			for _, c := range t.columns {
				table, isQualified := strings.CutSuffix(name, "."+c.Name)
				if known = append(known, c.Name); name != c.Name && (!isQualified || !t.isNamed(table)) {
					continue
				}
				if c.ignored, found = true, true; slices.Contains(t.key, c.Name) {
					return fmt.Errorf("--ignore-columns: rows of table %s are matched by %s", t.name, c.Name)
				}
			}
		}
		if !found {
			return fmt.Errorf("--ignore-columns: %w", params.Unknown("column", name, known))
		}
	}
	return nil
}

// History outlives a microbatch. A job whose topics are not known, or include one of this one's, cannot be told apart.
const selectOtherWriters = `
WITH loads AS (
    SELECT microbatch_id AS id, microbatch, source_name FROM stream_microbatch_history WHERE (target_schema, target_table) = ($3, $4) AND rows_loaded > 0
    UNION
    SELECT m.id, m.microbatch, source_name FROM stream_offsets o JOIN stream_microbatches m ON m.id = o.microbatch JOIN stream_targets t ON t.id = m.target
    WHERE (target_schema, target_table) = ($3, $4)),
writers (job, apart) AS (
    SELECT 'microbatch ' || microbatch, source_name <> ALL ($5::text[]) AND NOT EXISTS (
        SELECT FROM stream_microbatches m WHERE m.id = loads.id AND (transform <> '' OR write_mode <> 'append'))
    FROM loads WHERE id <> $1
    UNION ALL
    SELECT job, false FROM _other_writers($1, ARRAY[$2::oid]) AS job WHERE job NOT IN (SELECT 'microbatch ' || microbatch FROM loads))
SELECT coalesce(min(job), ''), bool_and(apart) IS TRUE FROM writers`

func (a *audit) findOtherWriter(ctx context.Context, tx pgx.Tx, t *table) error {
	var apart bool
	err := tx.QueryRow(ctx, selectOtherWriters, a.pipeline.ID, t.OID, t.name.Schema, t.name.Name, a.topics()).Scan(&t.otherWriter, &apart)
	if t.ownTopics = apart && t.appends() && t.column(t.position[0]) != nil; t.ownTopics {
		t.otherWriter = ""
	}
	return err
}

func (a *audit) topics() (names []string) {
	for _, p := range a.partitions {
		names = append(names, p.Topic)
	}
	return slices.Compact(names)
}
