package sink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vkconf/vkconf/internal/pg"
)

// findCandidates returns, in order, the rows that seem to break a constraint.
func (w *Writer) findCandidates(ctx context.Context, c *Chunk, rows []int) (candidates []int, err error) {
	if err := w.readTraits(ctx); err != nil || w.traits.ChangesRows {
		return nil, err
	}
	values, known := []string{"vkconf_row"}, map[string]bool{}
	add := func(column *Column, sql string) {
		known[column.Name] = true
		values = append(values, fmt.Sprintf("(%s)::%s%s AS %s", sql, column.typ.Name, w.traits.of(column).Collation, pg.Name(column.Name)))
	}
	for _, s := range w.stored(c) {
		add(s.column, s.sql)
	}
	for i := range w.table.Columns {
		if column := &w.table.Columns[i]; !known[column.Name] && !column.Generated && !column.DefaultVaries() {
			add(column, column.defaultValue())
		}
	}
	constraints := slices.DeleteFunc(slices.Clone(w.traits.constraints), func(k constraint) bool {
		return k.Kind == computation || slices.ContainsFunc(k.columns, func(c *Column) bool { return !known[c.Name] })
	})
	if len(constraints) == 0 {
		return nil, nil
	}
	candidates, _, err = w.predict(ctx, func() (found []int, err error) {
		staged, _, err := w.stagePassing(ctx, c, rows)
		if err != nil {
			return nil, err
		}
		query := w.candidatesQuery(fmt.Sprintf("SELECT %s FROM %s", commaList(values), w.parsed(c, staged.sql)), constraints)
		// The user's own SQL may have joins that need the planner's choice.
		err = w.byIndex(ctx, len(rows), joinsByIndex(constraints) && len(w.computed) == 0 && w.method.Where == "", func() (err error) {
			found, err = w.numbers(ctx, query, staged)
			return err
		})
		return found, err
	})
	return candidates, err
}

// candidatesQuery finds the rows that break a constraint by themselves or against what is
// stored, and of the others those that repeat an earlier one's unique value.
func (l *Layout) candidatesQuery(rows string, constraints []constraint) string {
	queries := []string{"TABLE broken"}
	for _, k := range constraints {
		if k.Kind == uniqueIndex {
			queries = append(queries, fmt.Sprintf(`SELECT vkconf_row FROM (SELECT vkconf_row, row_number() OVER (PARTITION BY %s ORDER BY vkconf_row) AS place
FROM candidate WHERE %s AND vkconf_row NOT IN (TABLE broken)) AS placed WHERE place > 1`, commaList(k.Values), k.applies()))
		}
	}
	return fmt.Sprintf("WITH candidate AS MATERIALIZED (%s),\nbroken AS MATERIALIZED (%s)\n%s\nORDER BY 1",
		rows, l.brokenRows(constraints, "true", "true"), strings.Join(queries, "\nUNION "))
}

// tryCandidates returns the refusals that cannot be due to a later row, since those have been loaded by now.
func (w *Writer) tryCandidates(ctx context.Context, c *Chunk, candidates []int) (map[int]*pgconn.PgError, error) {
	// The other rows' triggers have just run.
	if _, err := w.session.resetSettings(ctx, nil); err != nil {
		return nil, err
	}
	staged, err := w.stageRows(ctx, c, candidates)
	if err != nil {
		return nil, err
	}
	var columns, computed, values []string
	for i, s := range w.stored(c) {
		columns, values = append(columns, pg.Name(s.column.Name)), append(values, fmt.Sprint("vkconf_case.v", i))
		computed = append(computed, fmt.Sprintf(", (%s)::%s AS v%d", s.sql, s.column.typ.bare, i))
	}
	if len(columns) == 0 {
		return nil, nil
	}
	staged.sql = fmt.Sprintf("SELECT ARRAY[vkconf_row] AS vkconf_rows%s FROM %s", strings.Join(computed, ""), w.parsed(c, staged.sql))
	refused, err := w.probe(ctx, staged, fmt.Sprintf("%s VALUES (%s)", w.insertInto(columns), commaList(values)))
	for row, refusal := range refused {
		switch refusal.Code {
		case pgerrcode.NotNullViolation, pgerrcode.CheckViolation, pgerrcode.ForeignKeyViolation:
		case pgerrcode.UniqueViolation:
			if w.traits.OtherConflicts {
				delete(refused, row)
			}
		default:
			delete(refused, row)
		}
	}
	return refused, err
}
