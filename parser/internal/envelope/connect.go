package envelope

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/vkconf/vkconf/parser/record"
)

var connect = Envelope{Name: "connect", Title: "Kafka Connect's envelope", Wrapper: true, hintKeys: []string{"schema", "payload"}}

// The names that Kafka Connect's schemas give to decimals, and to JSON and times in a string.
const (
	FixedDecimal    = "org.apache.kafka.connect.data.Decimal"
	VariableDecimal = "io.debezium.data.VariableScaleDecimal"
	JSONText        = "io.debezium.data.Json"
	ZonedTimestamp  = "io.debezium.time.ZonedTimestamp"
)

// ConnectCounts are the types of Kafka Connect's schemas that are written as a whole number.
var ConnectCounts = map[string]record.Value{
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

// AppendInner appends a value of a typed format as part of a nested one.
// Such a format has Text only where its schema says [JSONText].
func AppendInner(buf []byte, v *record.Value) []byte {
	if v.Kind == record.Text && jsontext.Value(v.Bytes).IsValid() {
		return append(buf, v.Bytes...)
	}
	return v.AppendJSON(buf)
}
