package fixedwidth

import (
	"bytes"
	"context"
	"unicode/utf8"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

type decoder struct {
	options
	columns []column
	whole   []int
	framing record.Framing

	message []byte
	refusal error // why the whole message is rejected
	lines   format.Lines
	object  format.Object
}

func (d *decoder) Begin(_ context.Context, message []byte) error {
	d.message, d.lines.Rest, d.refusal = message, nil, nil
	switch size := len(message) - d.skip; {
	case len(message) == 0:
	case size < 0:
		d.refusal = fault.WrongFieldCount.Errorf("the message has %d bytes, and SKIP BYTES skips %d of each message", len(message), d.skip)
	case len(d.terminator) == 0 && size%d.width != 0:
		// Nothing shows which record is the odd one, and all after it would be misread.
		d.refusal = fault.WrongFieldCount.Errorf("the message's %d bytes are not a whole number of records of %d%s", size, d.width, d.formats.Hint(message))
	default:
		d.lines.Rest = message[d.skip:]
	}
	return nil
}

func (d *decoder) Next(row *record.Row) bool {
	if d.refusal != nil {
		row.Set(d.message, nil, d.refusal)
		d.refusal = nil
		return true
	}
	text, raw, found := d.cut()
	if found {
		row.Set(raw, d.framing, d.split(text, row.Values))
	}
	return found
}

func (d *decoder) cut() (text, raw []byte, found bool) {
	if len(d.terminator) > 0 || len(d.lines.Rest) == 0 {
		return d.lines.Next()
	}
	raw, d.lines.Rest = d.lines.Rest[:d.width], d.lines.Rest[d.width:]
	return raw, raw, true
}

func (d *decoder) split(text []byte, values []record.Value) error {
	if len(text) != d.width {
		return fault.WrongFieldCount.Errorf("the record has %d bytes, and COLSIZES adds up to %d%s", len(text), d.width, d.hint(text))
	}
	for i := range d.columns {
		c := &d.columns[i]
		field := text[:c.size]
		if text = text[c.size:]; bytes.Equal(field, c.null) {
			values[c.slot] = record.Value{Kind: record.Null}
		} else {
			values[c.slot] = record.Value{Kind: record.Text, Bytes: bytes.Trim(field, c.trim)}
		}
		if len(d.whole) > 0 {
			d.object.Add(c.name, &values[c.slot])
		}
	}
	if len(d.whole) > 0 {
		whole := d.object.Finish()
		for _, slot := range d.whole {
			values[slot] = whole
		}
	}
	return nil
}

func (d *decoder) hint(text []byte) fault.Public {
	switch hint := d.formats.Hint(d.message); {
	case hint != "":
		return hint
	case utf8.RuneCount(text) == d.width:
		return "; it has that many characters, but widths count bytes: FREGEXPARSER counts characters"
	case len(text) < d.width:
		return "; the last field must be padded to its width too"
	case len(text)%d.width == 0:
		return "; if nothing stands between records, give RECORD TERMINATOR ''"
	default:
		return ""
	}
}
