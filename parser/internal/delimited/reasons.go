package delimited

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
)

// problem is what is wrong with a field's quotes or escapes.
type problem uint8

const (
	wellFormed problem = iota
	unclosed
	doubled
	overrun
	undeclaredNull
	lastBreak
)

func (d *decoder) fieldError(f problem, position int, of *dialect) error {
	switch {
	case f == undeclaredNull:
		return fault.InvalidDelimited.Errorf(`column %d is \N; if that stands for NULL, give %s, and if it is text, %s`,
			position, d.option("NULL ", "null=", `'\N'`), d.option("NULL ", "null=", "''"))
	case f == lastBreak:
		return fault.InvalidDelimited.Errorf("column %d ends in a backslash before the message's last line break%s", position, d.escapeHint())
	case f == unclosed && d.flex:
		return fault.InvalidDelimited.Errorf("the quote that opens column %d is never closed, so the rest of the message is rejected with it", position)
	case f == unclosed:
		return fault.InvalidDelimited.Errorf("the quote that opens column %d is never closed; "+
			"a record terminator inside quotes needs the escape character before it", position)
	case f == doubled:
		return fault.InvalidDelimited.Errorf("column %d has a doubled quote; if that stands for one quote, give %s",
			position, d.option("ESCAPE AS ", "escape=", of.quote.literal()))
	case slices.Contains(usualDelimiters, d.after):
		return fault.InvalidDelimited.Errorf("column %d goes on after its closing quote%s", position, d.delimiterHint(d.after))
	case of.escape == of.quote:
		return fault.InvalidDelimited.Errorf("column %d goes on after its closing quote; a quote inside quotes must be doubled%s",
			position, d.option("", ", or with type='traditional' stand behind a backslash", ""))
	default:
		return fault.InvalidDelimited.Errorf("column %d goes on after its closing quote; "+
			"a quote inside quotes needs the escape character before it", position)
	}
}

func (d *decoder) escapeHint() fault.Public {
	return "; if backslashes are data, give " + d.option("NO ESCAPE", "type='rfc4180'", "") + ", and if they are escapes, " + d.option("ESCAPE ", "escape=", `'\'`)
}

// option writes an option as DELIMITED has it, or as the other parsers do.
func (d *decoder) option(keyword, parameter, value string) fault.Public {
	if d.flex {
		return fault.Public(parameter + value)
	}
	return fault.Public(keyword + value)
}

// countError explains the rejection of a record with the wrong number of fields.
// It begins as Vertica's does, since people's queries look for those words.
func (d *decoder) countError(found int, raw []byte) error {
	words, hint := fault.Public("Too many columns found"), d.formats.Hint(d.message)
	if found < len(d.columns) {
		words = "Too few columns found"
	}
	if hint == "" {
		hint = d.hint(found, raw)
	}
	return fault.WrongFieldCount.Errorf("%s: the record has %d, the load takes %d%s", words, found, len(d.columns), hint)
}

func (d *decoder) hint(found int, raw []byte) fault.Public {
	few := found < len(d.columns)
	switch other := d.otherDelimiter(raw, len(d.columns)-1); {
	case other != none && (other.count(raw) == len(d.columns)-1 || few && found == 1):
		return d.delimiterHint(other)
	case d.implied && (d.escapesDelimiter(raw) || bytes.Contains(raw, []byte("\\\n"))):
		return d.escapeHint()
	case few && !d.implied && d.escape != d.quote && d.escape.in(raw):
		return "; if its " + fault.Public(d.escape.literal()) + " is plain data, give " + d.option("NO ESCAPE", "type='rfc4180'", "")
	case few:
		return "; " + d.option("TRAILING NULLCOLS", "trailing_nullcols=true", "") + " would make the missing ones NULL"
	case d.quote == none && char('"').in(raw):
		return "; if its fields are quoted, " + d.option(`give ENCLOSED BY '"'`, "use FCSVPARSER", "")
	case d.quote != '\'' && (raw[0] == '\'' || bytes.Contains(raw, []byte{byte(d.delimiter), '\''})):
		return "; if its fields are in single quotes, " + d.option("give ENCLOSED BY ", "use FCSVPARSER with enclosed_by=", "''''")
	case d.breakHint(raw) != "" || !d.flex:
		return d.breakHint(raw)
	case found == len(d.columns)+1 && char(raw[len(raw)-1]) == d.delimiter:
		return "; it ends in a delimiter, which opens one more field"
	case d.quote == none:
		return ""
	default:
		return "; a value that holds the delimiter must be in quotes"
	}
}

var usualDelimiters = []char{',', ';', '\t', '|', 1}

// otherDelimiter returns the usual delimiter that raw holds as often as expected, or else most often.
func (d *decoder) otherDelimiter(raw []byte, expected int) char {
	other, count := none, 0
	for _, c := range usualDelimiters {
		if n := c.count(raw); c != d.delimiter && n > 0 && (n == expected || n > count && count != expected) {
			other, count = c, n
		}
	}
	return other
}

func (c char) count(text []byte) int { return bytes.Count(text, []byte{byte(c)}) }

func (d *decoder) delimiterHint(other char) fault.Public {
	return "; if its fields are separated by " + fault.Public(other.literal()) + ", give " + d.option("DELIMITER ", "delimiter=", other.literal())
}

// breakHint advises on text that holds line breaks which ended no record.
func (d *decoder) breakHint(raw []byte) fault.Public {
	switch {
	case d.lines && char('\r').count(raw) > bytes.Count(raw, []byte("\r\n")):
		return "; if a CR alone ends each record, give " + d.option("RECORD TERMINATOR ", "record_terminator=", `E'\r'`)
	case !d.lines && char('\n').in(raw):
		return "; if a line break ends each record, give " + d.option("RECORD TERMINATOR ", "record_terminator=", `E'\n'`)
	default:
		return ""
	}
}

// literal writes the character as SQL does.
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
