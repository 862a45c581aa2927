package ingest

import (
	"iter"
	"slices"

	"github.com/vkconf/vkconf/parser/record"
)

// renames finds the fields that a schema has renamed. A name and its alias are one field, unless some schema has both.
type renames struct {
	// aliases has each alias's name.
	aliases map[string]string
	schemas []map[string]bool
}

func (r *renames) add(schema iter.Seq[record.Declaration]) {
	if r.aliases == nil {
		r.aliases = map[string]string{}
	}
	names := map[string]bool{}
	for declared := range schema {
		names[declared.Name] = true
		for _, alias := range declared.Aliases {
			r.aliases[alias] = declared.Name
		}
	}
	r.schemas = append(r.schemas, names)
}

// merge gives each renamed field one column, of its later name.
func (r *renames) merge(fields []*field, byName map[string]*field) []*field {
	into := map[string]string{}
	return slices.DeleteFunc(fields, func(old *field) bool {
		name, renamed := r.aliases[old.name]
		for into[name] != "" {
			name = into[name]
		}
		if !renamed || name == old.name || slices.ContainsFunc(r.schemas, func(has map[string]bool) bool { return has[name] && has[old.name] }) {
			return false
		}
		into[old.name] = name
		later := byName[name]
		later.declared, later.records = append(later.declared, old.declared...), later.records+old.records
		return true
	})
}
