package column

import (
	"bytes"
	"slices"
)

// rawJSON is the JSON of one of an object's values, or nil if the object lacks it.
type rawJSON []byte

func (m rawJSON) isNull() bool   { return m == nil || m[0] == 'n' }
func (m rawJSON) isString() bool { return m != nil && m[0] == '"' }

// text returns a scalar without its quotes. It leaves any escapes.
func (m rawJSON) text() []byte { return bytes.Trim(m, `"`) }

// members finds the values of an object's keys. It reports false if text
// is not an object, or has a key twice or one that is not among them.
func (r *jsonReader) members(text []byte, keys []string, values []rawJSON) bool {
	return r.each(text, '{', func(key, value rawJSON) bool {
		i := slices.IndexFunc(keys, func(k string) bool { return k == string(key.text()) })
		if i < 0 || values[i] != nil {
			return false
		}
		values[i] = value
		return true
	})
}

// each visits the members of an object, or the elements of an array, which
// have no keys. It reports whether text is one, and every visit returned true.
func (r *jsonReader) each(text []byte, opening byte, visit func(key, value rawJSON) bool) bool {
	r.start(text)
	if token, err := r.ReadToken(); err != nil || byte(token.Kind()) != opening {
		return false
	}
	next := func() rawJSON {
		value, err := r.ReadValue()
		if err != nil {
			return nil
		}
		end := int(r.InputOffset())
		return text[end-len(value) : end]
	}
	for kind := r.PeekKind(); kind != '}' && kind != ']'; kind = r.PeekKind() {
		var key rawJSON
		if opening == '{' {
			key = next()
		}
		if value := next(); value == nil || !visit(key, value) {
			return false
		}
	}
	return true
}
