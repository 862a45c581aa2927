package sink

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/vkconf/vkconf/parser/record"
)

// screenValues rejects the rows whose conversions, expressions or condition
// the server refuses. That depends on no other row, and on nothing in the table.
func (w *Writer) screenValues(ctx context.Context, c *Chunk, rows []int) error {
	if c.hasText() {
		if err := w.withRollback(ctx, func() error { return w.screenConversions(ctx, c, rows) }); err != nil {
			return err
		}
	}
	if w.method.Where == "" && len(w.computed) == 0 {
		return nil
	}
	rows = slices.DeleteFunc(slices.Clone(rows), func(row int) bool { return !c.Rows[row].Loadable() || c.Rows[row].Op != record.Insert })
	return w.withRollback(ctx, func() error { return w.screenExpressions(ctx, c, rows) })
}

// screenConversions tries each distinct text that the server is to convert.
func (w *Writer) screenConversions(ctx context.Context, c *Chunk, rows []int) error {
	staged, err := w.stageRows(ctx, c, rows)
	if err != nil {
		return err
	}
	for i, s := range w.slots {
		if c.forms[i]&someText == 0 {
			continue
		}
		texts := fmt.Sprintf("SELECT array_agg(vkconf_row) AS vkconf_rows, t%d AS text FROM %s AS staged WHERE t%[1]d IS NOT NULL GROUP BY 2", i, staged.sql)
		refused, err := w.probe(ctx, relation{texts, staged.params}, "PERFORM "+s.typ.fromText("vkconf_case.text"))
		if err != nil {
			return err
		}
		for row, refusal := range refused {
			if w.rules.NullOnTypeError && s.role == noRole && refusal.Code != pgerrcode.StringDataRightTruncationDataException {
				c.null(row, i)
			} else {
				c.refusePart(row, fmt.Sprintf("column %d (%s)", i+1, s.name), s.name, refusal)
			}
		}
	}
	return nil
}

// screenExpressions tries the condition on each row, and each expression on the rows that meet it.
func (w *Writer) screenExpressions(ctx context.Context, c *Chunk, rows []int) error {
	type trial struct{ label, column, statement string }
	var trials []trial
	values := []string{"vkconf_case.vkconf_row"}
	for _, column := range w.rowColumns(c) {
		values = append(values, "vkconf_case."+column.name)
	}
	row := w.parsed(c, "(SELECT "+commaList(values)+" OFFSET 0)") // or the planner would work out even the branches not taken
	if w.method.Where != "" {
		trials = append(trials, trial{"the where condition", "", fmt.Sprintf("PERFORM (%s) FROM %s", w.method.Where, row)})
	}
	for _, e := range w.computed {
		value := e.sql
		if w.method.Keyed {
			value = e.result()
		}
		trials = append(trials, trial{"column " + e.column.Name, e.column.Name, fmt.Sprintf("PERFORM (%s) FROM %s WHERE %s", value, row, w.condition())})
	}
	if err := w.defineFunctions(ctx); err != nil {
		return err
	}
	staged, err := w.stageRows(ctx, c, rows)
	if err != nil {
		return err
	}
	staged.sql = "SELECT ARRAY[vkconf_row] AS vkconf_rows, * FROM " + staged.sql + " AS staged"
	for _, t := range trials {
		refused, err := w.probe(ctx, staged, t.statement)
		if err != nil {
			return err
		}
		for row, refusal := range refused {
			if !hasConfigState(refusal) { // only sending the row alone shows whether it is the cause of those
				c.refusePart(row, t.label, t.column, refusal)
			}
		}
	}
	return nil
}

func (l *Layout) condition() string {
	return "(" + cmp.Or(l.method.Where, "true") + ")"
}

func (c *Chunk) null(row, slot int) {
	if c.nulled == nil {
		c.nulled = map[cell]bool{}
	}
	c.nulled[cell{row, slot}] = true
	c.Rows[row].Altered++
}
