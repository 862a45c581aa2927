package loader

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/parser/record/sqltype"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/sink/column"
	"github.com/vkconf/vkconf/sink/infer"
)

// NewColumnsError ends a stream before a message with fields that need new
// or wider columns. Its caller makes them with [sink.AddColumn], and starts again.
type NewColumnsError struct {
	Table   loadspec.Table
	Columns []sink.NewColumn
}

func (e *NewColumnsError) Error() string {
	if c := e.Columns[0]; c.From.Known() {
		return fmt.Sprintf("table %s needs the type %s for column %q", e.Table, c.Type, c.Name)
	}
	return fmt.Sprintf("table %s needs a column for the new field %q", e.Table, e.Columns[0].Name)
}

// evolver works out the columns that --evolve adds and widens.
type evolver struct {
	table      *sink.Table
	list       *columnList
	noticer    record.Noticer
	declarer   record.Declarer // nil for a format that has no schemas
	options    infer.Options
	maxColumns int
	widenable  map[string]sqltype.Type
	// unmasks is true of a column that could hold a filler's value, and which the load would therefore refuse.
	unmasks func(column string) bool

	current *comparison
	known   map[record.SchemaRef]*comparison
	// samples are the current record's first values of fields that have no column.
	samples []sample
	// needed are the columns that the current message needs.
	needed []sink.NewColumn
}

type sample struct {
	name  string
	value record.Value
}

// comparison is how a schema differs from the table.
type comparison struct {
	schema record.SchemaRef
	// unmatched are the fields that have no column, in the schema's order.
	unmatched []*infer.Field
	narrow    []narrowColumn
}

// narrowColumn cannot hold all the values of its field's declared type.
type narrowColumn struct {
	wider  sink.NewColumn
	slot   int
	encode column.Encoder
	buf    []byte
}

// maxComparisons bounds the schemas that an evolver remembers.
const maxComparisons = 64

// newEvolver returns nil for a load that does not evolve.
func (p *Plan) newEvolver(ctx context.Context, tx pgx.Tx, rules record.Rules) (v *evolver, err error) {
	w, table, r := p.spec.Write, p.table, p.reader
	noticer, named := r.decoder.(record.Noticer)
	if w.MaxColumns == 0 || !named {
		return nil, nil
	}
	rules.NullOnTypeError = false
	v = &evolver{
		table: table, list: r.list, noticer: noticer, maxColumns: w.MaxColumns,
		options: infer.Options{Rules: rules, FirstValue: true},
		current: &comparison{}, known: map[record.SchemaRef]*comparison{},
	}
	hidden := hiddenFields(withOperands(p.spec.Columns, table), r.format)
	v.unmasks = func(column string) bool {
		return slices.ContainsFunc(hidden, func(key string) bool { return overlap(column, key, r.format) })
	}
	v.declarer, _ = r.decoder.(record.Declarer)
	if err := table.LearnEncoding(ctx, tx); err != nil {
		return nil, err
	}
	if v.options.Extensions, err = sink.ExtensionTypes(ctx, tx); err != nil || p.options.KeepTypes {
		return v, err
	}
	v.widenable, err = table.Widenable(ctx, tx)
	return v, err
}

// review notes the columns that a record needs, and returns the new fields that can get none.
func (v *evolver) review(row *record.Row) (leftOut []string) {
	if len(v.samples) == 0 && (row.Err != nil || row.Op != record.Insert) {
		return nil
	}
	isNew := v.declarer != nil && v.use(v.declarer.DeclaredBy())
	if isNew || len(v.samples) > 0 {
		leftOut = v.addColumns()
	}
	for i := range v.current.narrow {
		// Widening rewrites the table, so a column that the user chose stays until a value needs more.
		if c := &v.current.narrow[i]; c.outgrownBy(&row.Values[c.slot], v.options.Rules.Changes) {
			v.need(c.wider)
		}
	}
	return leftOut
}

// use makes a schema the current one, and reports whether it is a new one.
func (v *evolver) use(schema record.SchemaRef) (isNew bool) {
	if schema == v.current.schema {
		return false
	}
	if v.current = v.known[schema]; v.current != nil {
		return false
	}
	if len(v.known) == maxComparisons {
		clear(v.known)
	}
	v.current = &comparison{schema: schema}
	if v.known[schema] = v.current; schema != nil {
		v.compare()
	}
	return true
}

func (v *evolver) compare() {
	exact := v.options
	exact.Exact = true
	matched := make([]infer.Field, len(v.list.fields))
	for declared := range v.declarer.Declared() {
		switch slot, name := v.noticer.Match(declared.Name); {
		case slot >= 0:
			matched[slot].Options = exact
			matched[slot].Declare(declared.Type)
		case name != "" && declared.Type.Known():
			// The branches of a union come together.
			if last := len(v.current.unmatched) - 1; last < 0 || v.current.unmatched[last].Name != name {
				v.current.unmatched = append(v.current.unmatched, &infer.Field{Name: name, Options: v.options})
			}
			v.current.unmatched[len(v.current.unmatched)-1].Declare(declared.Type)
		}
	}
	for slot := range matched {
		item := v.list.items[slot]
		from := v.widenable[item.Name]
		to, grows := infer.Widen(from, matched[slot].Declared())
		if !grows || item.FillerType != "" {
			continue
		}
		rules := v.options.Rules
		rules.CutLong = rules.CutLong && !item.EnforceLength
		// The layout has found the column, and made the same encoder.
		c, _ := v.table.Find(item.Name)
		encode, _ := c.Encoder(rules, item.Format)
		v.current.narrow = append(v.current.narrow, narrowColumn{wider: sink.NewColumn{Name: item.Name, Type: to, From: from}, slot: slot, encode: encode})
	}
}

// outgrownBy reports whether the column refuses a value, or would hold another than a change event's source does.
func (c *narrowColumn) outgrownBy(value *record.Value, isCopy bool) bool {
	if value.Kind == record.Absent || value.Kind == record.Null {
		return false
	}
	encoded, outcome, err := c.encode(c.buf[:0], value)
	c.buf = encoded
	return err != nil || isCopy && outcome&column.Altered != 0
}

// addColumns gives columns to the fields that have values, and to the rest of the schema's if all have room.
func (v *evolver) addColumns() (leftOut []string) {
	possible := func(name string) bool { return v.table.CanAdd(name) && FilledType(name) == "" && !v.unmasks(name) }
	fields := slices.DeleteFunc(slices.Clone(v.current.unmatched), func(f *infer.Field) bool { return !possible(f.Name) })
	allFit := len(fields)+len(v.samples) <= v.room()
	if !allFit {
		fields = nil
	}
	for _, s := range v.samples {
		f := &infer.Field{Name: s.name, Options: v.options}
		i := slices.IndexFunc(v.current.unmatched, func(f *infer.Field) bool { return f.Name == s.name })
		if i >= 0 {
			f = v.current.unmatched[i]
		}
		switch f.Add(&s.value); {
		case slices.Contains(fields, f):
		case possible(s.name) && f.Doubt() == "" && len(fields) < v.room():
			fields = append(fields, f)
		default:
			leftOut = append(leftOut, s.name)
		}
	}
	for _, f := range fields {
		v.need(sink.NewColumn{Name: f.Name, Type: f.Type()})
	}
	v.samples = nil
	return leftOut
}

// room is how many more columns the table may have.
func (v *evolver) room() int { return v.maxColumns - len(v.table.Columns) - len(v.needed) }

func (v *evolver) need(c sink.NewColumn) {
	if !slices.ContainsFunc(v.needed, func(other sink.NewColumn) bool { return other.Name == c.Name }) {
		v.needed = append(v.needed, c)
	}
}

// noticeField is called for each field that no column takes.
func (e *encoder) noticeField(name string, value *record.Value) {
	if e.evolver == nil {
		e.noticeUnmatched(name)
		return
	}
	s := sample{name, *value}
	s.value.Bytes = bytes.Clone(value.Bytes)
	e.evolver.samples = append(e.evolver.samples, s)
}

// noticeUnmatched is called for each field that gets no column.
func (e *encoder) noticeUnmatched(names ...string) {
	if !e.takesWhole {
		e.chunk.unmatched = append(e.chunk.unmatched, names...)
	}
}

// noticeLeftOut is called for each field that is stored nowhere, and gets no column.
func (e *encoder) noticeLeftOut(path string) {
	e.chunk.unmatched = append(e.chunk.unmatched, path)
}
