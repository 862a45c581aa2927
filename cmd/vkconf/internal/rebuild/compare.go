package rebuild

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/sink"
)

// comparison finds what the new table would lack of the old one. It is planned while the
// two are at equal offsets, and runs in a snapshot of that moment, wherever they are by then.
type comparison struct {
	rebuild *rebuild
	columns [][]column // of each table
	// key and version are those of a keyed load.
	key        []column
	version    string
	references []reference
}

// reference is another table's foreign key.
type reference struct {
	Name, Table         string
	Columns, Referenced []string
}

const selectReferences = `
SELECT conname::text, conrelid::regclass::text,
       ARRAY(SELECT attname::text FROM unnest(conkey) WITH ORDINALITY AS k (n, place) JOIN pg_attribute ON (attrelid, attnum) = (conrelid, n) ORDER BY place),
       ARRAY(SELECT attname::text FROM unnest(confkey) WITH ORDINALITY AS k (n, place) JOIN pg_attribute ON (attrelid, attnum) = (confrelid, n) ORDER BY place)
FROM foreign_keys JOIN tables t ON t.oid = confrelid WHERE NOT outgoing AND conparentid = 0 AND in_target ORDER BY 2, 1`

func (r *rebuild) planComparison(ctx context.Context) (*comparison, error) {
	c := &comparison{rebuild: r}
	return c, r.transact(ctx, func(tx pgx.Tx) (err error) {
		if c.columns, err = r.readColumns(ctx, tx); err != nil {
			return err
		}
		if c.references, err = readCatalog(ctx, r, tx, selectReferences, pgx.RowToStructByPos[reference]); err != nil || !r.isKeyed() {
			return err
		}
		table, err := sink.Describe(ctx, tx, inSchema(r.tables[0], r.stored.ShadowSchema))
		if err != nil {
			return err
		}
		if version, err := table.Find(r.write.Version); err == nil {
			c.version = pg.Name(version.Name)
		}
		key, err := table.KeyOf(r.write.Key)
		c.key = slices.DeleteFunc(slices.Clone(c.columns[0]), func(one column) bool { return !slices.Contains(key, one.Name) })
		return err
	})
}

// run takes the schemas that hold the two tables now, where "" is the target's.
func (c *comparison) run(ctx context.Context, tx pgx.Tx, f *refusal, oldSchema, newSchema string) error {
	r := c.rebuild
	if _, err := tx.Exec(ctx, "SET LOCAL row_security = off"); err != nil {
		return err
	}
	recovered, err := r.compareRejects(ctx, tx, f)
	if err != nil {
		return err
	}
	for i, table := range r.tables {
		old, rebuilt := pg.Name(cmp.Or(oldSchema, table.Schema), table.Name), pg.Name(cmp.Or(newSchema, table.Schema), table.Name)
		if i == 0 && c.holds() {
			old = fmt.Sprintf("(SELECT * FROM %s AS stored WHERE NOT %s)", old, c.isHeld())
		}
		was, err := takeCensus(ctx, tx, old, c.columns[i])
		if err != nil {
			return err
		}
		is, err := takeCensus(ctx, tx, rebuilt, c.columns[i])
		if err != nil {
			return err
		}
		lost := max(0, was.rows-is.rows)
		if i == 0 {
			lost, err = c.compareRows(ctx, tx, f, was, is, recovered)
		} else {
			err = c.compareHistory(ctx, tx, f, was, is, recovered)
		}
		if err != nil {
			return err
		}
		if err := r.compareColumns(ctx, tx, f, table, was, is, lost); err != nil {
			return err
		}
	}
	return nil
}

// compareRejects returns how many records now load that the microbatch rejected or skipped. So many new rows are no surprise.
func (r *rebuild) compareRejects(ctx context.Context, tx pgx.Tx, f *refusal) (recovered int64, err error) {
	live, shadow := r.totals()
	wereRejected := live.Rejected
	if r.dropsOldRows() { // both totals may count rows that have expired
		rejects, err := r.readRejects(ctx, tx)
		if err == nil {
			err = tx.QueryRow(ctx, "SELECT count(*) FROM "+r.rejectsToKeep()).Scan(&shadow.Rejected)
		}
		if wereRejected = rejects.open; err != nil {
			return 0, err
		}
	}
	if shadow.Rejected > live.Rejected {
		f.unless(LostRows, "%d records are rejected, where the microbatch rejected %d; they are in %s.%s", shadow.Rejected, live.Rejected, r.stored.ShadowSchema, rejectsTable)
	}
	return max(0, wereRejected-shadow.Rejected) + max(0, live.Skipped-shadow.Skipped), nil
}

// compareHistory goes by keys, since a new column may give a key more versions.
func (c *comparison) compareHistory(ctx context.Context, tx pgx.Tx, f *refusal, was, is *census, recovered int64) error {
	table := c.rebuild.tables[1]
	if is.rows < was.rows {
		f.unless(LostRows, "history table %s would have %d rows, and has %d", table, is.rows, was.rows)
	}
	var gained int64
	err := tx.QueryRow(ctx, fmt.Sprintf("SELECT count(*) FROM (SELECT %[1]s FROM %[2]s EXCEPT SELECT %[1]s FROM %[3]s) AS gained",
		quoted("", namesOf(c.key)), is.relation, was.relation)).Scan(&gained)
	if gained > recovered {
		f.unless(RestoredRows, "the messages give %d keys that history table %s lacks, as if their rows had been deleted by hand", gained, table)
	}
	return err
}

// compareRows returns how many of the target's rows are known to be lost.
func (c *comparison) compareRows(ctx context.Context, tx pgx.Tx, f *refusal, was, is *census, recovered int64) (lost int64, err error) {
	r, table := c.rebuild, c.rebuild.tables[0]
	old, rebuilt, had, has := was.relation, is.relation, was.rows, is.rows
	if c.key == nil {
		if lost = max(0, had-has); lost > 0 {
			f.unless(LostRows, "table %s would have %d rows, and has %d", table, has, had)
		}
		if r.dropsOldRows() && has-had > recovered { // the totals cannot tell, since they count the dropped rows too
			f.unless(RestoredRows, "table %s would have %d rows, and has %d, as if some had been deleted by hand", table, has, had)
		}
		err = r.checkCount(ctx, tx, f, had, has > had)
	} else {
		lost, err = c.compareKeys(ctx, tx, f, old, rebuilt, recovered)
	}
	for _, ref := range c.references {
		var orphaned int64
		if err == nil {
			err = tx.QueryRow(ctx, fmt.Sprintf("SELECT count(*) FROM %s AS o WHERE NOT EXISTS (SELECT FROM %s AS n WHERE %s = %s) AND EXISTS (SELECT FROM ONLY %s AS c WHERE %s = %[4]s)",
				old, rebuilt, row("n", ref.Referenced), row("o", ref.Referenced), ref.Table, row("c", ref.Columns))).Scan(&orphaned)
		}
		if orphaned > 0 {
			f.add("foreign key %s of table %s refers to %d rows that the new table lacks", ref.Name, ref.Table, orphaned)
		}
	}
	return lost, err
}

func (c *comparison) compareKeys(ctx context.Context, tx pgx.Tx, f *refusal, old, rebuilt string, recovered int64) (lost int64, _ error) {
	table, key := c.rebuild.tables[0], namesOf(c.key)
	var gained, older int64
	// Unlike a join, grouping matches the NULLs that a key may have.
	err := tx.QueryRow(ctx, fmt.Sprintf(`
		SELECT count(*) FILTER (WHERE sides = 1), count(*) FILTER (WHERE sides = 2)
		FROM (SELECT sum(vkconf_side) FROM (SELECT %[1]s, 1 AS vkconf_side FROM %[2]s AS o UNION ALL SELECT %[1]s, 2 FROM %[3]s) AS keys GROUP BY %[1]s) AS found (sides)`,
		quoted("", key), old, rebuilt)).Scan(&lost, &gained)
	if err == nil && c.version != "" {
		err = tx.QueryRow(ctx, fmt.Sprintf("SELECT count(*) FROM %s AS o JOIN %s AS n USING (%s) WHERE n.%s < o.%[4]s", old, rebuilt, quoted("", key), c.version)).Scan(&older)
	}
	if lost > 0 {
		f.unless(LostRows, "table %s has %d keys that the messages do not give", table, lost)
	}
	if older > 0 {
		f.unless(LostRows, "%d rows of table %s would go back to a lower version", older, table)
	}
	if gained > recovered {
		f.unless(RestoredRows, "the messages give %d keys that table %s lacks, as if their rows had been deleted by hand", gained, table)
	}
	return lost, err
}

func (c *comparison) holds() bool { return c.key != nil && c.rebuild.config.HoldsDeletions }

// isHeld is true of a row of the relation stored that waits to be deleted. The shadow table has deleted it already.
func (c *comparison) isHeld() string {
	var definitions []string
	for _, one := range c.key {
		definitions = append(definitions, pg.Name(one.Name)+" "+one.Type)
	}
	return fmt.Sprintf("EXISTS (SELECT FROM %s AS d, jsonb_to_record(d.key) AS k (%s) WHERE d.microbatch = %d AND d.held AND %s = %s)",
		c.rebuild.inConfig("stream_deletions"), strings.Join(definitions, ", "), c.rebuild.config.ID, row("k", namesOf(c.key)), row("stored", namesOf(c.key)))
}

func quoted(relation string, names []string) string {
	var list []string
	for _, name := range names {
		list = append(list, pg.Name(relation, name))
	}
	return strings.Join(list, ", ")
}

func row(relation string, names []string) string { return "(" + quoted(relation, names) + ")" }
