package rebuild

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
)

// Which columns the messages fill shows only in the rows, since any may be a field's.

// column is one that is not generated.
type column struct {
	InTarget   bool
	Name, Type string
	// Default is SQL, or empty. It is of no use if it varies, as now() and a serial number do.
	Default string
	Varies  bool
}

// A default is constant if it is made of literals and casts.
const selectColumns = `
SELECT in_target, attname::text, format_type(atttypid, atttypmod), coalesce(pg_get_expr(tree, attrelid), ''),
       attidentity <> '' OR tree::text ~ ':funcformat [03]|[{](SQLVALUEFUNCTION|OPEXPR)' IS TRUE
FROM columns JOIN tables t ON t.oid = attrelid JOIN pg_type y ON y.oid = atttypid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum),
     LATERAL (SELECT coalesce(adbin, typdefaultbin)) AS effective (tree)
WHERE depth = 0 AND attnum > 0 AND attgenerated = '' ORDER BY attnum`

// readColumns returns those of each table.
func (r *rebuild) readColumns(ctx context.Context, tx pgx.Tx) ([][]column, error) {
	all, err := readCatalog(ctx, r, tx, selectColumns, pgx.RowToStructByPos[column])
	columns := make([][]column, len(r.tables))
	for _, c := range all {
		if c.InTarget {
			columns[0] = append(columns[0], c)
		} else {
			columns[1] = append(columns[1], c)
		}
	}
	return columns, err
}

func namesOf(columns []column) (names []string) {
	for _, c := range columns {
		names = append(names, c.Name)
	}
	return names
}

// census is what one scan tells of a relation.
type census struct {
	relation string
	columns  []column
	rows     int64
	// filled counts each column's values, other than NULL and a constant default. hashes sum up those of a column whose default varies.
	filled, hashes []int64
}

func takeCensus(ctx context.Context, tx pgx.Tx, relation string, columns []column) (*census, error) {
	var filled, hashes []string
	for _, c := range columns {
		name := pg.Name(c.Name)
		count, hash := "count("+name+")", "0"
		if c.Varies {
			hash = fmt.Sprintf("coalesce(sum(hashtext(%s::text)), 0)", name)
		} else if c.Default != "" {
			count += fmt.Sprintf(" FILTER (WHERE %s::text IS DISTINCT FROM (%s)::%s::text)", name, c.Default, c.Type)
		}
		filled, hashes = append(filled, count), append(hashes, hash)
	}
	c := &census{relation: relation, columns: columns}
	return c, tx.QueryRow(ctx, fmt.Sprintf("SELECT count(*), ARRAY[%s]::bigint[], ARRAY[%s]::bigint[] FROM %s AS counted",
		strings.Join(filled, ", "), strings.Join(hashes, ", "), relation)).Scan(&c.rows, &c.filled, &c.hashes)
}

// compareColumns looks for values that vanish, beyond those of so many lost rows.
func (r *rebuild) compareColumns(ctx context.Context, tx pgx.Tx, f *refusal, table loadspec.Table, was, is *census, lost int64) error {
	for i, c := range was.columns {
		if slices.Contains(r.DiscardColumns, c.Name) || is.rows == 0 {
			continue
		}
		gone := was.filled[i] - is.filled[i]
		if was.hashes[i] != is.hashes[i] {
			err := tx.QueryRow(ctx, fmt.Sprintf("SELECT count(value) FROM (SELECT %[1]s::text FROM %s AS o EXCEPT ALL SELECT %[1]s::text FROM %[3]s) AS gone (value)",
				pg.Name(c.Name), was.relation, is.relation)).Scan(&gone)
			if err != nil {
				return err
			}
		}
		if gone > lost || gone > 0 && is.filled[i] == 0 {
			f.refuseColumn(table, c, gone)
		}
	}
	return nil
}

func (f *refusal) refuseColumn(table loadspec.Table, c column, values int64) {
	instead := "be NULL"
	if c.Default != "" || c.Varies {
		instead = "come from its default anew"
	}
	f.add("column %s of table %s has %d values that the load does not give, which would %s; to accept that, name it in --discard-columns", c.Name, table, values, instead)
}

// checkRows holds the target against the microbatch's own counts, and against its column list.
func (r *rebuild) checkRows(ctx context.Context, f *refusal) error {
	tx, _, err := r.begin(ctx, pgx.RepeatableRead)
	if err != nil {
		return err
	}
	defer pg.Rollback(ctx, tx)
	columns, err := r.readColumns(ctx, tx)
	if err != nil {
		return err
	}
	known := namesOf(slices.Concat(columns...))
	for _, name := range r.DiscardColumns {
		if !slices.Contains(known, name) {
			f.add("%v", params.Unknown("column", name, known))
		}
	}
	unlisted := slices.DeleteFunc(columns[0], r.mayFill)
	stored, err := takeCensus(ctx, tx, sqlName(r.tables[0]), unlisted)
	if err != nil {
		return err
	}
	for i, c := range unlisted {
		if stored.filled[i] > 0 && !slices.Contains(r.DiscardColumns, c.Name) {
			f.refuseColumn(r.tables[0], c, stored.filled[i])
		}
	}
	// A condition may keep the deleted rows out, as after an erasure. Only the comparison can tell.
	return r.checkCount(ctx, tx, f, stored.rows, !r.isKeyed() && len(r.fired) == 0 && r.write.Where == "")
}

func (r *rebuild) mayFill(c column) bool {
	listed := r.pipeline.Spec.Columns
	return len(listed) == 0 || len(r.fired) > 0 || r.write.MaxColumns > 0 ||
		slices.ContainsFunc(listed, func(item loadspec.Column) bool { return item.FillerType == "" && strings.EqualFold(item.Name, c.Name) })
}

// checkCount compares the target's rows with the totals in the same snapshot. A reject that is gone may have been replayed.
func (r *rebuild) checkCount(ctx context.Context, tx pgx.Tx, f *refusal, rows int64, eachLoadedIsDue bool) error {
	rejects, err := r.readRejects(ctx, tx)
	if err != nil {
		return err
	}
	var loaded, rejected int64
	err = tx.QueryRow(ctx, "SELECT coalesce(sum(rows_loaded), 0)::bigint, coalesce(sum(rows_rejected), 0)::bigint FROM "+
		r.inConfig("stream_offsets")+" WHERE microbatch = $1", r.config.ID).Scan(&loaded, &rejected)
	switch most := loaded + max(0, rejected-rejects.open); {
	case rows > most:
		f.unless(LostRows, "table %s has %d rows, and the microbatch has loaded at most %d, so something else has written it", r.tables[0], rows, most)
	case rows < loaded && eachLoadedIsDue && !r.dropsOldRows():
		f.unless(RestoredRows, "table %s has %d rows, and the microbatch has loaded %d, so the deleted ones would come back", r.tables[0], rows, loaded)
	}
	if rejects.policy {
		f.unless(RestoredRows, "a policy of table %s has rejected records, and the shadow table has no policies while it loads", r.tables[0])
	}
	return err
}
