package sink

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// maxArrayBytes is how much goes as arrays. More is copied into a temporary
	// table, since the server may write a statement's parameters to its log.
	maxArrayBytes = 512 << 10
	// maxTemporaryColumns keeps a staged row within a page. Arrays have no such limit.
	maxTemporaryColumns = 400
)

// stage is rows on their way to a statement. Its first column, vkconf_row, numbers them.
type stage struct {
	purpose string
	columns []stageColumn
	// data is in binary COPY's form. A type with no binary form is given as text.
	data []byte
	rows int
	// ordered has the statement read the rows by their numbers, which must not fall.
	ordered bool
}

type stageColumn struct {
	name string
	typ  sqlType
}

// newStage takes over the writer's buffer, so only one stage may be filled at a time.
func (w *Writer) newStage(purpose string, columns ...stageColumn) *stage {
	return &stage{purpose: purpose, columns: append([]stageColumn{{"vkconf_row", integerType}}, columns...), data: w.scratch[:0]}
}

// addRow begins a row. The caller adds a field for each of its own columns.
func (s *stage) addRow(number int) {
	s.data = binary.BigEndian.AppendUint16(s.data, uint16(len(s.columns)))
	s.rows++
	s.addInteger(number)
}

func (s *stage) addInteger(n int) {
	s.data = appendLength(appendLength(s.data, 4), n)
}

func (s *stage) addBool(b bool) {
	if s.data = append(appendLength(s.data, 1), 0); b {
		s.data[len(s.data)-1] = 1
	}
}

// addValue adds NULL for nil.
func (s *stage) addValue(value []byte) {
	s.data = appendValue(s.data, value)
}

// relation is a subquery, with the parameters that it takes.
type relation struct {
	sql    string
	params [][]byte
}

// send makes a stage's rows a relation, which lasts until the next stage of that purpose is sent.
func (w *Writer) send(ctx context.Context, s *stage) (relation, error) {
	w.scratch, w.usedStage = s.data, true
	if len(s.data) <= maxArrayBytes || len(s.columns) > maxTemporaryColumns {
		return s.asArrays(), nil
	}
	definitions := make([]string, len(s.columns))
	for i, c := range s.columns {
		definitions[i] = c.name + " " + c.typ.sent().Name
	}
	table := newTemporary(s.purpose, definitions)
	if err := w.empty(ctx, table); err != nil {
		return relation{}, err
	}
	_, err := w.copyIn(ctx, table.name, s.data)
	from := table.name
	if s.ordered {
		from += " ORDER BY vkconf_row"
	}
	return relation{sql: s.converted(from, func(c stageColumn) string { return c.name })}, err
}

func (s *stage) asArrays() relation {
	arrays, unnested := make([][]byte, len(s.columns)), make([]string, len(s.columns))
	for i, c := range s.columns {
		// One dimension, with nulls; the type, the length and the lower bound.
		for _, word := range [...]int{1, 1, int(c.typ.sent().OID), s.rows, 1} {
			arrays[i] = appendLength(arrays[i], word)
		}
		unnested[i] = fmt.Sprintf("unnest($%d::%s[]) AS %s", i+1, c.typ.sent().bare, c.name)
	}
	for data := s.data; len(data) > 0; {
		data = data[2:]
		for i := range arrays {
			_, _, rest := cutField(data)
			arrays[i], data = append(arrays[i], data[:len(data)-len(rest)]...), rest
		}
	}
	from := "(SELECT " + commaList(unnested) + ") AS arrays"
	return relation{s.converted(from, func(c stageColumn) string { return c.typ.sent().withModifier(c.name) }), arrays}
}

// converted returns a subquery that gives each column its type.
func (s *stage) converted(from string, sent func(stageColumn) string) string {
	values := make([]string, len(s.columns))
	for i, c := range s.columns {
		if values[i] = sent(c); !c.typ.hasBinary() {
			values[i] = c.typ.fromText(values[i])
		}
		if values[i] != c.name {
			values[i] += " AS " + c.name
		}
	}
	return fmt.Sprintf("(SELECT %s FROM %s)", commaList(values), from)
}

// run executes one statement over a relation, and gives each row of its result, in binary, to each.
// The extended protocol makes sure that a user's expressions cannot add a second statement.
func (w *Writer) run(ctx context.Context, sql string, over relation, each func(values [][]byte)) (pgconn.CommandTag, error) {
	binaryFormat := []int16{pgx.BinaryFormatCode}
	result := w.tx.Conn().PgConn().ExecParams(ctx, sql, over.params, nil, binaryFormat, binaryFormat)
	for each != nil && result.NextRow() {
		each(result.Values())
	}
	return result.Close()
}

// exec is run for a statement with no relation and no result.
func (w *Writer) exec(ctx context.Context, sql string) error {
	_, err := w.run(ctx, sql, relation{}, nil)
	return err
}

// numbers runs a statement whose result is row numbers.
func (w *Writer) numbers(ctx context.Context, sql string, over relation) (numbers []int, err error) {
	_, err = w.run(ctx, sql, over, func(values [][]byte) { numbers = append(numbers, integerOf(values[0])) })
	return numbers, err
}

func integerOf(value []byte) int {
	return int(int32(binary.BigEndian.Uint32(value)))
}

func commaList(items []string) string {
	return strings.Join(items, ", ")
}
