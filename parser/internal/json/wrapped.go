package json

import (
	"bytes"
	"iter"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

// Some producers wrap a value in an object whose key names its type. These are the values of the parameter unwrap.
const (
	unwrapMongoDB = "mongodb" // Extended JSON: {"$oid": "..."}
	unwrapAvro    = "avro"    // a union in Avro's JSON encoding: {"string": "a"}
	unwrapNone    = "none"
)

// unwrappedBody is body for a copy of the object that has plain values in place of the wrapped ones.
func (d *decoder) unwrappedBody(start int, s *shape) (end int) {
	if end = skipValue(d.message, start, 0); end == broken {
		return broken
	}
	message := d.message
	// A record of one field looks like a wrapper.
	name, inner := soleMember(message, start)
	if d.unwrapping == unwrapAvro && isFullName(name) && message[inner] == '{' {
		start = inner
	}
	d.plain, _ = appendInside(d.plain[:0], message, start, d.unwrapping)
	d.message = d.plain
	d.plainBody(0, s)
	d.message = message
	return end
}

// appendPlain appends the well-formed value at i, with every wrapper in it removed.
func appendPlain(buf, b []byte, i int, unwrapping string) (appended []byte, end int) {
	switch {
	case b[i] != '{':
	case unwrapping == unwrapMongoDB:
		if out, ok := appendExtended(buf, b, i); ok {
			return out, skipValue(b, i, 0)
		}
	default:
		if name, inner := soleMember(b, i); isBranch(name, at(b, inner)) {
			if string(name) == "bytes" {
				buf = appendAvroBytes(buf, b, inner)
			} else {
				buf, _ = appendInside(buf, b, inner, unwrapping)
			}
			return buf, skipValue(b, i, 0)
		}
	}
	return appendInside(buf, b, i, unwrapping)
}

// appendInside is appendPlain for a value that is not itself a wrapper.
func appendInside(buf, b []byte, i int, unwrapping string) (appended []byte, end int) {
	opening := b[i]
	if opening != '{' && opening != '[' {
		end = skipValue(b, i, 0)
		return append(buf, b[i:end]...), end
	}
	closing := opening + ']' - '['
	buf = append(buf, opening)
	var more bool
	for i, more = enter(b, i, closing); more; i, more = advance(b, i, closing) {
		if opening == '{' {
			quoted, _, value := scanKey(b, i)
			buf, i = append(append(buf, quoted...), ':'), value
		}
		buf, i = appendPlain(buf, b, i, unwrapping)
		buf = append(buf, ',')
	}
	return format.Close(buf, closing), i
}

// firstMember returns the first key of the well-formed value at i, if it is an object, and where its value is.
func firstMember(b []byte, i int) (name []byte, value int) {
	if at(b, i) != '{' {
		return nil, broken
	}
	quoted, _, value := scanKey(b, skipSpace(b, i+1))
	if value == broken {
		return nil, broken
	}
	return quoted[1 : len(quoted)-1], value
}

// soleMember is firstMember for an object that has no other.
func soleMember(b []byte, i int) (name []byte, value int) {
	if name, value = firstMember(b, i); value == broken || at(b, skipSpace(b, skipValue(b, value, 0))) != '}' {
		return nil, broken
	}
	return name, value
}

// isBranch reports whether a key names the Avro type of a value that begins with c.
func isBranch(name []byte, c byte) bool {
	switch string(name) {
	case "string", "bytes":
		return c == '"'
	case "int", "long":
		return c == '-' || c-'0' <= 9
	case "float", "double": // NaN is a string
		return c == '-' || c-'0' <= 9 || c == '"'
	case "boolean":
		return c == 't' || c == 'f'
	case "array":
		return c == '['
	case "map":
		return c == '{'
	default:
		return isFullName(name) && (c == '{' || c == '"')
	}
}

// isFullName recognises a name such as com.acme.Address. One with no namespace cannot be told from a field's.
func isFullName(name []byte) bool {
	dot := bytes.LastIndexByte(name, '.')
	return dot > 0 && at(name, dot+1)-'A' < 26 && !bytes.ContainsFunc(name, func(r rune) bool {
		return r >= utf8.RuneSelf || r != '.' && r != '_' && byte(r)-'0' > 9 && byte(r)|0x20-'a' >= 26
	})
}

// appendAvroBytes rewrites the string at i, which has a character for each byte, as PostgreSQL spells bytes.
func appendAvroBytes(buf, b []byte, i int) []byte {
	const digits = "0123456789abcdef"
	start, quoted := len(buf), b[i:skipValue(b, i, 0)]
	buf, err := jsontext.AppendUnquote(buf, quoted)
	text := buf[start:]
	if err != nil || bytes.ContainsFunc(text, func(r rune) bool { return r > 0xff }) {
		return append(buf[:start], quoted...)
	}
	buf = append(buf, `"\\x`...)
	for rest := text; len(rest) > 0; {
		r, size := utf8.DecodeRune(rest)
		buf, rest = append(buf, digits[r>>4], digits[r&0xf]), rest[size:]
	}
	return append(append(buf[:start], buf[start+len(text):]...), '"')
}

// wrapping returns the value of unwrap that the well-formed value at i needs, or "" if it is no wrapper.
func wrapping(b []byte, i int) string {
	if name, _ := firstMember(b, i); at(name, 0) == '$' {
		if _, ok := appendExtended(nil, b, i); ok {
			return unwrapMongoDB
		}
	} else if name, inner := soleMember(b, i); isBranch(name, at(b, inner)) {
		return unwrapAvro
	}
	return ""
}

// Wrappings yields each key of a well-formed object whose value is not null, with the value of unwrap that it needs, or "".
func Wrappings(object []byte) iter.Seq2[string, string] {
	return func(yield func(key, unwrap string) bool) {
		if name, inner := soleMember(object, 0); isFullName(name) && object[inner] == '{' {
			yield("", unwrapAvro)
			return
		}
		for i, more := enter(object, 0, '}'); more && at(object, 0) == '{'; i, more = advance(object, i, '}') {
			quoted, _, value := scanKey(object, i)
			if i = skipValue(object, value, 0); object[value] != 'n' && !yield(string(quoted[1:len(quoted)-1]), wrapping(object, value)) {
				return
			}
		}
	}
}

// checkWrapped rejects a wrapped scalar that would be stored whole, in a column that is meant for the scalar.
func (d *decoder) checkWrapped() error {
	for slot := range d.fields {
		v, i := &d.values[slot], 0
		switch holds := d.fields[slot].Holds; {
		case v.Kind != record.Nested || holds == record.Anything:
			continue
		case holds == record.Scalars && v.Bytes[0] == '[':
			i = skipSpace(v.Bytes, 1)
		}
		if _, inner := firstMember(v.Bytes, i); at(v.Bytes, inner) == '{' && at(v.Bytes, skipSpace(v.Bytes, i+1)+1) != '$' {
			continue // an Avro record or map, which may be meant to be stored as text
		}
		if unwrap := wrapping(v.Bytes, i); unwrap != "" {
			return fault.AmbiguousValue.Errorf("the value %.64s for column %q is wrapped in the name of its type; give unwrap='%s' to load what is inside, or 'none' to load it whole",
				v.Bytes, fault.Public(d.fields[slot].Name), fault.Public(unwrap))
		}
	}
	return nil
}
