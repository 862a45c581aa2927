package column

import (
	"bytes"
	"errors"
	"unicode/utf16"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// jsonbVersion opens the binary form of jsonb. The rest is text.
const jsonbVersion = 1

var errCutOff = fault.New("unexpected EOF")

// jsonReader reads JSON as PostgreSQL does, repeated names included. UTF-8 and
// surrogates are checked elsewhere, since the json type keeps a lone surrogate.
type jsonReader struct {
	jsontext.Decoder
	input bytes.Buffer
}

func (r *jsonReader) start(text []byte) {
	r.input = *bytes.NewBuffer(text)
	r.Reset(&r.input, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// check fails unless text is exactly one JSON value.
func (r *jsonReader) check(text []byte) error {
	r.start(text)
	_, err := r.ReadValue()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fault.Errorf("%s at byte %d", syntax.Err.Error(), int(syntax.ByteOffset)+1)
	}
	if err != nil {
		return errCutOff
	}
	if len(bytes.TrimLeft(text[r.InputOffset():], " \t\r\n")) > 0 {
		return fault.Errorf("more follows the value at byte %d", int(r.InputOffset())+1)
	}
	return nil
}

type jsonColumn struct {
	jsonb, stripNUL bool
	reader          jsonReader
	number          decimal
}

func newJSON(t *Type, rules record.Rules) Encoder {
	e := &jsonColumn{jsonb: t.OID == pgtype.JSONBOID, stripNUL: rules.StripNUL}
	general := viaText(rules, e.encodeText)
	var spelled record.Value
	return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
		switch v.Kind {
		case record.Text, record.Bytes, record.Nested, record.Decimal:
			return general(buf, v)
		default:
			spelled = record.Value{Kind: record.Nested, Bytes: v.AppendJSON(spelled.Bytes[:0])}
			return general(buf, &spelled)
		}
	}
}

func (e *jsonColumn) encodeText(buf, text []byte, kind record.Kind) ([]byte, Outcome, error) {
	if kind != record.Nested {
		if err := e.reader.check(text); err != nil {
			return buf, 0, invalidBecause("json", text, err)
		}
	}
	if err := e.checkLimits(text); err != nil {
		return buf, 0, err
	}
	if !e.jsonb {
		return append(buf, text...), Binary, nil
	}
	out, outcome, err := e.appendStorable(append(buf, jsonbVersion), text)
	if err != nil {
		return buf, 0, err
	}
	return out, outcome, nil
}

// checkLimits looks in well-formed JSON for nesting that is too deep, and for
// a number that jsonb cannot hold.
func (e *jsonColumn) checkLimits(text []byte) error {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case c == '{' || c == '[':
			if depth++; depth > record.MaxDepth {
				return refusef(fault.TooLarge, "the JSON %s is nested more than %d deep", show(text), record.MaxDepth)
			}
		case c == '}' || c == ']':
			depth--
		case e.jsonb && isDigit(c):
			number, ok := e.cutNumber(text[i:])
			if !ok {
				return fault.OutOfRange.Errorf("the number %s is out of range for type jsonb: a json column keeps it", show(number))
			}
			i += len(number) - 1
		}
	}
	return nil
}

// cutNumber returns the number that text starts with, and whether jsonb can hold it.
func (e *jsonColumn) cutNumber(text []byte) (number []byte, ok bool) {
	end, exponent := 0, false
	for ; end < len(text); end++ {
		if c := text[end]; c|0x20 == 'e' {
			exponent = true
		} else if !isDigit(c) && c != '.' && c != '+' && c != '-' {
			break
		}
	}
	number = text[:end]
	return number, !exponent && end < largestScale || e.number.scan(number, '.') && e.number.fitsNumeric()
}

// appendStorable appends well-formed JSON, unless it has an escape that jsonb refuses.
func (e *jsonColumn) appendStorable(buf, text []byte) ([]byte, Outcome, error) {
	outcome := Binary
	for rest := text; ; {
		at := bytes.IndexByte(rest, '\\')
		if at < 0 {
			return append(buf, rest...), outcome, nil
		}
		buf, rest = append(buf, rest[:at]...), rest[at:]
		length := min(2, len(rest))
		switch r, ok := unicodeEscape(rest); {
		case !ok:
		case r == 0 && !e.stripNUL:
			return buf, 0, holdsNUL(text)
		case r == 0:
			rest, length, outcome = rest[6:], 0, Binary|Altered
		case utf16.IsSurrogate(r):
			if low, _ := unicodeEscape(rest[6:]); utf16.DecodeRune(r, low) < 0x10000 {
				return buf, 0, unpairedSurrogate(text)
			}
			length = 12
		}
		buf, rest = append(buf, rest[:length]...), rest[length:]
	}
}

func unicodeEscape(text []byte) (r rune, ok bool) {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0, false
	}
	for _, c := range text[2:6] {
		r = r<<4 | rune(nibbles[c])
	}
	return r, true
}

func unpairedSurrogate(text []byte) error {
	return refusef(fault.InvalidText, "the value %s holds half of a surrogate pair, which is no character: its sender may have cut a string", show(text))
}
