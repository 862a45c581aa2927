package json

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// object gives the members of the object at i to the fields that want them.
func (d *decoder) object(i int, parent *names.Key, s *shape, depth int) int {
	if depth >= record.MaxDepth {
		return broken
	}
	b := d.message
	// Records mostly repeat their keys in order, so the key that came next the
	// last time is tried first. That saves both scanning it and looking it up.
	guess := &parent.First
	var more bool
	for i, more = enter(b, i, '}'); more; i, more = advance(b, i, '}') {
		key := *guess
		if key != nil && hasKeyAt(b, i, key.Name) {
			i, guess = skipSpace(b, i+len(key.Name)+len(`"":`)), &key.Next
		} else {
			quoted, escaped, value := scanKey(b, i)
			if value == broken {
				return broken
			}
			name := d.unquoteKey(quoted, escaped)
			if i, key = value, d.matcher.Child(parent, name); depth == 0 && key.Next == nil {
				d.guard.Note(name)
			}
			if key.Cached && !escaped {
				*guess = key
				guess = &key.Next
			}
		}
		if s != nil {
			i = d.value(i, key, memberOf(s, key.Name), depth+1)
		} else if v, c := d.matcher.EmptySlot(key), at(b, i); v != nil && c != '{' && c != '[' && c != 'n' {
			i = d.scalar(i, key, v)
		} else {
			i = d.value(i, key, nil, depth+1)
		}
	}
	return i
}

// hasKeyAt reports whether name stands at i in quotes, with a colon right after. The name needs no escapes.
func hasKeyAt(b []byte, i int, name string) bool {
	end := i + 1 + len(name)
	return end+1 < len(b) && b[end] == '"' && b[end+1] == ':' && b[i] == '"' && string(b[i+1:end]) == name
}

// unquoteKey returns a key's text, which lasts until the next call.
func (d *decoder) unquoteKey(quoted []byte, escaped bool) []byte {
	if escaped {
		var err error
		if d.key, err = jsontext.AppendUnquote(d.key[:0], quoted); err == nil {
			return d.key
		}
	}
	return quoted[1 : len(quoted)-1] // if it is not Unicode, no column has its name
}

func (d *decoder) array(i int, parent *names.Key, s *shape, depth int) int {
	if depth >= record.MaxDepth {
		return broken
	}
	i, more := enter(d.message, i, ']')
	for n := 0; more; n++ {
		i = d.value(i, d.matcher.Element(parent, n), s.element(n), depth+1)
		i, more = advance(d.message, i, ']')
	}
	return i
}

func (d *decoder) value(i int, key *names.Key, s *shape, depth int) (end int) {
	b := d.message
	if key.Flattened {
		d.matcher.Enter(key)
	}
	switch c := at(b, i); {
	case !key.Wanted && !key.Flattened:
		if end = skipValue(b, i, depth); key.Unreported && c != 'n' && end != broken {
			d.sample(i, key, s)
		}
		return end
	case c == '{' || c == '[':
		return d.container(i, key, s, depth)
	case c == 'n':
		if d.omitEmpty {
			d.matcher.Omit(key)
		} else {
			d.matcher.Set(key, record.Value{Kind: record.Null})
		}
		return scanWord(b, i, "null")
	case !key.Wanted:
		d.matcher.Unflattened(key)
		return skipValue(b, i, depth)
	}
	v := d.matcher.Slot(key)
	if v == nil {
		return skipValue(b, i, depth)
	}
	if end = d.scalar(i, key, v); s != nil && end != broken {
		d.convert(v, key, s)
	}
	return end
}

// sample shows a value that no field takes. An error in it rejects nothing.
func (d *decoder) sample(i int, key *names.Key, s *shape) {
	if d.problem != nil {
		return
	}
	v := d.whole(i, key, s)
	if d.problem != nil {
		v, d.problem = record.Value{}, nil
	}
	v.Untyped = d.event.schema != nil && !d.event.schema.given()
	d.matcher.Sample(key, v)
}

// whole returns the well-formed value at i, of whatever kind.
func (d *decoder) whole(i int, key *names.Key, s *shape) (v record.Value) {
	switch d.message[i] {
	case 'n':
		v.Kind = record.Null
	case '{', '[':
		v = d.nested(i, skipValue(d.message, i, 0), key, s)
	default:
		if d.scalar(i, key, &v); s != nil {
			d.convert(&v, key, s)
		}
	}
	return v
}

// scalar reads a string, a number or a boolean into v, which is zero.
func (d *decoder) scalar(i int, key *names.Key, v *record.Value) (end int) {
	switch b := d.message; at(b, i) {
	case '"':
		var escaped bool
		if end, escaped = scanString(b, i); escaped {
			v.Kind, v.Bytes = record.String, d.unquote(b[i:end], key)
		} else if end != broken {
			v.Kind, v.Bytes = record.String, b[i+1:end-1]
		}
	case 't':
		v.Kind, v.Int, end = record.Bool, 1, scanWord(b, i, "true")
	case 'f':
		v.Kind, end = record.Bool, scanWord(b, i, "false")
	default:
		if end = scanNumber(b, i); end != broken {
			v.Kind, v.Bytes = record.Number, b[i:end]
		}
	}
	return end
}

func (d *decoder) unquote(quoted []byte, key *names.Key) []byte {
	start := len(d.scratch)
	var err error
	if d.scratch, err = jsontext.AppendUnquote(d.scratch, quoted); err != nil {
		d.fail(fault.InvalidText.Errorf("the string of key %q is not Unicode: it has invalid UTF-8 or half of a surrogate pair: %.64q",
			fault.Public(key.Name), quoted[1:len(quoted)-1]))
	}
	return d.scratch[start:]
}

// container reads an object or an array, which goes whole into a field of its
// name and in parts into the fields that are flattened from it.
func (d *decoder) container(start int, key *names.Key, s *shape, depth int) (end int) {
	switch isObject := d.message[start] == '{'; {
	case key.Flattened && isObject && d.flattenMaps:
		end = d.object(start, key, s, depth)
	case key.Flattened && !isObject && d.flattenArrays:
		end = d.array(start, key, s, depth)
	default:
		d.matcher.Unflattened(key)
		end = skipValue(d.message, start, depth)
	}
	if key.Exploded && d.message[start] == '[' {
		d.explodedShape, s = s, nil // each element is converted when it is read
	}
	if key.Wanted && end != broken {
		d.mayWrap = true
		d.matcher.Set(key, d.nested(start, end, key, s))
	}
	return end
}

// nested returns a well-formed object or array, with any logical types in it converted to text.
func (d *decoder) nested(start, end int, key *names.Key, s *shape) (v record.Value) {
	switch used := len(d.rendered); {
	case s == nil:
		v = record.Value{Kind: record.Nested, Bytes: d.message[start:end]}
	case s.means.Kind != record.Absent:
		d.logical(start, key, s, &v)
	default:
		d.render(start, key, s)
		v = record.Value{Kind: record.Nested, Bytes: d.rendered[used:]}
	}
	return v
}
