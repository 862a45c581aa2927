package loader

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
)

// keyColumns fills some of a record's fields from the message's key.
type keyColumns struct {
	slots   []int
	decoder record.Decoder
	row     record.Row
	// column is the one that a key which is no record would fill, if that takes only scalars.
	column *sink.Column
	// guessed is true if key_format is not given, so that such a key is only assumed to be text.
	guessed bool

	// What the rows so far have shown: that a key was the column's text, that one was not,
	// and that the last one which looked wrapped was the text as it stood.
	agreed, differed, literal bool
	text                      []byte
}

// newKeyColumns returns nil for no slots. With onlyRecords, a key must name its fields.
func newKeyColumns(format *parser.Parser, table *sink.Table, list *columnList, slots []int, onlyRecords bool) (k *keyColumns, err error) {
	if len(slots) == 0 {
		return nil, nil
	}
	var fields []record.Field
	for _, slot := range slots {
		f := &list.fields[slot]
		fields = append(fields, record.Field{Name: f.Name, From: f.From, TakesSimilar: f.TakesSimilar})
	}
	if onlyRecords { // a lone field would take any key
		fields = append(fields, record.Field{Whole: true})
	}
	k = &keyColumns{slots: slots, row: record.Row{Values: make([]record.Value, len(fields))}, guessed: !format.HasKeyFormat()}
	if c, err := table.Find(fields[0].Name); err == nil && len(fields) == 1 && list.items[slots[0]].FillerType == "" && c.IsScalar() {
		k.column = c
	}
	k.decoder, err = format.BindKey(fields)
	return k, err
}

// namedKeyColumns returns those of the parameter key_fields.
func namedKeyColumns(format *parser.Parser, table *sink.Table, list *columnList) (*keyColumns, error) {
	var slots []int
	for _, name := range format.KeyFields() {
		slot := slices.IndexFunc(list.fields, func(f record.Field) bool { return f.Name == name })
		if slot < 0 {
			slot = slices.IndexFunc(list.fields, func(f record.Field) bool { return strings.EqualFold(f.Name, name) })
		}
		if slot < 0 {
			return nil, fmt.Errorf("key_fields names %s, which is not among the columns loaded", name)
		}
		slots = append(slots, slot)
	}
	return newKeyColumns(format, table, list, slots, false)
}

// countLacking returns how many of the fields are absent from a record.
func (k *keyColumns) countLacking(values []record.Value) (n int) {
	if k == nil {
		return 0
	}
	for _, slot := range k.slots {
		if isLacking(&values[slot]) {
			n++
		}
	}
	return n
}

func isLacking(v *record.Value) bool { return v.Kind == record.Absent && !v.Unavailable }

// fill fills the fields that are absent. An error of class Record means that the key cannot be read.
func (k *keyColumns) fill(ctx context.Context, key []byte, of record.Metadata, values []record.Value) error {
	if err := k.read(ctx, key, of); err != nil {
		return err
	}
	if k.column != nil {
		if err := k.checkScalar(ctx, key, of); err != nil {
			return err
		}
	}
	for i, slot := range k.slots {
		if isLacking(&values[slot]) {
			values[slot] = k.row.Values[i]
		}
	}
	return nil
}

func (k *keyColumns) read(ctx context.Context, key []byte, of record.Metadata) error {
	if err := record.Begin(ctx, k.decoder, key, of); err != nil {
		return err
	}
	k.decoder.Next(&k.row)
	return k.row.Err
}

// checkScalar refuses a key that is probably not the column's value, since it would silently name another row.
func (k *keyColumns) checkScalar(ctx context.Context, key []byte, of record.Metadata) error {
	v, name := &k.row.Values[0], fault.Public(k.column.Name)
	asText := k.guessed && v.Kind == record.Bytes && len(v.Bytes) == len(key)
	switch {
	case k.literal && looksWrapped(key):
		return nil
	case v.Kind == record.Nested && v.Bytes[0] == '[' && bytes.HasSuffix(bytes.TrimSpace(key), v.Bytes):
		if err := k.read(ctx, v.Bytes[1:len(v.Bytes)-1], of); err != nil || v.Kind == record.Nested {
			return fault.InvalidKey.Errorf("the key %.40q is an array, and column %s takes a single value", key, name)
		}
		return nil
	case !asText:
		return nil
	case bytes.HasPrefix(key, connectStruct) && looksWrapped(key):
		return fault.InvalidKey.Errorf("the key %.40q is a struct that Kafka Connect's StringConverter has printed; "+
			"use its JsonConverter for keys, or if column %s holds that very text, give key_format='text'", key, name)
	case looksWrapped(key):
		return fault.InvalidKey.Errorf("the key %.40q may be JSON, or the very text of column %s; give key_format='json' or 'text'", key, name)
	case k.differed && !k.agreed:
		return fault.InvalidKey.Errorf("the keys of the rows before it are not the text of column %s; if %.40q is, give key_format='text'", name, key)
	default:
		return nil
	}
}

var connectStruct = []byte("Struct{")

// looksWrapped reports whether a key is a JSON string or array, or a struct as Kafka Connect prints it.
func looksWrapped(key []byte) bool {
	if len(key) > 0 && (key[0] == '"' || key[0] == '[') {
		return json.Valid(key)
	}
	return bytes.HasPrefix(key, connectStruct) && key[len(key)-1] == '}'
}

// observe learns from a row whether the keys are its column's text.
func (k *keyColumns) observe(key []byte, values []record.Value) {
	if k == nil || k.column == nil || len(key) == 0 || key[0] == '{' || key[0] == 0 {
		return
	}
	mayBeWrapped := key[0] == '"' || key[0] == '[' || bytes.HasPrefix(key, connectStruct)
	v := &values[k.slots[0]]
	if k.agreed && !mayBeWrapped || v.Kind == record.Absent || v.Kind == record.Null {
		return
	}
	k.text = v.AppendText(k.text[:0])
	// A number may be padded in one and not in the other.
	same := bytes.Equal(bytes.TrimLeft(bytes.TrimSpace(key), "+0"), bytes.TrimLeft(bytes.TrimSpace(k.text), "+0"))
	if mayBeWrapped {
		k.literal = same
	}
	k.agreed, k.differed = k.agreed || same, k.differed || !same && k.column.HasOneSpelling()
}
