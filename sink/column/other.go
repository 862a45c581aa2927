package column

import (
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/parser/record"
)

// objectSpeller appends a JSON object as a type's own text, and reports whether it is one that stands for that type.
type objectSpeller func(buf, text []byte) ([]byte, bool)

// newOther leaves a type's text to the server, and any object that it cannot respell.
func newOther(t *Type, rules record.Rules) Encoder {
	spell := objectSpellerOf(t)
	return viaText(rules, func(buf, text []byte, kind record.Kind) ([]byte, Outcome, error) {
		if spell != nil && kind == record.Nested {
			if out, ok := spell(buf, text); ok {
				return out, ForServer, nil
			}
		}
		return append(buf, text...), ForServer, nil
	})
}

// bareName identifies an extension's type, which has no fixed OID and may be in any schema.
func bareName(t *Type) string {
	name, _, _ := strings.Cut(t.Name[strings.LastIndexByte(t.Name, '.')+1:], "(")
	return name
}

func objectSpellerOf(t *Type) objectSpeller {
	switch t.OID {
	case pgtype.PointOID:
		return new(geometry).appendPoint
	case pgtype.CircleOID:
		return new(geometry).appendCircle
	case pgtype.LineOID:
		return new(geometry).appendLine
	case pgtype.BoxOID, pgtype.LsegOID, pgtype.PathOID, pgtype.PolygonOID:
		var g geometry
		return func(buf, text []byte) ([]byte, bool) { return g.appendShape(buf, text, t.OID) }
	}
	switch bareName(t) {
	case "geometry", "geography":
		return new(geometry).appendEWKB
	case "sparsevec":
		return new(sparsevec).appendText
	default:
		return nil
	}
}

var (
	sparsevecKeys = []string{"dimensions", "vector"}
	entryKeys     = []string{"key", "value"}
)

// sparsevec reads Debezium's struct for pgvector's type.
type sparsevec struct{ reader, entries jsonReader }

func (s *sparsevec) appendText(buf, text []byte) ([]byte, bool) {
	var p [2]rawJSON
	if !s.reader.members(text, sparsevecKeys, p[:]) || p[0].isNull() || p[1].isNull() {
		return buf, false
	}
	buf = append(buf, '{')
	start := len(buf)
	ok := (p[1][0] == '[' || p[1][0] == '{') && s.entries.each(p[1], p[1][0], func(index, value rawJSON) bool {
		if index == nil {
			index, value = s.entry(value)
		}
		if len(buf) > start {
			buf = append(buf, ',')
		}
		buf = append(append(append(buf, index.text()...), ':'), value.text()...)
		return !index.isNull() && !value.isNull()
	})
	return append(append(buf, "}/"...), p[0]...), ok
}

// entry reads an entry of a map whose keys are not strings. Connect makes it a pair in JSON, and a record in Avro.
func (s *sparsevec) entry(text []byte) (key, value rawJSON) {
	var p [2]rawJSON
	n := 0
	keep := func(_, element rawJSON) bool {
		p[n%2] = element
		n++
		return true
	}
	if s.reader.members(text, entryKeys, p[:]) || s.reader.each(text, '[', keep) && n == 2 {
		return p[0], p[1]
	}
	return nil, nil
}
