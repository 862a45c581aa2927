package ingest

import (
	"bytes"
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink/infer"
)

// readKeyFields adds the fields that only the messages' keys have, before all others.
func (g *guess) readKeyFields(ctx context.Context) (err error) {
	if g.keysAreJSON() {
		g.params = append(g.params, "key_format='json'")
		if g.format, err = g.newParser(); err != nil {
			return err
		}
	}
	names := g.format.KeyFields()
	if !g.has("key_fields") && !g.format.Positional() {
		if names, err = g.onlyInKeys(ctx); err != nil {
			return err
		}
		if len(names) > 0 {
			g.params = append(g.params, "key_fields="+quote(columnList(names)))
		}
	}
	if len(names) == 0 || g.format.Positional() {
		return nil
	}
	fields, wanted := make([]*field, len(names)), make([]record.Field, len(names))
	for i, name := range names {
		fields[i], wanted[i].Name = &field{name: name, inKey: true}, name
	}
	err = g.eachKey(ctx, wanted, func(d *decoded) {
		for i, f := range fields {
			f.add(plainKey(d.Values[i], g.sample[d.message].key))
			for declared := range d.decoder.(record.Declarer).Declared() {
				if strings.EqualFold(declared.Name, f.name) && !slices.Contains(f.declared, declared.Type) {
					f.declared = append(f.declared, declared.Type)
				}
			}
		}
	})
	g.fields = append(slices.DeleteFunc(fields, func(f *field) bool { return g.hasField(f.name) }), g.fields...)
	return err
}

func (g *guess) hasField(name string) bool {
	return slices.ContainsFunc(g.fields, func(f *field) bool { return strings.EqualFold(f.name, name) })
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

var unquotedName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// columnList spells names for SQL. One that is not quoted takes a column in any letter case.
func columnList(names []string) string {
	spelt := slices.Clone(names)
	for i, name := range names {
		if !unquotedName.MatchString(name) {
			spelt[i] = pg.Name(name)
		}
	}
	return strings.Join(spelt, ",")
}

func (g *guess) countKeys(matches func(key []byte) bool) (n int) {
	for _, m := range g.sample {
		if m.key != nil && matches(m.key) {
			n++
		}
	}
	return n
}

// nearlyAllKeys reports whether so many are nearly all of the keys that are not null.
func (g *guess) nearlyAllKeys(n int) bool {
	total := g.countKeys(func([]byte) bool { return true })
	return n > 0 && few(total-n, total)
}

// keysAreJSON reports whether a keyed load's keys are JSON strings or arrays, which no row has as its text.
func (g *guess) keysAreJSON() bool {
	write := g.spec.Write
	keyed := write.Mode != loadspec.Append && (write.Mode != "" || g.format.Changes())
	if !keyed || g.has("key_format") || g.format.HasKeyFormat() || containsFold(write.Key, "kafka_key") || containsFold(g.columns, "kafka_key") {
		return false
	}
	keys := map[string]bool{}
	n := g.countKeys(func(key []byte) bool {
		keys[string(key)] = len(key) > 0 && (key[0] == '"' || key[0] == '[') && json.Valid(key)
		return keys[string(key)]
	})
	return g.nearlyAllKeys(n) && !slices.ContainsFunc(g.fields, func(f *field) bool {
		return slices.ContainsFunc(f.values, func(v record.Value) bool { return isString(v) && keys[string(v.Bytes)] })
	})
}

// onlyInKeys names the columns that the keys can fill, and the values cannot.
func (g *guess) onlyInKeys(ctx context.Context) ([]string, error) {
	var names []string
	var records int
	counts := map[string]int{}
	// A lone field would take any key.
	err := g.eachKey(ctx, slices.Concat(wholeRecord, wholeRecord), func(d *decoded) {
		records++
		for _, name := range keysOf(d.Values[0].Bytes) {
			if counts[name]++; counts[name] == 1 {
				names = append(names, name)
			}
		}
	})
	names = slices.DeleteFunc(names, func(name string) bool { return !g.nearlyAllKeys(counts[name]) })
	if len(names) == 2 && slices.Contains(names, "schema") && slices.Contains(names, "payload") {
		return nil, err // Kafka Connect's wrapper, and not the key's fields
	}
	given := g.spec.Write.Key
	if records == 0 && len(given) == 1 && g.countKeys(func([]byte) bool { return true }) == len(g.sample) {
		names = slices.Clone(given)
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		// The other fields in the keys of change events name their source.
		return g.hasField(name) || containsFold(parser.ShardFields(), name) || !g.loads(name) || g.format.Changes() && !containsFold(given, name)
	})
	return names[:min(len(names), maxKeyFields)], err
}

// maxKeyFields is as many columns as an index can have.
const maxKeyFields = 32

// loads reports whether the table has, or will have, a column that takes a field.
func (g *guess) loads(name string) bool {
	switch {
	case !fitsColumn(name):
		return false
	case len(g.spec.Columns) > 0:
		return slices.ContainsFunc(g.spec.Columns, func(c loadspec.Column) bool { return strings.EqualFold(c.Name, name) && c.Expression == "" })
	case containsFold(g.defaulted, name) && !containsFold(g.spec.Write.Key, name):
		return false // such as a serial id, which only happens to share the name
	default:
		return g.columns == nil || containsFold(g.columns, name) && !containsFold(g.identities, name)
	}
}

// eachKey visits the sample's keys that can be read.
func (g *guess) eachKey(ctx context.Context, fields []record.Field, visit func(*decoded)) (err error) {
	d := &decoded{Row: record.Row{Values: make([]record.Value, len(fields))}}
	if d.decoder, err = g.format.BindKey(fields); err != nil {
		return err
	}
	for i, m := range g.sample {
		if err := record.Begin(ctx, d.decoder, m.key, m.metadata); err != nil {
			return err
		}
		if d.message = i; d.decoder.Next(&d.Row) && d.Err == nil {
			visit(d)
		}
	}
	return nil
}

// plainKey turns a key that is text, or an array of one value, into a field whose spelling gives its type.
func plainKey(v record.Value, key []byte) record.Value {
	switch {
	case !bytes.Equal(v.Bytes, key):
	case v.Kind == record.Bytes && infer.IsText(key):
		v.Kind = record.Text
	case v.Kind == record.Nested:
		v.Kind, v.Bytes = record.Text, bytes.Trim(key, `["] `)
	}
	return v
}
