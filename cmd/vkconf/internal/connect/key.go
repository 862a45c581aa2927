package connect

import (
	"regexp"
	"strings"

	"github.com/vkconf/vkconf/loadspec"
)

var keyConverter = regexp.MustCompile(`^key\.converter(\.|$)`)

var kafkaKey = []string{"__connect_topic", "__connect_partition", "__connect_offset"}

// key arranges for the key columns to be filled, and returns their names if the connector gives them.
func (t *translation) key(columns []column) (names []string) {
	if t.keyMode != "record_key" || t.keyFromValue != nil {
		t.ignore(keyConverter)
	}
	switch names = t.keyFields; t.keyMode {
	case "kafka":
		if len(names) != len(kafkaKey) || t.isDebezium {
			names = kafkaKey
		}
		for i, sql := range []string{t.topicSQL(), "kafka_partition", "kafka_offset"} {
			t.edit(names[i], func(origin, column) origin { return origin{sql: sql} })
		}
	case "record_value":
		for _, name := range names {
			t.keep(name, name, t.unfiltered)
		}
	case "record_key":
		return t.recordKey(columns)
	default:
		return nil
	}
	return names
}

// keep fills a key column from a field, whatever the sink's own lists of fields say.
func (t *translation) keep(name, field string, from func(string, column) origin) {
	if t.value != nil || !t.same(name, field) {
		t.edit(name, func(_ origin, c column) origin { return from(field, c) })
	}
}

// keyNames returns the columns that the message's key fills. With none, they are the primary key's.
func (t *translation) keyNames(columns []column) []string {
	switch {
	case len(t.keyFields) > 0:
		return t.keyFields
	case t.keyIsBare:
		t.refuse(t.keyFieldsKey, "a key that is a single value needs the name of its column")
	case t.keyField != "":
		return []string{t.keyField}
	case t.keyFromValue != nil:
		return t.keyFromValue
	case columns != nil && len(primaryKey(columns)) == 0:
		t.refuse(t.keyFieldsKey, "the table has no primary key, so name the key's fields here")
	}
	return primaryKey(columns)
}

func (t *translation) recordKey(columns []column) []string {
	names := t.keyNames(columns)
	var fields []string
	for _, name := range names {
		field := name
		if t.keyIsBare {
			field = t.keyField
		}
		switch own := (origin{field: field}); {
		case t.keyFromValue != nil:
			t.keep(name, field, t.keyValue)
		case t.values.parser == wholeMessage: // which has no fields for the key to fill
			t.edit(name, func(_ origin, c column) origin { return origin{sql: "kafka_key::" + c.Type} })
		default:
			if !t.same(name, field) { // key_fields then fills a filler
				own.sql = own.expression()
			}
			t.keep(name, field, func(string, column) origin { return own })
			fields = append(fields, loadspec.QuoteName(field))
		}
	}
	if t.keyFromValue == nil {
		t.readKeys(fields)
	}
	return names
}

func (t *translation) readKeys(fields []string) {
	key := t.converter("key.converter")
	switch {
	case t.values.parser == wholeMessage && key.parser != wholeMessage && key.parser != "":
		t.refuse("key.converter", "beside values that are strings or bytes, a key must be a string or a number")
	case key.wrapped && !t.values.wrapped && !t.events:
		key.refuse("schemas.enable", "a key with its schema can be read only beside values with theirs")
	case key.registry != "" && t.values.registry == "":
		t.parameter("schema_registry_url", key.registry)
	case key.registry != "" && key.registry != t.values.registry:
		key.refuse("schema.registry.url", "keys and values must be in one registry")
	}
	if t.parameter("key_format", key.keyFormat); len(fields) > 0 {
		t.parameter("key_fields", strings.Join(fields, ","))
	}
}
