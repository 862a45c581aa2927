package ingest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/parser/record/sqltype"
	"github.com/vkconf/vkconf/sink/infer"
)

// maxFields is as many columns as a row is sure to have room for.
const maxFields = 300

// field is what a sample says of one key or position.
type field struct {
	name string
	// inKey is true of a field that only the messages' keys have.
	inKey bool
	// records counts those that have the key.
	records  int
	declared []sqltype.Type
	values   []record.Value // none is null

	// sqlType is its column's, and why explains it.
	sqlType sqltype.Type
	why     string
}

// inferred weighs the field's schemas and values.
func (f *field) inferred(options infer.Options) *infer.Field {
	inferred := &infer.Field{Name: f.name, Options: options}
	for _, t := range f.declared {
		inferred.Declare(t)
	}
	for i := range f.values {
		inferred.Add(&f.values[i])
	}
	return inferred
}

// readFields finds the fields, and then their values.
func (g *guess) readFields(ctx context.Context) (err error) {
	if g.format, err = g.newParser(); err != nil {
		return err
	}
	if g.format.Positional() {
		if g.width = cmp.Or(g.width, g.format.Width()); g.width == 0 && !g.traits().CSV { // its dialect is not ours to choose
			s, err := g.split(ctx, g.parser)
			if err != nil {
				return err
			}
			g.width = s.width
		}
		for i := range g.width {
			g.fields = append(g.fields, &field{name: numbered(i)})
		}
	} else if err := g.findKeys(ctx); err != nil {
		return err
	}
	var wanted []record.Field
	for _, f := range g.fields {
		wanted = append(wanted, record.Field{Name: f.name})
	}
	if g.tooManyKeys || len(wanted) == 0 {
		wanted = append(wanted, wholeRecord...)
	}

	var good, bad int
	var reason error
	err = g.each(ctx, wanted, func(d *decoded) {
		switch {
		case errors.Is(d.Err, record.ErrHeaderLine) && !g.format.Positional():
		case d.Err != nil:
			bad, reason = bad+1, cmp.Or(reason, d.Err)
		case d.Op == record.Insert:
			good++
			for i, f := range g.fields {
				f.add(d.Values[i])
			}
		}
	})
	if g.traits().Verbatim && len(g.fields) == 1 {
		g.fields[0].declared = []sqltype.Type{g.wholeType()}
	}
	// Lines that end in a delimiter have last fields with no name and no value.
	for n := len(g.fields); !g.format.Positional() && n > 1 && g.fields[n-1].name == numbered(n-1) && len(g.fields[n-1].values) == 0 && g.width > 0; n-- {
		g.fields = g.fields[:n-1]
	}
	switch {
	case err != nil:
		return err
	case bad > 0 && (good == 0 || !g.parserGiven && !few(bad, good+bad)):
		return fmt.Errorf("%s cannot read %d of %d sampled records; say how with --parser and --parser-parameters. The first: %w", g.parserName(), bad, good+bad, reason)
	case good == 0 || len(g.fields) == 0 && !g.tooManyKeys:
		return errEmpty
	case bad > 0:
		g.note("%d of %d sampled records cannot be read, and will be kept as rejects. The first: %v", bad, good+bad, reason)
	}
	return g.readKeyFields(ctx)
}

func (g *guess) parserName() string { return cmp.Or(g.parser, "DELIMITED") }

func (f *field) add(v record.Value) {
	if v.Kind != record.Absent && v.Kind != record.Null {
		v.Bytes = bytes.Clone(v.Bytes)
		f.values = append(f.values, v)
	}
}

// findKeys lists the outermost keys in the order in which they come, the schema's first.
func (g *guess) findKeys(ctx context.Context) error {
	byName := map[string]*field{}
	named := func(name string) *field {
		if byName[name] == nil {
			byName[name] = &field{name: name}
			g.fields = append(g.fields, byName[name])
		}
		return byName[name]
	}
	var records int
	schemas, renamed := map[record.SchemaRef]bool{}, renames{}
	err := g.each(ctx, wholeRecord, func(d *decoded) {
		if d.Err != nil || d.Op != record.Insert {
			return
		}
		records++
		if declarer, ok := d.decoder.(record.Declarer); ok && !schemas[declarer.DeclaredBy()] {
			schemas[declarer.DeclaredBy()] = true
			renamed.add(declarer.Declared())
			for declared := range declarer.Declared() {
				if f := named(declared.Name); declared.Type.Known() && !slices.Contains(f.declared, declared.Type) {
					f.declared = append(f.declared, declared.Type)
				}
			}
		}
		for _, name := range g.rowKeys(d.Values[0].Bytes, "") {
			named(name).records++
		}
	})
	g.fields = renamed.merge(g.fields, byName)
	g.shortenElementNames()
	if control := g.format.ControlKey(); control != "" {
		g.fields = slices.DeleteFunc(g.fields, func(f *field) bool { return f.name == control })
	}
	if g.tooManyKeys = len(g.fields) > maxFields && g.columns == nil; g.tooManyKeys {
		// Keys that are data, such as ids, are each in few records.
		g.fields = slices.DeleteFunc(g.fields, func(f *field) bool { return f.records <= records/10 })
		g.fields = g.fields[:min(len(g.fields), maxFields)]
	}
	return err
}

// keysOf returns the keys of a JSON object that a parser has found to be well formed.
func keysOf(object []byte) (keys []string) {
	for key := range membersOf(object) {
		keys = append(keys, key)
	}
	return keys
}

func membersOf(object []byte) iter.Seq2[string, jsontext.Value] {
	return func(yield func(string, jsontext.Value) bool) {
		d := jsontext.NewDecoder(bytes.NewBuffer(object), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
		if opening, err := d.ReadToken(); err != nil || opening.Kind() != '{' {
			return
		}
		for d.PeekKind() == '"' {
			token, _ := d.ReadToken()
			key := token.String()
			if value, err := d.ReadValue(); err != nil || !yield(key, value) {
				return
			}
		}
	}
}
