package sink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/pg"
)

// namedValue is a column of the named table, with its value as SQL over parsedRows.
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

// newNamed returns the temporary table of finished rows, which a transform or a merge reads.
func (l *Layout) newNamed() temporary {
	var definitions []string
	if l.method.Keyed {
		definitions = append(definitions, changeColumns)
	}
	for _, v := range l.namedValues() {
		definitions = append(definitions, pg.Name(v.name)+" "+v.typ.Name)
	}
	const firstUserOID = 16384
	named := newTemporary("rows", definitions)
	named.dropOnCommit = slices.ContainsFunc(l.namedValues(), func(v namedValue) bool { return v.typ.OID >= firstUserOID })
	return named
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

func (w *Writer) transform(ctx context.Context, c *Chunk, rows []int) error {
	var values []string
	for _, v := range w.namedValues() {
		values = append(values, v.sql)
	}
	_, err := w.execOne(ctx, fmt.Sprintf("INSERT INTO %s SELECT %s FROM %s", w.named.name, commaList(values), w.parsedRows(c, among("n", rows))))
	if err != nil {
		return err
	}
	role := w.session.restoreRole()
	block := fmt.Sprintf(runTransform, w.named.name, pg.Literal(w.method.Transform), role[0], role[1], strings.TrimPrefix(w.named.name, "pg_temp."))
	_, err = w.execOne(ctx, "DO "+pg.Literal(block))
	return err
}
