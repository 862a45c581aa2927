package sql

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"
)

type column struct {
	name    string
	typeOID uint32
}

// printer prints one result. Its writer keeps any error for the caller.
type printer interface {
	// row takes values that last only for the call. Nil is NULL.
	row(values [][]byte)
	end()
}

func (s *session) newPrinter(columns []column) printer {
	switch s.Format {
	case Aligned:
		return newTable(s.out, columns, s.TuplesOnly, s.Expanded)
	case JSON:
		return newJSONLines(s.out, columns)
	default:
		return newSeparated(s.out, columns, s.Options)
	}
}

func rowCount(n int) string {
	if n == 1 {
		return "(1 row)\n"
	}
	return fmt.Sprintf("(%d rows)\n", n)
}

// separated prints the unaligned and CSV formats.
type separated struct {
	out                       *bufio.Writer
	names                     [][]byte
	separator                 []byte
	csv, tuplesOnly, expanded bool
	rows                      int
	line                      []byte
}

func newSeparated(out *bufio.Writer, columns []column, options Options) *separated {
	p := &separated{out: out, csv: options.Format == CSV, tuplesOnly: options.TuplesOnly, expanded: options.Expanded}
	p.separator = []byte(cmp.Or(options.FieldSeparator, "|"))
	if p.csv {
		p.separator = []byte(cmp.Or(options.FieldSeparator, ","))
	}
	for _, c := range columns {
		p.names = append(p.names, []byte(c.name))
	}
	return p
}

// header waits for the first row, so that a query that fails prints nothing.
func (p *separated) header() {
	if p.rows == 0 && !p.tuplesOnly && !p.expanded {
		p.printLine(p.names...)
	}
}

func (p *separated) row(values [][]byte) {
	p.header()
	p.rows++
	switch {
	case len(values) == 0:
	case !p.expanded:
		p.printLine(values...)
	default:
		if p.rows > 1 && !p.csv {
			p.printLine()
		}
		for i, value := range values {
			p.printLine(p.names[i], value)
		}
	}
}

func (p *separated) end() {
	p.header()
	if !p.csv && !p.tuplesOnly && !p.expanded {
		fmt.Fprint(p.out, rowCount(p.rows))
	}
}

func (p *separated) printLine(values ...[]byte) {
	line := p.line[:0]
	for i, value := range values {
		if i > 0 {
			line = append(line, p.separator...)
		}
		if p.csv && (bytes.ContainsAny(value, "\"\r\n") || bytes.Contains(value, p.separator) || string(value) == `\.`) {
			line = fmt.Appendf(line, `"%s"`, bytes.ReplaceAll(value, []byte(`"`), []byte(`""`)))
		} else {
			line = append(line, value...)
		}
	}
	line = append(line, '\n')
	p.line = line
	_, _ = p.out.Write(p.line)
}

// jsonLines prints an object for each row. Numbers keep all their digits.
type jsonLines struct {
	out     *bufio.Writer
	columns []column
	keys    []string
	line    bytes.Buffer
	encoder *json.Encoder
}

func newJSONLines(out *bufio.Writer, columns []column) *jsonLines {
	p := &jsonLines{out: out, columns: columns}
	p.encoder = json.NewEncoder(&p.line)
	p.encoder.SetEscapeHTML(false)
	// Most readers keep only one of two equal keys, so repeats are numbered.
	taken := map[string]bool{}
	for _, c := range columns {
		key := c.name
		for n := 2; taken[key]; n++ {
			key = fmt.Sprintf("%s_%d", c.name, n)
		}
		taken[key] = true
		p.keys = append(p.keys, key)
	}
	return p
}

func (p *jsonLines) row(values [][]byte) {
	p.line.Reset()
	p.line.WriteByte('{')
	for i, value := range values {
		if i > 0 {
			p.line.WriteByte(',')
		}
		p.quote(p.keys[i])
		p.line.WriteByte(':')
		p.value(p.columns[i], value)
	}
	p.line.WriteString("}\n")
	_, _ = p.line.WriteTo(p.out)
}

func (p *jsonLines) value(c column, value []byte) {
	isJSON := c.isNumber() || c.typeOID == pgtype.JSONOID || c.typeOID == pgtype.JSONBOID
	switch {
	case value == nil:
		p.line.WriteString("null")
	case c.typeOID == pgtype.BoolOID:
		fmt.Fprint(&p.line, string(value) == "t")
	case isJSON && json.Compact(&p.line, value) == nil: // NaN and money are not
	default:
		p.quote(string(value))
	}
}

func (p *jsonLines) quote(text string) {
	_ = p.encoder.Encode(text) // any string can be encoded
	p.line.Truncate(p.line.Len() - len("\n"))
}

func (p *jsonLines) end() {}

func (c column) isNumber() bool {
	const moneyOID = 790
	switch c.typeOID {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID,
		pgtype.OIDOID, pgtype.XIDOID, pgtype.XID8OID, pgtype.CIDOID, moneyOID:
		return true
	}
	return false
}
