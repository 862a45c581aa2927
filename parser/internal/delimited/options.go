// Package delimited reads fields between delimiters: DELIMITED, with Vertica's
// backslash escapes and optional quotes, and FCSVPARSER and FDELIMITEDPARSER,
// which may take names from a header.
package delimited

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

// char is an ASCII character with a meaning, or none.
type char int16

const none char = -1

// dialect is how one field is written.
type dialect struct {
	delimiter, quote, trim char
	// An escape that is also the quote means that quotes are doubled, and
	// that nothing else is escaped.
	escape char
	// implied is true of a backslash that no option named as the escape. It
	// escapes only the characters that have a meaning.
	implied   bool
	nullGiven bool
	null      string
}

type options struct {
	dialect
	terminator    []byte
	trailingNulls bool
	// flex is true of all but DELIMITED. Then a terminator inside quotes is data,
	// a delimiter at a record's end opens a field, and a record of only delimiters is empty.
	flex bool
	// skipped matches the records that are no data, such as a title or a total. It is nil for none.
	skipped *regexp.Regexp
	formats format.Table
}

// The entries in the table of formats.
var (
	Vertica = format.Definition{Name: "DELIMITED", Configure: configure}
	CSV     = format.Definition{Name: "FCSVPARSER", Configure: configureCSV, Traits: format.Traits{CSV: true}}
	Flex    = format.Definition{Name: "FDELIMITEDPARSER", Configure: configureUnquoted, Traits: format.Traits{CSV: true}}
)

func configure(p *params.Reader, env format.Env) (format.Format, error) {
	terminator := readTerminator(p)
	o := options{
		formats:       env.Formats,
		dialect:       readDialect(p, dialect{delimiter: '|', quote: none, trim: none, escape: '\\', implied: true}, terminator),
		terminator:    []byte(terminator),
		trailingNulls: p.Bool("trailing_nullcols", false),
	}
	return format.Format{Positional: true, Terminator: terminator, FieldOptions: true, Bind: o.bind}, nil
}

func readTerminator(p *params.Reader) string {
	terminator := p.String("record_terminator", "\n")
	if terminator == "" {
		p.Refuse("record_terminator", "must not be empty")
	}
	return terminator
}

func readDialect(p *params.Reader, base dialect, terminator string) dialect {
	d := base
	d.delimiter = readChar(p, "delimiter", base.delimiter)
	d.quote = readChar(p, "enclosed_by", base.quote)
	d.trim = readChar(p, "trim", base.trim)
	d.readEscape(p)
	d.readNull(p)
	d.check(p, terminator)
	return d
}

func (d *dialect) readEscape(p *params.Reader) {
	if _, given := p.Lookup("escape"); given {
		d.escape, d.implied = readChar(p, "escape", none), false
	}
}

func (d *dialect) readNull(p *params.Reader) {
	if null, given := p.Lookup("null"); given {
		d.null, d.nullGiven = null, true
	}
}

func (d dialect) check(p *params.Reader, terminator string) {
	begins := func(c char) bool { return terminator != "" && char(terminator[0]) == c }
	switch {
	case d.delimiter == none:
		p.Refuse("delimiter", "must not be empty")
	case d.delimiter == d.quote || d.delimiter == d.escape:
		p.Refuse("delimiter", "must differ from ENCLOSED BY and from ESCAPE, which is a backslash unless you give NO ESCAPE")
	case terminator == string(rune(d.delimiter)) || begins(d.quote) || begins(d.escape):
		p.Refuse("record_terminator", `must differ from DELIMITER, ENCLOSED BY and ESCAPE; a line break is written E'\n'`)
	case d.trim != none && (d.trim == d.quote || d.trim == d.escape):
		p.Refuse("trim", "must differ from ENCLOSED BY and from ESCAPE")
	case strings.ContainsRune(d.null, rune(d.delimiter)):
		p.Refuse("null", "must not hold the delimiter")
	case d.quote == 0:
		p.Refuse("enclosed_by", "must not be NUL")
	case d.escape == 0:
		p.Refuse("escape", "must not be NUL")
	}
}

func readChar(p *params.Reader, name string, fallback char) char {
	switch text, given := p.Lookup(name); {
	case !given:
		return fallback
	case text == "":
		return none
	case len(text) == 1 && text[0] < utf8.RuneSelf:
		return char(text[0])
	case len(text) > 1 && text[0] == '\\':
		p.Refuse(name, fmt.Sprintf("must be one ASCII character; for an escape sequence write E'%s'", text))
	default:
		p.Refuse(name, fmt.Sprintf("must be one ASCII character, not %q", text))
	}
	return fallback
}

// column is a field that has a position.
type column struct {
	dialect
	name []byte
	slot int
}

func (o options) newDecoder() *decoder {
	return &decoder{options: o, lines: string(o.terminator) == "\n", uniform: true}
}

// takeByPosition gives the decoder a column for each field that has a position.
func (d *decoder) takeByPosition(fields []record.Field) {
	for slot, field := range fields {
		if field.Whole {
			d.whole = append(d.whole, slot)
		} else {
			d.columns = append(d.columns, column{d.dialect, []byte(field.Name), slot})
		}
	}
	d.fewest = len(d.columns)
}

func (o options) bind(fields []record.Field) (record.Decoder, error) {
	d := o.newDecoder()
	d.takeByPosition(fields)
	for i := range d.columns {
		c := &d.columns[i]
		call, own := loadspec.Call{Name: fmt.Sprintf("column %q", c.name)}, fields[c.slot].Options
		for _, name := range slices.Sorted(maps.Keys(own)) {
			call.Params = append(call.Params, loadspec.Param{Name: name, Value: own[name]})
		}
		p := params.Read(call)
		c.dialect = readDialect(p, o.dialect, string(o.terminator))
		if err := p.Finish(); err != nil {
			return nil, err
		}
		d.uniform = d.uniform && c.dialect == o.dialect
	}
	return d, nil
}
