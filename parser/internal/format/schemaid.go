package format

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"unicode/utf8"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// Side says whether some data is a message's value or its key.
type Side uint8

// The sides of a message.
const (
	OfValue Side = iota
	OfKey
)

// Header returns the name of the header in which Confluent's clients may put the schema id.
func (s Side) Header() string { return [...]string{"__value_schema_id", "__key_schema_id"}[s] }

// Subject returns the subject under which a topic's schemas are registered by default.
func (s Side) Subject(topic string) string {
	if topic == "" {
		return ""
	}
	return topic + [...]string{"-value", "-key"}[s]
}

// The sizes of a schema id with its magic byte, which is 0 before a number and 1 before a GUID.
const (
	numberSize = 1 + 4
	guidSize   = 1 + 16
)

// CutSchemaID splits a message in Confluent's framing into a schema id and the data.
func CutSchemaID(message []byte) (id record.SchemaID, data []byte, found bool) {
	switch {
	case len(message) >= numberSize && message[0] == 0:
		id.Number = int32(binary.BigEndian.Uint32(message[1:]))
		return id, message[numberSize:], true
	case len(message) >= guidSize && message[0] == 1 && [16]byte(message[1:]) != [16]byte{}:
		return record.SchemaID{GUID: [16]byte(message[1:])}, message[guidSize:], true
	default:
		return id, message, false
	}
}

// LooksPrefixed is for data of an unknown format, where the byte 1 may be Hive's delimiter before some text.
func LooksPrefixed(data []byte) bool {
	_, _, found := CutSchemaID(data)
	for end := guidSize; found && data[0] == 1 && end <= min(len(data), guidSize+utf8.UTFMax); end++ {
		found = !utf8.Valid(data[:end])
	}
	return found
}

// Frame is a key or a value, apart from its schema id.
type Frame struct {
	ID record.SchemaID
	// Found is true if there is an id, and InHeader if a header holds it.
	Found, InHeader bool
	// Data is what follows a prefix, or else the whole.
	Data []byte
	// AfterID is the rest of the header, where Protobuf has its message indexes.
	AfterID []byte
}

// Cut finds the schema id in the header or else in a prefix, as Confluent's clients do.
// It fails only for a header that holds no id.
func (f *Frame) Cut(data []byte, headers record.Headers, side Side) error {
	var header []byte
	if len(headers) > 0 {
		header = headers.Last(side.Header())
	}
	if f.InHeader = header != nil; !f.InHeader {
		f.ID, f.Data, f.Found = CutSchemaID(data)
		return nil
	}
	f.Data = data
	if f.ID, f.AfterID, f.Found = CutSchemaID(header); !f.Found {
		return fault.UnusableSchema.Errorf("the header %s holds %.40q, which is not a schema id", fault.Public(side.Header()), header)
	}
	return nil
}

// NeedsRegistry reports whether a key names its schema, and is not JSON, which can be read without.
func NeedsRegistry(key []byte, of record.Metadata) bool {
	var f Frame
	if f.Cut(key, of.Headers, OfKey) != nil {
		return true
	}
	return (f.InHeader || LooksPrefixed(key)) && (!bytes.HasPrefix(f.Data, []byte("{")) || !json.Valid(f.Data))
}
