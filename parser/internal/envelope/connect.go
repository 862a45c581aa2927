package envelope

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/vkconf/vkconf/parser/record"
)

var connect = Envelope{Name: "connect", Title: "Kafka Connect's envelope", Wrapper: true, hintKeys: []string{"schema", "payload"}}

// The names that Kafka Connect's schemas give to decimals.
const (
	FixedDecimal    = "org.apache.kafka.connect.data.Decimal"
	VariableDecimal = "io.debezium.data.VariableScaleDecimal"
)

const bitString = "io.debezium.data.Bits"

// ConnectType is a type of Kafka Connect's, in whichever format its schema came.
type ConnectType struct {
	// Type is as the JSON converter spells it, such as int32 or struct.
	Type, Name string
	Parameters map[string]any
	// Items is the type of an array's elements.
	Items *ConnectType
}

// parameter returns a parameter that is a whole number.
func (c *ConnectType) parameter(name string) (n int, given bool) {
	parsed, err := strconv.ParseInt(fmt.Sprint(c.Parameters[name]), 10, 32)
	return int(parsed), err == nil
}

// sourceType returns the source column's type in upper case, which column.propagate.source.type adds.
func (c *ConnectType) sourceType() string {
	name, _ := c.Parameters["__debezium.source.column.type"].(string)
	return strings.ToUpper(name)
}

// counts are the types that are written as a whole number.
var counts = map[string]record.Value{
	"org.apache.kafka.connect.data.Date":      {Kind: record.Date},
	"org.apache.kafka.connect.data.Time":      {Kind: record.Time, Unit: record.Millis},
	"org.apache.kafka.connect.data.Timestamp": {Kind: record.Timestamp, Unit: record.Millis},

	"io.debezium.time.Date":           {Kind: record.Date},
	"io.debezium.time.Time":           {Kind: record.Time, Unit: record.Millis},
	"io.debezium.time.MicroTime":      {Kind: record.Time, Unit: record.Micros},
	"io.debezium.time.NanoTime":       {Kind: record.Time, Unit: record.Nanos},
	"io.debezium.time.Timestamp":      {Kind: record.LocalTimestamp, Unit: record.Millis},
	"io.debezium.time.MicroTimestamp": {Kind: record.LocalTimestamp, Unit: record.Micros},
	"io.debezium.time.NanoTimestamp":  {Kind: record.LocalTimestamp, Unit: record.Nanos},
	"io.debezium.time.MicroDuration":  {Kind: record.Time, Unit: record.Micros},
	"io.debezium.time.NanoDuration":   {Kind: record.Time, Unit: record.Nanos},
}

// longestBits keeps a schema from turning one byte into megabytes of zeros.
const longestBits = 1024

// Meaning is how to read a scalar of a [ConnectType].
type Meaning struct {
	// Value has the kind, unit and scale. It is absent if the value means what it says.
	record.Value
	// Scaleless is true of a decimal whose schema has no scale.
	Scaleless bool
	Repair    Repair
}

// Meaning returns what the type's name and parameters say of its values. [record.Text] is JSON in a string.
func (c *ConnectType) Meaning() (m Meaning) {
	switch count, counted := counts[c.Name]; {
	case counted:
		if m.Value, m.Repair = count, repairInfinity; m.Kind == record.Timestamp && c.sourceType() != "" {
			m.Kind = record.LocalTimestamp // Debezium uses Connect's type only for columns with no zone
		}
	case c.Name == FixedDecimal || c.Name == VariableDecimal:
		scale, given := c.parameter("scale")
		m.Kind, m.Scale, m.Scaleless = record.Decimal, int32(scale), !given
	case c.Name == "io.debezium.data.Json" || c.Name == "io.confluent.connect.jdbc.data.Json":
		m.Kind = record.Text
	case strings.HasPrefix(c.Name, "io.debezium.time.Iso"):
		m.Kind, m.Repair = record.String, repairZone
	case c.Name == bitString:
		// A varbit's is only its limit.
		if length, _ := c.parameter("length"); length > 0 && length <= longestBits && c.sourceType() != "VARBIT" {
			m.Scale = int32(length)
		}
		m.Kind = record.Bits
	case c.Type == "int64" && c.isUnsignedBigint():
		m.Kind, m.Repair = record.Int, repairSign
	case c.Type == "bytes":
		m.Kind = record.Bytes
	}
	return m
}

func (c *ConnectType) isUnsignedBigint() bool {
	return strings.HasPrefix(c.sourceType(), "BIGINT UNSIGNED")
}

// Repair undoes what Debezium does to a value that its type cannot hold. The zero Repair is none.
type Repair uint8

const (
	repairInfinity Repair = iota + 1 // a date far away
	repairZone                       // a Z after a time that has no zone
	repairSign                       // a BIGINT UNSIGNED that has overflowed
)

// Apply repairs a value, which may then borrow from scratch.
func (r Repair) Apply(v *record.Value, scratch []byte) []byte {
	switch {
	case r == repairInfinity:
		v.RestoreInfinity()
	case r == repairZone:
		v.Bytes = bytes.TrimSuffix(v.Bytes, []byte{'Z'})
	case r == repairSign && v.Int < 0:
		start := len(scratch)
		scratch = strconv.AppendUint(scratch, uint64(v.Int), 10)
		*v = record.Value{Kind: record.Number, Bytes: scratch[start:]}
	}
	return scratch
}

// AppendInner appends a value of a typed format as part of a nested one.
// Such a format has Text only where its schema says that a string holds JSON.
func AppendInner(buf []byte, v *record.Value) []byte {
	if v.Kind == record.Text && jsontext.Value(v.Bytes).IsValid() {
		return append(buf, v.Bytes...)
	}
	return v.AppendJSON(buf)
}
