package record

// Debezium holds what a load says of its connector's settings. Each is "" if it says nothing.
type Debezium struct {
	// Events is true if the records are Debezium's change events.
	Events    bool
	Decimals  DecimalMode
	Times     TimeMode
	Intervals IntervalMode
	Binary    BinaryMode
}

// DecimalMode is a value of the connector's decimal.handling.mode.
type DecimalMode string

// The decimal modes.
const (
	DecimalsPrecise DecimalMode = "precise"
	DecimalsDouble  DecimalMode = "double"
	DecimalsString  DecimalMode = "string"
)

// TimeMode is a value of the connector's time.precision.mode.
type TimeMode string

// The time modes.
const (
	TimesAdaptive       TimeMode = "adaptive"
	TimesAdaptiveMicros TimeMode = "adaptive_time_microseconds"
	TimesConnect        TimeMode = "connect"
	TimesISO            TimeMode = "isostring"
	TimesMicros         TimeMode = "microseconds"
	TimesNanos          TimeMode = "nanoseconds"
	TimesStructured     TimeMode = "structured"
)

// IntervalMode is a value of the connector's interval.handling.mode.
type IntervalMode string

// The interval modes.
const (
	IntervalsNumeric IntervalMode = "numeric"
	IntervalsString  IntervalMode = "string"
)

// BinaryMode is a value of the connector's binary.handling.mode.
type BinaryMode string

// The binary modes.
const (
	BinaryBytes     BinaryMode = "bytes"
	BinaryBase64    BinaryMode = "base64"
	BinaryBase64URL BinaryMode = "base64-url-safe"
	BinaryHex       BinaryMode = "hex"
)

var infinityText, minusInfinityText = []byte("infinity"), []byte("-infinity")

// Infinity returns the value of an infinite date or timestamp.
func Infinity(negative bool) Value {
	if negative {
		return Value{Kind: String, Bytes: minusInfinityText}
	}
	return Value{Kind: String, Bytes: infinityText}
}

// RestoreInfinity replaces a date or timestamp of Debezium's that stands for
// infinity, and reports whether it was one. The numbers vary with its version and mode.
func (v *Value) RestoreInfinity() bool {
	var infinite bool
	switch v.Kind {
	case Date:
		infinite = v.Int == 2146033979 || v.Int == -2147472691 || v.Int == -2147472692
	case Timestamp, LocalTimestamp:
		infinite = v.Int == 1<<63-1 || v.Int == -1<<63 || v.Int == 9223372036825200000 || v.Int == -9223372036832400000
	default:
	}
	if infinite {
		*v = Infinity(v.Int < 0)
	}
	return infinite
}
