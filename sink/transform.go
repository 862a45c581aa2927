package sink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/pg"
)

// namedValue is a column of batch, with its value as SQL over parsed.
type namedValue struct {
	name, sql string
	typ       sqlType
}

// namedValues are the slots and the computed columns. A computed column hides a filler of its name.
func (l *Layout) namedValues() []namedValue {
	var values []namedValue
	for _, s := range l.slots {
		if !slices.ContainsFunc(l.computed, func(c computed) bool { return c.column.Name == s.name }) {
			values = append(values, namedValue{s.name, pg.Name(s.name), s.typ})
		}
	}
	for _, c := range l.computed {
		values = append(values, namedValue{c.column.Name, "(" + c.sql + ")", c.column.typ})
	}
	return values
}

// transformWrite runs the user's SQL, which reads the rows from a relation named batch.
type transformWrite struct{}

func (t transformWrite) rehearse(ctx context.Context, w *Writer, c *Chunk) error {
	_, err := t.write(ctx, w, c, nil)
	return err
}

func (transformWrite) write(ctx context.Context, w *Writer, c *Chunk, rows []int) (outcome, error) {
	staged, filtered, err := w.stagePassing(ctx, c, rows)
	if err != nil {
		return outcome{}, err
	}
	var values []string
	for _, v := range w.namedValues() {
		values = append(values, v.sql+" AS "+pg.Name(v.name))
	}
	staged.sql = fmt.Sprintf("SELECT %s FROM %s", commaList(values), w.parsed(c, staged.sql))
	if w.inlined != nil {
		return outcome{skipped: filtered}, w.transformInline(ctx, staged)
	}
	return outcome{skipped: filtered}, w.transformTable(ctx, staged)
}

// The table has the name batch only while the transform runs, since other
// loads use the connection too. EXECUTE takes several statements, but none that
// would end the transaction and commit rows without their offsets.
const runTransform = `
BEGIN
	ALTER TABLE %s RENAME TO batch;
	EXECUTE %s;
	SET CONSTRAINTS ALL IMMEDIATE;
	PERFORM %s;
	PERFORM %s;
	ALTER TABLE pg_temp.batch RENAME TO %s;
END`

// transformTable gives the rows as a temporary table, which procedures can read too.
func (w *Writer) transformTable(ctx context.Context, batch relation) error {
	var definitions []string
	for _, v := range w.namedValues() {
		definitions = append(definitions, pg.Name(v.name)+" "+v.typ.Name)
	}
	const firstUserOID = 16384
	table := newTemporary("batch", definitions)
	table.dropOnCommit = slices.ContainsFunc(w.namedValues(), func(v namedValue) bool { return v.typ.OID >= firstUserOID })
	if err := w.empty(ctx, table); err != nil {
		return err
	}
	if _, err := w.run(ctx, "INSERT INTO "+table.name+" "+batch.sql, batch, nil); err != nil {
		return err
	}
	role := w.session.restoreRole()
	return w.exec(ctx, "DO "+pg.Literal(fmt.Sprintf(runTransform, table.name, pg.Literal(w.method.Transform), role[0], role[1], strings.TrimPrefix(table.name, "pg_temp."))))
}
