package delimited

import (
	"bytes"
	"fmt"

	"github.com/vkconf/vkconf/parser/internal/format"
)

// flaw is what is wrong with a field's quotes.
type flaw uint8

const (
	sound flaw = iota
	unclosed
	doubled
	overrun
)

func (f flaw) reason(position int, d *dialect) error {
	switch f {
	case unclosed:
		return fmt.Errorf("the quote that opens column %d is never closed; "+
			"a record terminator inside quotes needs the escape character before it", position)
	case doubled:
		return fmt.Errorf("column %d has a doubled quote; if that stands for one quote, give ESCAPE AS %s",
			position, d.quote.literal())
	default:
		return fmt.Errorf("column %d goes on after its closing quote; "+
			"a quote inside quotes needs the escape character before it", position)
	}
}

// miscount words the reject of a record with the wrong number of fields.
// It begins as Vertica's does, since people's queries look for those words.
func (d *decoder) miscount(found int, raw []byte) error {
	words, mend := "Too many columns found", format.LookOf(d.message).Mend()
	if found < len(d.columns) {
		words = "Too few columns found"
	}
	if mend == "" {
		mend = d.mend(found, raw)
	}
	return fmt.Errorf("%s: the record has %d, the load takes %d%s", words, found, len(d.columns), mend)
}

func (d *decoder) mend(found int, raw []byte) string {
	other, count := none, 0
	for _, c := range []char{',', ';', '\t', '|', 1} {
		n := bytes.Count(raw, []byte{byte(c)})
		if c != d.delimiter && n > 0 && (n == len(d.columns)-1 || n > count && count != len(d.columns)-1) {
			other, count = c, n
		}
	}
	few := found < len(d.columns)
	switch {
	case other != none && (count == len(d.columns)-1 || few && found == 1):
		return fmt.Sprintf("; if its fields are separated by %[1]s, give DELIMITER %[1]s", other.literal())
	case few && d.escape != d.quote && d.escape.in(raw):
		return fmt.Sprintf("; if its %s is plain data, give NO ESCAPE", d.escape.literal())
	case few:
		return "; TRAILING NULLCOLS would make the missing ones NULL"
	case d.quote == none && char('"').in(raw):
		return `; if its fields are quoted, give ENCLOSED BY '"'`
	case d.lines && char('\r').in(raw):
		return `; if a CR alone ends each record, give RECORD TERMINATOR E'\r'`
	case !d.lines && char('\n').in(raw):
		return `; if a line break ends each record, give RECORD TERMINATOR E'\n'`
	default:
		return ""
	}
}

// literal spells the character as SQL does.
func (c char) literal() string {
	switch {
	case c == '\t':
		return `E'\t'`
	case c == '\'':
		return `''''`
	case c < ' ':
		return fmt.Sprintf(`E'\%03o'`, int(c))
	default:
		return fmt.Sprintf("'%c'", rune(c))
	}
}
