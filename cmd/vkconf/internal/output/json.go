package output

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5/pgtype"
)

// jsonLines prints an object for each row. Numbers keep all their digits.
type jsonLines struct {
	out       *bufio.Writer
	columns   []Column
	keys      []string
	separator string
	line      bytes.Buffer
	encoder   *json.Encoder
}

func newJSONLines(out *bufio.Writer, columns []Column, separator string) *jsonLines {
	p := &jsonLines{out: out, columns: columns, separator: separator}
	p.encoder = json.NewEncoder(&p.line)
	p.encoder.SetEscapeHTML(false)
	// Most readers keep only one of two equal keys, so repeats are numbered.
	taken := map[string]bool{}
	for _, c := range columns {
		key := c.Name
		for n := 2; taken[key]; n++ {
			key = fmt.Sprintf("%s_%d", c.Name, n)
		}
		taken[key] = true
		p.keys = append(p.keys, key)
	}
	return p
}

func (p *jsonLines) Row(values [][]byte) {
	p.line.Reset()
	p.line.WriteByte('{')
	for i, value := range values {
		if i > 0 {
			p.line.WriteString(p.separator)
		}
		p.quote(p.keys[i])
		p.line.WriteByte(':')
		p.value(p.columns[i], value)
	}
	p.line.WriteString("}\n")
	_, _ = p.line.WriteTo(p.out)
}

func (p *jsonLines) value(c Column, value []byte) {
	isJSON := c.isNumber() || c.TypeOID == pgtype.JSONOID || c.TypeOID == pgtype.JSONBOID
	switch {
	case value == nil:
		p.line.WriteString("null")
	case c.TypeOID == pgtype.BoolOID:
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

func (p *jsonLines) End() {}

// JSONLines writes each value as a line of JSON.
func JSONLines[T any](out io.Writer, values ...T) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	for _, value := range values {
		if err := encoder.Encode(value); err != nil {
			return err
		}
	}
	return nil
}
