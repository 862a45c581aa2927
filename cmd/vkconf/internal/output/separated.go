package output

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
)

// separated prints the unaligned and CSV formats.
type separated struct {
	out                       *bufio.Writer
	names                     [][]byte
	separator                 []byte
	csv, tuplesOnly, expanded bool
	rows                      int
	line                      []byte
}

func newSeparated(out *bufio.Writer, columns []Column, options Style) *separated {
	p := &separated{out: out, csv: options.Format == CSV, tuplesOnly: options.TuplesOnly, expanded: options.Expanded}
	p.separator = []byte(cmp.Or(options.FieldSeparator, "|"))
	if p.csv {
		p.separator = []byte(cmp.Or(options.FieldSeparator, ","))
	}
	for _, c := range columns {
		p.names = append(p.names, []byte(c.Name))
	}
	return p
}

// header waits for the first row, so that a query that fails prints nothing.
func (p *separated) header() {
	if p.rows == 0 && !p.tuplesOnly && !p.expanded {
		p.printLine(p.names...)
	}
}

func (p *separated) Row(values [][]byte) {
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

func (p *separated) End() {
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
