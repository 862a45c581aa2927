package record

import (
	"bytes"
	"unicode/utf8"
)

// AppendJSON appends the headers as a JSON object that jsonb always
// takes. A repeated key gets an array of its values. What is not text, or with
// asciiOnly not ASCII, is written as \x and hex digits.
func (h Headers) AppendJSON(buf []byte, asciiOnly bool) []byte {
	var keys []string
	values := map[string][][]byte{}
	for key, value := range h.All() {
		if _, seen := values[string(key)]; !seen {
			keys = append(keys, string(key))
		}
		values[string(key)] = append(values[string(key)], value)
	}

	buf = append(buf, '{')
	for i, key := range keys {
		if i > 0 {
			buf = append(buf, ',')
		}
		buf = append(appendHeaderText(buf, []byte(key), asciiOnly), ':')
		if len(values[key]) == 1 {
			buf = appendHeaderText(buf, values[key][0], asciiOnly)
			continue
		}
		separator := byte('[')
		for _, value := range values[key] {
			buf, separator = appendHeaderText(append(buf, separator), value, asciiOnly), ','
		}
		buf = append(buf, ']')
	}
	return append(buf, '}')
}

func appendHeaderText(buf, text []byte, asciiOnly bool) []byte {
	value := Value{Kind: String, Bytes: text}
	switch {
	case text == nil:
		value.Kind = Null
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 || asciiOnly && utf8.RuneCount(text) < len(text):
		value.Kind = Bytes
	}
	return value.AppendJSON(buf)
}
