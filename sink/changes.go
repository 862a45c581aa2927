package sink

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/parser/record"
)

// changeSet is some rows of a chunk as changes to the table, with all their values final.
type changeSet struct {
	w      *Writer
	chunk  *Chunk
	rows   []int
	result *outcome

	// columns are those that some change fills. key and version index them; version is -1 if there is none.
	columns []computed
	key     []int
	version int
	// keyIndex is the key's unique index. nullKeys says which of the key's columns some change has NULL in.
	keyIndex *constraint
	nullKeys []bool

	changes []change
	// grouped is nil unless the changes were sorted ahead.
	grouped []history
	// partial is true if some upsert lacks one of the columns.
	partial bool
}

// change is an upsert or a deletion.
type change struct {
	// fields are the columns' marks and values.
	fields []byte
	// key is the same for the changes of one row.
	key []byte
	row int32
	// version is a rank from 1, or 0 for none.
	version int32
	// image is the row that it leaves, among those to be validated, or -1.
	image   int32
	deletes bool
	// movesKey is true of both halves of an update that changes the key.
	movesKey bool
	// whole is true if it has a value for each of the columns.
	whole bool
	// outdated is true if it loses to the stored row, provided that no earlier change is refused.
	outdated bool
	// suspect is true if only the server can say what becomes of it; certain is true if that is proven.
	suspect, certain bool
}

// field is a column's value in a change. It is nil for NULL, and text for a type with no binary form.
type field struct {
	value []byte
	mark  mark
}

func (f field) equals(other field) bool {
	return f.mark == other.mark && (f.value == nil) == (other.value == nil) && bytes.Equal(f.value, other.value)
}

// mark says what to do without a value.
type mark uint8

const (
	keepsStored  mark = 1 << iota // an update leaves the column as it is
	takesDefault                  // an insert gives it the default
	unavailable                   // an insert is refused
)

func appendFields(encoded []byte, fields []field) []byte {
	for _, f := range fields {
		encoded = appendValue(append(encoded, byte(f.mark)), f.value)
	}
	return encoded
}

// decodeFields fills fields, which must be as many as were encoded.
func decodeFields(fields []field, encoded []byte) []field {
	for i := range fields {
		length, value, rest := cutField(encoded[1:])
		if length == nullField {
			value = nil
		}
		fields[i], encoded = field{value, mark(encoded[0])}, rest
	}
	return fields
}

func (s *changeSet) newFields() []field { return make([]field, len(s.columns)) }

func (s *changeSet) indexOf(name string) int {
	return slices.IndexFunc(s.columns, func(c computed) bool { return c.column.Name == name })
}

// changeBuffers stay with a chunk, since each of its change sets replaces the last.
type changeBuffers struct {
	encoded           []byte
	changes, unsorted []change
	order             []sortKey
	histories         []history
}

func (l *Layout) newChangeSet(c *Chunk, rows []int, result *outcome) *changeSet {
	s := &changeSet{chunk: c, rows: rows, result: result, columns: l.stored(c), changes: slices.Grow(c.buffers.changes[:0], len(rows))}
	c.buffers.changes = s.changes
	for i, slot := range l.slots {
		if slot.role != noRole && c.leavesOut(i) { // such as the version, in a chunk of deletions
			s.columns = append(s.columns, computed{column: slot.column, sql: pg.Name(slot.name), slots: []int{i}})
		}
	}
	for _, name := range l.method.Key {
		s.key = append(s.key, s.indexOf(name))
	}
	s.version, s.nullKeys = s.indexOf(l.method.Version), make([]bool, len(s.key))
	return s
}

// ReadAhead sorts a finished chunk's ids and changes on the encoder's goroutine, while the
// server is busy with the last chunk. It does so only if that takes no query.
func (l *Layout) ReadAhead(c *Chunk) {
	c.sortIDs()
	l.lastRows, l.lastBytes = len(c.Rows), min(len(c.data), maxPooledBytes)
	if !l.method.Keyed || l.method.Replay != nil || l.needsEvaluation(c) || slices.ContainsFunc(c.Rows, func(r Row) bool { return r.Op == record.Truncate }) {
		return
	}
	s := l.newChangeSet(c, c.loadable(make([]int, 0, len(c.Rows)), 0, len(c.Rows)), new(outcome))
	s.newReader().readAll()
	if len(s.result.refused) == 0 { // a NULL in the key may be allowed
		s.pairUpdates(nil)
		s.grouped, c.ahead = s.histories(), s
	}
}

func (l *Layout) needsEvaluation(c *Chunk) bool {
	return l.method.Where != "" || len(l.computed) > 0 || c.hasText()
}

// readChanges notes in result the rows that fail the condition, or lack a key or a version.
func (w *Writer) readChanges(ctx context.Context, c *Chunk, rows []int, result *outcome) (*changeSet, error) {
	keyIndex := w.traits.indexOn(w.method.Key)
	if keyIndex == nil && len(w.method.Key) > 0 {
		return nil, w.table.changed()
	}
	if err := w.defineFunctions(ctx); err != nil {
		return nil, err
	}
	// A change that is folded away never reaches the table, so what the server could refuse of it must be tried first.
	evaluates := w.needsEvaluation(c) || w.tx.Conn().PgConn().ParameterStatus("server_encoding") != "UTF8"
	asBytes := !slices.ContainsFunc(w.method.Key, func(name string) bool { return !w.equalAsBytes(w.columnsByName[name]) })
	s := c.ahead
	if c.ahead = nil; s != nil && len(s.rows) == len(rows) && !evaluates && asBytes {
		s.w, s.keyIndex, s.result = w, keyIndex, result
		return s, nil
	}

	s = w.newChangeSet(c, rows, result)
	s.w, s.keyIndex = w, keyIndex
	r := s.newReader()
	if !evaluates {
		r.readAll()
	} else if err := r.evaluate(ctx); err != nil {
		return nil, err
	}
	if !asBytes {
		if err := s.identifyKeys(ctx); err != nil {
			return nil, err
		}
	}
	s.pairUpdates(r.filtered)
	return s, nil
}

// equalAsBytes reports whether two values of a column are equal only if their binary forms are.
func (w *Writer) equalAsBytes(c *Column) bool {
	switch c.typ.OID {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.UUIDOID, pgtype.DateOID, pgtype.BoolOID, pgtype.ByteaOID:
		return true
	case pgtype.TextOID, pgtype.VarcharOID:
		return w.traits.of(c).Deterministic
	case pgtype.TimestampOID, pgtype.TimestamptzOID:
		return c.typ.Modifier < 0 || c.typ.Modifier == 6
	}
	return false
}

// identifyKeys replaces the keys by their ranks where, as in citext, other bytes may be the same key.
func (s *changeSet) identifyKeys(ctx context.Context) error {
	if len(s.changes) < 2 {
		return nil
	}
	stage, fields := s.newStage("keys", s.key), s.newFields()
	for n := range s.changes {
		stage.add(n, decodeFields(fields, s.changes[n].fields))
	}
	return s.rank(ctx, stage, func(n int, rank []byte) { s.changes[n].key = appendField(nil, rank) })
}

// rank gives each of a stage's rows its rank by the staged columns, as a binary integer from 1.
func (s *changeSet) rank(ctx context.Context, stage *changeStage, each func(n int, rank []byte)) error {
	var order []string
	for _, i := range stage.taken {
		order = append(order, s.value(i)+s.w.traits.of(s.columns[i].column).Collation)
	}
	staged, err := stage.send(ctx)
	if err == nil {
		_, err = s.w.run(ctx, fmt.Sprintf("SELECT vkconf_row, dense_rank() OVER (ORDER BY %s)::integer FROM %s", commaList(order), staged.sql),
			staged, func(values [][]byte) { each(integerOf(values[0]), values[1]) })
	}
	return err
}

// pairUpdates keeps the row as it was before an update only if its key has changed, and drops the filtered changes.
func (s *changeSet) pairUpdates(filtered map[int32]bool) {
	if len(s.key) == 0 {
		return // every update of such a row is a deletion and an insert
	}
	kept := s.changes[:0]
	for i, ch := range s.changes {
		if s.chunk.Rows[ch.row].Op == record.Supersede {
			if i+1 == len(s.changes) || s.changes[i+1].row != ch.row+1 || bytes.Equal(ch.key, s.changes[i+1].key) {
				continue
			}
			ch.movesKey, s.changes[i+1].movesKey = true, true
		}
		if len(filtered) == 0 || !filtered[ch.row] {
			kept = append(kept, ch)
		}
	}
	s.changes = kept
}
