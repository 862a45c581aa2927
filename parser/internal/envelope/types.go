package envelope

import (
	"iter"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// convertAll gives a row's strings the types that its event names, if it does.
func (t *translator) convertAll(values []record.Value) error {
	if t.types == nil {
		return nil
	}
	for i := range values {
		if values[i].Kind == record.String {
			if err := t.envelope.convertValue(&t.document, &values[i], t.sourceTypes.values[i].Bytes); err != nil {
				return fault.Errorf("column %q: %w", fault.Public(t.fields[i].Name), err)
			}
		}
	}
	return nil
}

// DeclaredBy implements [record.Declarer].
func (t *translator) DeclaredBy() record.SchemaRef {
	if !t.types.isObject() {
		return t.Rows.DeclaredBy()
	}
	if t.declared == nil || *t.declared != string(t.types) {
		t.declared = new(string(t.types))
	}
	return t.declared
}

// Declared implements [record.Declarer].
func (t *translator) Declared() iter.Seq[record.Declaration] {
	if !t.types.isObject() {
		return t.Rows.Declared()
	}
	return func(yield func(record.Declaration) bool) {
		for _, m := range t.split(t.types) {
			name, _ := jsontext.AppendUnquote(nil, `"`+string(m.key)+`"`) // one that is not Unicode is mended
			if !yield(record.Declaration{Name: string(name), Type: t.envelope.declare(m.value.word())}) {
				return
			}
		}
	}
}
