package loader

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
)

// metadata is a column that is filled from the message and not from its records.
type metadata struct {
	name    string
	sqlType string // as expressions see it
	// fill sets v, whose bytes it may reuse from the last message.
	fill func(v *record.Value, run *record.Run, m *record.Message)
}

const (
	keyColumn       = "kafka_key"
	offsetColumn    = "kafka_offset"
	schemaColumn    = "kafka_schema"
	timestampColumn = "kafka_timestamp"
	valueColumn     = "kafka_value"
)

// cheapMetadata is how many of metadataColumns are only a message's position and time.
const cheapMetadata = 4

var metadataColumns = []metadata{
	{"kafka_topic", "text", func(v *record.Value, run *record.Run, _ *record.Message) {
		*v = record.Value{Kind: record.String, Bytes: append(v.Bytes[:0], run.Topic...)}
	}},
	{"kafka_partition", "integer", func(v *record.Value, run *record.Run, _ *record.Message) {
		*v = record.Value{Kind: record.Int, Int: int64(run.Partition)}
	}},
	{offsetColumn, "bigint", func(v *record.Value, _ *record.Run, m *record.Message) {
		*v = record.Value{Kind: record.Int, Int: m.Offset}
	}},
	{timestampColumn, "timestamptz", func(v *record.Value, _ *record.Run, m *record.Message) {
		*v = record.Value{Kind: record.Timestamp, Unit: record.Millis, Int: m.Timestamp}
		if m.Timestamp < 0 {
			v.Kind = record.Null
		}
	}},
	{keyColumn, "text", func(v *record.Value, _ *record.Run, m *record.Message) {
		*v = bytesOrNull(m.Key)
	}},
	{"kafka_headers", "jsonb", func(v *record.Value, _ *record.Run, m *record.Message) {
		*v = record.Value{Kind: record.Nested, Bytes: m.Headers.AppendJSON(v.Bytes[:0], false)}
	}},
	{valueColumn, "bytea", func(v *record.Value, _ *record.Run, m *record.Message) {
		*v = bytesOrNull(m.Value)
	}},
	{schemaColumn, "text", func(v *record.Value, _ *record.Run, _ *record.Message) {
		*v = record.Value{Kind: record.Null} // until a record has a name
	}},
}

// metadataNamed returns an index into metadataColumns, or -1.
func metadataNamed(name string) int {
	return slices.IndexFunc(metadataColumns, func(m metadata) bool { return strings.EqualFold(m.name, name) })
}

// FilledType returns the type of a column that a load fills from the message or
// with the whole record, and so from no field. For any other name it returns "".
func FilledType(name string) string {
	if i := metadataNamed(name); i >= 0 {
		return metadataColumns[i].sqlType
	}
	if strings.EqualFold(name, wholeRecordColumn) {
		return "jsonb"
	}
	return ""
}

// checkTimestampZone refuses a configuration in which every record would be rejected for its message's timestamp.
func checkTimestampZone(table *sink.Table, list *columnList, rules record.Rules) error {
	for _, item := range list.items {
		if !rules.ZoneInDoubt() || !strings.EqualFold(item.Name, timestampColumn) || item.FillerType != "" || item.Expression != "" {
			continue
		}
		if c, err := table.Find(item.Name); err == nil && c.IsLocalTime() {
			return fmt.Errorf("column %s has no time zone, and the database's is %s; make it timestamptz, or give the parser the parameter timezone", c.Name, rules.Database.Zone)
		}
	}
	return nil
}

func bytesOrNull(b []byte) record.Value {
	if b == nil {
		return record.Value{Kind: record.Null}
	}
	return record.Value{Kind: record.Bytes, Bytes: b}
}

// keyReader fills kafka_key as key_format says.
type keyReader struct {
	decoder record.Decoder
	slot    int
	row     record.Row
	// orHex gives a key that cannot be read as \x and hex digits, and rejects nothing for it.
	orHex bool
	hex   []byte
}

// newKeyReader returns nil if no column takes the key, which is then never read.
func newKeyReader(format *parser.Parser, list *columnList) (*keyReader, error) {
	i := slices.IndexFunc(list.metadata, func(m metadata) bool { return m.name == keyColumn })
	if i < 0 {
		return nil, nil
	}
	decoder, err := format.BindKey([]record.Field{{Name: keyColumn, Whole: true}})
	return &keyReader{decoder: decoder, slot: len(list.fields) + i, orHex: list.keyIsUnnamed}, err
}

// fill returns an error of class Record if the key cannot be read.
func (k *keyReader) fill(ctx context.Context, key []byte, of record.Metadata, values []record.Value) error {
	if k == nil || key == nil {
		return nil
	}
	if err := record.Begin(ctx, k.decoder, key, of); err != nil {
		return err
	}
	k.row.Values = values[k.slot : k.slot+1]
	k.decoder.Next(&k.row)
	if k.orHex && (k.row.Err != nil || isBinary(&values[k.slot])) {
		k.hex = hex.AppendEncode(append(k.hex[:0], `\x`...), key)
		values[k.slot] = record.Value{Kind: record.String, Bytes: k.hex}
		k.row.Err = nil
	}
	return k.row.Err
}

func isBinary(v *record.Value) bool {
	return (v.Kind == record.Bytes || v.Kind == record.Text || v.Kind == record.String) && (!utf8.Valid(v.Bytes) || bytes.IndexByte(v.Bytes, 0) >= 0)
}
