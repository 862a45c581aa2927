package sink

import (
	"context"
	"fmt"
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/parser/record"
)

// changeReader turns encoded rows into changes.
type changeReader struct {
	set           *changeSet
	slots, fields []field
	encoded       []byte
	filtered      map[int32]bool
}

func (s *changeSet) newReader() *changeReader {
	c := s.chunk
	if len(s.rows) > 0 {
		size := int(c.Rows[s.rows[len(s.rows)-1]].end - c.Rows[s.rows[0]].start)
		c.buffers.encoded = slices.Grow(c.buffers.encoded[:0], size+size/8+len(s.rows)*(len(s.columns)+lengthSize+8))
	}
	return &changeReader{set: s, slots: make([]field, len(c.forms)), fields: s.newFields(), encoded: c.buffers.encoded[:0], filtered: map[int32]bool{}}
}

func (r *changeReader) readAll() {
	for _, row := range r.set.rows {
		r.add(row, true, nil)
	}
}

// fromServer reports whether a column's values are taken from evaluate's query.
func (s *changeSet) fromServer(c *computed) bool {
	return c.isExpression || c.column.typ.hasBinary() && s.chunk.forms[c.slots[0]]&someText != 0
}

// exactText prints a value so that it reads back the same, which under the database's own settings it may not.
var exactText = newFunction("text", `(anyelement) RETURNS text LANGUAGE sql STABLE
	SET datestyle = ISO SET intervalstyle = postgres SET extra_float_digits = 3 AS 'SELECT $1::text'`)

// result returns SQL for what an expression gives its column, in the form that a change holds.
func (c *computed) result() string {
	switch typ := c.column.typ; {
	case typ.hasBinary():
		return typ.assigned(c.sql)
	case typ.hidesModifier() || typ.Modifier >= 0 && typ.Element != nil:
		return fmt.Sprintf("%s(%s)", exactText.name, typ.fromText(fmt.Sprintf("%s((SELECT %s))", exactText.name, c.sql)))
	default:
		return fmt.Sprintf("%s(%s)", exactText.name, typ.assigned(c.sql))
	}
}

// defineFunctions creates the temporary functions that a keyed write calls.
func (w *Writer) defineFunctions(ctx context.Context) error {
	if w.method.Keyed && slices.ContainsFunc(w.computed, func(c computed) bool { return !c.column.typ.hasBinary() }) {
		if err := w.define(ctx, exactText); err != nil {
			return err
		}
	}
	return w.define(ctx, w.keyJSON)
}

// evaluate has the server convert the texts, and work out the condition and the expressions.
func (r *changeReader) evaluate(ctx context.Context) error {
	s, w := r.set, r.set.w
	conversions := []string{"0"}
	for i, slot := range w.slots {
		if s.chunk.forms[i]&someText != 0 {
			conversions = append(conversions, "num_nulls("+pg.Name(slot.name)+")")
		}
	}
	// An update that fails the condition still deletes its old key.
	needsKey := "vkconf_passes"
	if second := slices.DeleteFunc(slices.Clone(s.rows), func(row int) bool { return !s.chunk.EndsMidRecord(row) }); len(second) > 0 {
		needsKey += " OR " + among(second)
	}
	values := []string{"vkconf_row", "vkconf_passes", "ARRAY[" + commaList(conversions) + "]"}
	for i := range s.columns {
		c, needed := &s.columns[i], fmt.Sprintf("vkconf_passes AND vkconf_op = %d", record.Insert)
		if slices.Contains(s.key, i) {
			needed = needsKey
		}
		if c.isExpression {
			values = append(values, fmt.Sprintf("CASE WHEN %s THEN %s END", needed, c.result()))
		} else if s.fromServer(c) {
			values = append(values, c.sql)
		}
	}
	staged, err := w.stageRows(ctx, s.chunk, s.rows)
	if err != nil {
		return err
	}
	query := fmt.Sprintf("SELECT %s\nFROM (SELECT *, CASE vkconf_op WHEN %d THEN %s IS TRUE ELSE true END AS vkconf_passes FROM %s OFFSET 0) AS parsed",
		commaList(values), record.Insert, w.condition(), w.parsed(s.chunk, staged.sql))
	_, err = w.run(ctx, query, staged, func(values [][]byte) { r.add(integerOf(values[0]), values[1][0] != 0, values[3:]) })
	return err
}

// add appends a row's change, given the values that the server has made for it.
func (r *changeReader) add(row int, passes bool, evaluated [][]byte) {
	s := r.set
	r.readSlots(row)
	ch := change{row: int32(row), deletes: s.chunk.Rows[row].Op != record.Insert, whole: true, image: -1}
	for i := range s.columns {
		c, f := &s.columns[i], &r.fields[i]
		if !c.isExpression {
			*f = r.slots[c.slots[0]]
		}
		if evaluated != nil && s.fromServer(c) {
			f.value, evaluated = evaluated[0], evaluated[1:]
		}
		if c.isExpression {
			f.mark = r.markOf(c, f.value)
		}
		ch.whole = ch.whole && f.mark == 0
	}
	if refusal := r.checkKey(&ch, passes); refusal != nil {
		s.result.refuse(row, refusal)
		return
	}
	if !passes {
		s.result.skipped, r.filtered[ch.row] = append(s.result.skipped, row), true
	}
	s.partial = s.partial || !ch.whole && !ch.deletes

	start := len(r.encoded)
	r.encoded = appendFields(r.encoded, r.fields)
	ch.fields, start = r.encoded[start:], len(r.encoded)
	for _, i := range s.key {
		r.encoded = appendValue(r.encoded, r.fields[i].value)
	}
	ch.key = r.encoded[start:]
	s.changes = append(s.changes, ch)
}

func (r *changeReader) readSlots(row int) {
	c := r.set.chunk
	encoded := c.fields(row)
	for i := range r.slots {
		length, value, rest := cutField(encoded)
		switch encoded = rest; {
		case length == defaultField:
			r.slots[i] = field{mark: keepsStored | takesDefault}
		case length == unavailableField:
			r.slots[i] = field{mark: keepsStored | unavailable}
		case length == nullField, length < 0 && c.nulled[cell{row, i}]:
			r.slots[i] = field{}
		default:
			r.slots[i] = field{value: value}
		}
	}
}

// markOf keeps an expression from replacing a stored value with one made of fields that the record lacks.
func (r *changeReader) markOf(expression *computed, value []byte) mark {
	absent := 0
	for _, slot := range expression.slots {
		if m := r.slots[slot].mark; m&unavailable != 0 {
			return m
		} else if m != 0 {
			absent++
		}
	}
	if absent > 0 && (absent == len(expression.slots) || value == nil) {
		return keepsStored
	}
	return 0
}

// checkKey refuses a change with no key or version. Neither is ever kept from the stored row.
func (r *changeReader) checkKey(ch *change, passes bool) *Refusal {
	s := r.set
	missing := func(i int) bool {
		f := &r.fields[i]
		f.mark &= unavailable
		return (f.value == nil || f.mark != 0) && (passes || !s.columns[i].isExpression)
	}
	for place, i := range s.key {
		switch {
		case !missing(i):
		case s.keyIndex != nil && s.keyIndex.NullsCount && r.fields[i].mark == 0:
			s.nullKeys[place] = true
		default:
			return s.columns[i].refusal(errNoKey)
		}
	}
	if s.version >= 0 && missing(s.version) && !ch.deletes {
		return s.columns[s.version].refusal(errNoVersion)
	}
	return nil
}

func (c *computed) refusal(cause error) *Refusal {
	if c.isExpression {
		return newRefusal(Filtered, fault.InColumn(c.column.Name, fault.Errorf("column %s: %w", fault.Public(c.column.Name), cause)))
	}
	return newRefusal(Filtered, inSlot(c.slots[0], c.column.Name, cause))
}
