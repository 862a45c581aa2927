package ingest

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/vkconf/vkconf/parser/record"
)

// rowKeys returns the fields of a whole record, or of the object at prefix in it. With explode,
// those are also the ones beside the array and the element's, each by its path.
func (g *guess) rowKeys(object []byte, prefix string) (keys []string) {
	path, separator := g.format.Exploded(), g.format.Separator()
	for key, value := range membersOf(object) {
		switch name := prefix + key; {
		case path != "" && strings.HasPrefix(strings.ToLower(path), strings.ToLower(name+separator)):
			keys = append(keys, g.rowKeys(value, name+separator)...)
		case path == "" || !strings.EqualFold(name, path):
			keys = append(keys, name)
		case value.Kind() == '{':
			keys = append(keys, g.rowKeys(value, path+separator)...)
		case value.Kind() != 'n' && !isEmptyArray(value):
			keys = append(keys, path)
		}
	}
	return keys
}

func isEmptyArray(value jsontext.Value) bool {
	return strings.Join(strings.Fields(string(value)), "") == "[]"
}

// shortenElementNames leaves the array's path only on the fields whose names the record has too.
func (g *guess) shortenElementNames() {
	if g.format.Exploded() == "" {
		return
	}
	for _, f := range g.fields {
		name, isElements := strings.CutPrefix(f.name, g.format.Exploded()+g.format.Separator())
		if isElements && !slices.ContainsFunc(g.fields, func(other *field) bool { return strings.EqualFold(other.name, name) }) {
			f.name = name
		}
	}
}

var positionColumn = newColumn{record.PositionField, "integer", "the element's position, from 1"}
