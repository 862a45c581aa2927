package loader_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// modelFields are the fields of a record. Each value is JSON.
type modelFields map[string]string

const modelPlaceholder = `"__debezium_unavailable_value"`

func (f modelFields) names() []string { return slices.Sorted(maps.Keys(f)) }

func (f modelFields) with(more modelFields) modelFields {
	all := modelFields{}
	maps.Copy(all, f)
	maps.Copy(all, more)
	return all
}

func (f modelFields) json() string {
	if f == nil {
		return "null"
	}
	var members []string
	for _, name := range f.names() {
		members = append(members, fmt.Sprintf("%q:%s", name, f[name]))
	}
	return "{" + strings.Join(members, ",") + "}"
}

// sql is a field as a literal. One that has no value is NULL.
func (f modelFields) sql(name string) string {
	if value, ok := f[name]; ok && value != "null" && value != modelPlaceholder {
		return "'" + strings.Trim(value, `"`) + "'"
	}
	return "NULL"
}

// modelRowKey is a key by its number, and in one of its spellings.
type modelRowKey struct {
	number int
	fields modelFields
}

type modelOp int

const (
	opUpsert modelOp = iota
	opDelete
	opTombstone
	opTruncate
)

type modelRecord struct {
	op  modelOp
	key modelRowKey
	// before is the key of an update's old image, if it has one.
	before *modelRowKey
	// fields are those other than the key.
	fields modelFields
	// unreadable is true if a value is not of its type, or the key or the version is missing.
	unreadable bool
}

func (r *modelRecord) changesKey() bool { return r.before != nil && r.before.number != r.key.number }

func (r *modelRecord) json(debezium bool) string {
	row := r.key.fields.with(r.fields).json()
	switch {
	case !debezium:
		return row
	case r.op == opTruncate:
		return event("t", "", "")
	case r.op == opDelete:
		return event("d", row, "")
	case r.before != nil:
		return event("u", r.before.fields.json(), row)
	default:
		return event("c", "", row)
	}
}

type modelMessage struct {
	partition, offset int
	records           []modelRecord
}

// encode gives a Kafka key only to a message that is about one row.
func (m *modelMessage) encode(debezium bool) (key, value []byte) {
	first := m.records[0]
	if len(m.records) == 1 && first.op != opTruncate && !first.unreadable || first.op == opTombstone {
		key = []byte(first.key.fields.json())
	}
	if first.op != opTombstone {
		for _, r := range m.records {
			value = append(value, r.json(debezium)...)
		}
	}
	return key, value
}
