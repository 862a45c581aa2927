package column

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/vkconf/vkconf/parser/record"
)

// hstore reads a JSON object, even in a string. The type's own input function
// would refuse one, or garble it if it holds =>.
type hstore struct {
	stripNUL bool
	reader   jsonReader
	out      literal
	unquoted []byte
}

func newHstore(rules record.Rules) Encoder {
	h := &hstore{stripNUL: rules.StripNUL}
	return viaText(rules, h.encodeText)
}

func (h *hstore) encodeText(buf, text []byte, kind record.Kind) (_ []byte, _ Outcome, err error) {
	if kind != record.Nested && (!hasWord(skipSpace(text), "{") || h.reader.check(text) != nil) {
		return append(buf, text...), ForServer, nil
	}
	h.out = literal{text: buf}
	isObject := h.reader.each(text, '{', func(key, value rawJSON) bool {
		if len(h.out.text) > len(buf) {
			h.out.put(',')
		}
		if err = h.write(key); err == nil {
			h.out.text = append(h.out.text, "=>"...)
			err = h.write(value)
		}
		return err == nil
	})
	if !isObject && err == nil {
		err = invalid("hstore", text, "it takes an object, not an array")
	}
	return h.out.finish(buf, err)
}

// write keeps the JSON of a value that is not a string, since hstore has only text.
func (h *hstore) write(m rawJSON) (err error) {
	text := []byte(m)
	if m.isNull() {
		h.out.text = append(h.out.text, "NULL"...)
		return nil
	}
	if m.isString() {
		if h.unquoted, err = jsontext.AppendUnquote(h.unquoted[:0], text); err != nil {
			return unpairedSurrogate(text)
		}
		text = h.unquoted
	}
	if bytes.IndexByte(text, 0) >= 0 {
		if !h.stripNUL {
			return holdsNUL(text)
		}
		text, h.out.altered = copyWithout(text, text, 0), Altered
	}
	h.out.putQuoted(text)
	return nil
}
