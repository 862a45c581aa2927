package load

import (
	"github.com/vkconf/vkconf/internal/target"
	"github.com/vkconf/vkconf/parser/record"
)

// metadata is a column that is filled from the message and not from its records.
type metadata struct {
	name    string
	sqlType string // as expressions see it
	// fill sets v, whose bytes it may reuse from the last message.
	fill func(v *record.Value, run *record.Run, m *record.Message)
}

var metadataColumns = []metadata{
	{"kafka_topic", "text", func(v *record.Value, run *record.Run, _ *record.Message) {
		*v = record.Value{Kind: record.String, Bytes: append(v.Bytes[:0], run.Topic...)}
	}},
	{"kafka_partition", "integer", func(v *record.Value, run *record.Run, _ *record.Message) {
		*v = record.Value{Kind: record.Int, Int: int64(run.Partition)}
	}},
	{"kafka_offset", "bigint", func(v *record.Value, _ *record.Run, m *record.Message) {
		*v = record.Value{Kind: record.Int, Int: m.Offset}
	}},
	{"kafka_timestamp", "timestamptz", func(v *record.Value, _ *record.Run, m *record.Message) {
		*v = record.Value{Kind: record.Timestamp, Unit: record.Millis, Int: m.Timestamp}
		if m.Timestamp < 0 {
			v.Kind = record.Null
		}
	}},
	{"kafka_key", "text", func(v *record.Value, _ *record.Run, m *record.Message) {
		*v = bytesOrNull(m.Key)
	}},
	{"kafka_headers", "jsonb", func(v *record.Value, _ *record.Run, m *record.Message) {
		*v = record.Value{Kind: record.Nested, Bytes: target.AppendHeaders(v.Bytes[:0], m.Headers, false)}
	}},
	{"kafka_value", "bytea", func(v *record.Value, _ *record.Run, m *record.Message) {
		*v = bytesOrNull(m.Value)
	}},
}

func bytesOrNull(b []byte) record.Value {
	if b == nil {
		return record.Value{Kind: record.Null}
	}
	return record.Value{Kind: record.Bytes, Bytes: b}
}
