// Package fixedwidth is the FIXEDWIDTH parser: fields of so many bytes each.
package fixedwidth

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

// widest bounds a record, and the bytes that are skipped before it.
const widest = 1 << 20

type options struct {
	sizes      []int
	width      int
	skip       int
	terminator []byte // with none, each record follows right after the last
	null, trim string
	formats    format.Table
}

// Definition is the format's entry in the table of formats.
var Definition = format.Definition{Name: "FIXEDWIDTH", Configure: configure}

func configure(p *params.Reader, env format.Env) (format.Format, error) {
	o := options{
		formats:    env.Formats,
		skip:       int(min(p.Count("skip_bytes", 0), widest+1)),
		terminator: []byte(p.String("record_terminator", "\n")),
		null:       p.String("null", " "),
		trim:       p.String("trim", ""),
	}
	for text := range strings.SplitSeq(p.String("colsizes", ""), ",") {
		size, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil || size < 1 || size > widest-o.width {
			p.Refuse("colsizes", fmt.Sprintf("must give each column's width in bytes, as in COLSIZES (4, 10), and at most %d in all", widest))
			break
		}
		o.sizes, o.width = append(o.sizes, size), o.width+size
	}
	switch {
	case o.skip > widest:
		p.Refuse("skip_bytes", fmt.Sprintf("must be at most %d", widest))
	case len(o.null) != 1:
		p.Refuse("null", "must be one ASCII character, which fills a null field; a column's own NULL may be a whole field")
	case !isTrim(o.trim):
		p.Refuse("trim", "must be one ASCII character")
	}
	return format.Format{Positional: true, Width: len(o.sizes), Terminator: string(o.terminator), FieldOptions: true, Bind: o.bind}, nil
}

func isTrim(text string) bool { return text == "" || len(text) == 1 && text[0] < 0x80 }

type column struct {
	name       []byte
	slot, size int
	null       []byte
	trim       string
}

func (o options) bind(fields []record.Field) (record.Decoder, error) {
	d := &decoder{options: o, whole: format.WholeSlots(fields), lines: format.Lines{Terminator: o.terminator}}
	if n := len(fields) - len(d.whole); n != len(o.sizes) {
		return nil, fmt.Errorf("COLSIZES gives %d widths, and the load takes %d columns; "+
			"name them in a column list, with a FILLER for what is not stored", len(o.sizes), n)
	}
	if o.skip > 0 {
		d.framing = &format.Affixes{Before: bytes.Repeat([]byte(" "), o.skip)}
	}
	for slot, field := range fields {
		if field.Whole {
			continue
		}
		size := o.sizes[len(d.columns)]
		c := column{name: []byte(field.Name), slot: slot, size: size, null: bytes.Repeat([]byte(o.null), size), trim: o.trim}
		for name, value := range field.Options {
			switch {
			case name == "null" && len(value) == size:
				c.null = []byte(value)
			case name == "trim" && isTrim(value):
				c.trim = value
			default:
				return nil, fmt.Errorf("column %q takes only a NULL of its whole width, %d bytes, and a TRIM of one ASCII character",
					field.Name, size)
			}
		}
		d.columns = append(d.columns, c)
	}
	return d, nil
}
