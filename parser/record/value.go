package record

import "math"

// Kind says which of a [Value]'s fields hold it, and what they mean.
type Kind uint8

// The kinds of value. Text is not checked for UTF-8 or NUL until it is encoded.
const (
	Absent         Kind = iota // the record has no such key
	Null                       // the key is there, and null
	Text                       // Bytes: a field with no type of its own; a json column parses it
	String                     // Bytes: a string of a typed format; a json column quotes it
	Number                     // Bytes: a number in JSON's spelling
	Bool                       // Int: 0 or 1
	Int                        // Int
	Float32                    // Float(), which is exactly a float32
	Float64                    // Float()
	Bytes                      // Bytes: bytea takes them as they are, other types as Text
	Decimal                    // Bytes: a big-endian two's complement integer, over 10^Scale
	Date                       // Int: days since 1970
	Time                       // Int: Units since midnight
	Timestamp                  // Int: Units since 1970 in UTC
	LocalTimestamp             // Int: Units since 1970 on a clock with no zone
	Nested                     // Bytes: an object or array as well-formed JSON
	Bits                       // Bytes: a bit string, with its last bits first; Scale: its length, or 0 if that is unknown
)

// Unit is a unit of time.
type Unit uint8

// The units. A count with NoUnit is never read as a time.
const (
	NoUnit Unit = iota
	Seconds
	Millis
	Micros
	Nanos
)

// perSecond returns how many of the unit make a second, or 0 for NoUnit.
func (u Unit) perSecond() int64 {
	return [...]int64{0, 1, 1e3, 1e6, 1e9}[u]
}

// Value is one field of a record. The zero Value is absent.
type Value struct {
	Kind Kind
	Unit Unit
	// Untyped marks a value of a change event that came without its schema,
	// where a string may be base64 and a number a count of days.
	Untyped bool
	// Unavailable marks an absent value that the source has, but did not send, as it has not changed.
	Unavailable bool
	Scale       int32
	Int         int64
	Bytes       []byte
}

// FloatValue returns f as a value of kind Float32 or Float64.
func FloatValue(kind Kind, f float64) Value {
	return Value{Kind: kind, Int: int64(math.Float64bits(f))}
}

// Float returns a value of kind Float32 or Float64.
func (v *Value) Float() float64 {
	return math.Float64frombits(uint64(v.Int))
}
