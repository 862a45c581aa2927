package column

import (
	"github.com/go-json-experiment/json/jsontext"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/parser/record"
)

// item writes one element, field or bound into a literal.
type item struct {
	encode Encoder
	spell  formatter
	// takesJSON says that a JSON value goes in as it is written.
	takesJSON bool

	value                   record.Value
	unquoted, form, spelled []byte
}

func newItem(t *Type, rules record.Rules, format string, leftOut keyReporter) (*item, error) {
	encode, err := build(t, rules, format, leftOut)
	return &item{encode: encode, spell: formatterOf(t.OID, rules.Database), takesJSON: t.OID == pgtype.JSONOID || t.OID == pgtype.JSONBOID}, err
}

// literal is the text of an array, composite or range, as far as it is written.
type literal struct {
	text    []byte
	altered Outcome
}

func (l *literal) put(c byte) { l.text = append(l.text, c) }

func (l *literal) putQuoted(text []byte) {
	l.put('"')
	for _, c := range text {
		if c == '"' || c == '\\' {
			l.put('\\')
		}
		l.put(c)
	}
	l.put('"')
}

// finish returns what an encoder returns, given the buffer that the literal was started on.
func (l *literal) finish(buf []byte, err error) ([]byte, Outcome, error) {
	if err != nil {
		return buf, 0, err
	}
	return l.text, ForServer | l.altered, nil
}

// write appends a value in double quotes, which all three kinds of literal read alike.
func (it *item) write(l *literal, kind record.Kind, text []byte) error {
	it.value.Kind, it.value.Bytes = kind, text
	form, outcome, err := it.encode(it.form[:0], &it.value)
	if it.form = form; err != nil {
		return err
	}
	if outcome&ForServer == 0 {
		it.spelled = it.spell(it.spelled[:0], form)
		form = it.spelled
	}
	l.altered |= outcome & Altered
	l.putQuoted(form)
	return nil
}

// writeJSON appends a JSON value other than null.
func (it *item) writeJSON(l *literal, raw jsontext.Value) error {
	switch kind := raw.Kind(); {
	case it.takesJSON && !it.value.Untyped || kind == '{' || kind == '[':
		return it.write(l, record.Nested, raw)
	case kind == '"':
		var err error
		if it.unquoted, err = jsontext.AppendUnquote(it.unquoted[:0], raw); err != nil {
			return unpairedSurrogate(raw)
		}
		return it.write(l, record.String, it.unquoted)
	case kind == '0':
		return it.write(l, record.Number, raw)
	default:
		if it.value.Int = 0; kind == 't' {
			it.value.Int = 1
		}
		return it.write(l, record.Bool, nil)
	}
}

// writeField reads one field of a composite's or range's literal, up to a comma
// or one of the closers, and appends it. An empty field stays empty, which is
// NULL or no bound. It reports false if the text ends first.
func (it *item) writeField(l *literal, c *cursor, closers string) (ok bool, err error) {
	it.unquoted = it.unquoted[:0]
	text, quoted := *c, false
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case !quoted && (b == ',' || b == closers[0] || b == closers[len(closers)-1]):
			if *c = text[i:]; i == 0 {
				return true, nil
			}
			return true, it.write(l, record.Text, it.unquoted)
		case i+1 < len(text) && (b == '\\' || quoted && b == '"' && text[i+1] == '"'):
			i++
			it.unquoted = append(it.unquoted, text[i])
		case b == '"':
			quoted = !quoted
		default:
			it.unquoted = append(it.unquoted, b)
		}
	}
	return false, nil
}
