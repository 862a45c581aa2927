package connect

import (
	"context"
	"strings"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/setup"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/pipeline"
)

// translation is one topic's pipeline, as it is being made.
type translation struct {
	*flow
	options    pipeline.Values
	parameters []string
	values     converter
	// events is true if the messages may be Debezium's change events.
	events bool
	// unfiltered finds a field's origin before the sink's own lists of fields apply.
	unfiltered func(string, column) origin
}

func (t *translation) parameter(name, value string) {
	t.parameters = append(t.parameters, name+"="+loadspec.QuoteString(value))
}

// translate completes the definition of a topic's pipeline. It returns false if the connector drops all of the topic.
func (s *sink) translate(ctx context.Context, env *setup.Env, d *pipeline.Definition) (loads bool, err error) {
	t := &translation{flow: s.flowOf(d.Source), options: pipeline.Values{}, values: s.converter("value.converter")}
	// Debezium's sink opens events by itself. But if a transform has worked on their fields, they are plain records.
	t.events = t.unwrapped || s.isDebezium && t.value == nil && t.separator == "" && t.keyFromValue == nil && t.values.parser != "KafkaProtobufParser"
	t.readValues()
	t.unfiltered = t.lookUp()
	t.filter(t.ownFields(s.include), t.ownFields(s.exclude))
	if len(s.include) > 0 && len(t.ownFields(s.include)) == 0 {
		t.hoist("") // the list has no field of this topic
	}
	d.Table, d.Options = s.table(t.topic), t.options

	var columns []column
	keyIsUnnamed := s.keyMode == "record_key" && len(s.keyFields) == 0 && t.keyField == "" && t.keyFromValue == nil
	if !t.dropped && len(s.refusals) == 0 && (t.value != nil || t.keyIsBare || s.keyMode == "kafka" || !s.isUTC() || keyIsUnnamed && !t.isKeyed()) {
		if columns, err = describe(ctx, env, d.Table); err != nil {
			return false, err
		}
	}
	t.writeMode(t.key(columns))
	t.columnList(columns)
	t.options["parser-parameters"] = strings.Join(t.parameters, ", ")
	return !t.dropped, nil
}

// ownFields returns the fields of a sink's list that are for this topic.
func (f *flow) ownFields(list []string) (fields []string) {
	for _, item := range list {
		if topic, field, hasTopic := strings.Cut(item, ":"); !hasTopic || !f.isDebezium {
			fields = append(fields, item)
		} else if strings.TrimSpace(topic) == f.topic {
			fields = append(fields, strings.TrimSpace(field))
		}
	}
	return fields
}

func (t *translation) readValues() {
	t.options["parser"] = t.values.parser
	if t.values.registry != "" {
		t.parameter("schema_registry_url", t.values.registry)
	}
	switch parser := t.values.parser; {
	case t.unwrapped && (parser == wholeMessage || parser == "KafkaProtobufParser"):
		t.refuse("value.converter", "change events can be read only from JSON and Avro")
	case parser == wholeMessage && t.value == nil && t.isDebezium:
		t.refuse("value.converter", "Debezium's sink needs a value with fields")
	case parser == wholeMessage && t.value == nil:
		t.hoist(t.text("string.output.value.column.name", "record_value"))
	case t.events:
		t.parameter("envelope", "debezium")
		t.parameters = append(t.parameters, "soft_deletes=true")
	case t.values.wrapped:
		t.parameter("envelope", "connect")
	}
	// Confluent's sink knows only Connect's own logical types, and stores Debezium's times as the numbers that they come as.
	if !t.isDebezium && (t.values.wrapped || t.values.registry != "" && t.values.parser != "KafkaProtobufParser") {
		t.parameters = append(t.parameters, "times_as_integers=true")
	}
	t.text("string.output.value.column.name", "")
	if t.parameter("timezone", t.zone); t.separator != "" && t.separator != "." {
		t.parameter("key_separator", t.separator)
	}
}

func (t *translation) isKeyed() bool { return t.upserts || t.deletes }

func (t *translation) writeMode(key []string) {
	eventsDelete := t.events && t.deletes && !t.dropsDeleteEvents
	tombstonesDelete := t.deletes && t.keyMode == "record_key" && t.keyFromValue == nil && !t.dropsTombstones
	switch {
	case t.keyMode == "kafka" && t.upserts: // which only kept a repeated message from being stored twice
		t.options["write-mode"] = "ignore"
	case t.isKeyed():
		t.options["write-mode"] = "upsert"
	case t.events && t.truncates && !t.unwrapped:
		t.refuse("truncate.enabled", "it can be translated only with insert.mode=upsert")
	default:
		t.options["write-mode"] = "append"
		return
	}
	t.options["tombstones"] = map[bool]string{true: "delete", false: "skip"}[tombstonesDelete]
	var names, skipped []string
	for _, name := range key {
		names = append(names, loadspec.QuoteName(t.name(name)))
	}
	if len(names) > 0 {
		t.options["key-columns"] = strings.Join(names, ", ")
	}
	if !eventsDelete {
		skipped = append(skipped, "d")
	}
	if !t.truncates || t.unwrapped {
		skipped = append(skipped, "t")
	}
	if t.events && len(skipped) > 0 {
		t.parameter("skipped_operations", strings.Join(skipped, ","))
	}
}
