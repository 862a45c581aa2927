// Package format says what a format gives the parser package, and holds the
// small things that several formats need.
package format

import (
	"encoding/binary"
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/parser/record"
)

// Configure makes a Format from a call. It declares each of its parameters by
// reading it from p, so it reads them all, whatever it finds.
type Configure func(p *params.Reader, open OpenRegistry) (Format, error)

// OpenRegistry returns the registry that the settings describe. It may be nil.
type OpenRegistry func(settings map[string]string) (record.Registry, error)

// Format is a format with its parameters settled.
type Format struct {
	Positional bool
	Terminator string
	// FieldOptions is true if Bind heeds [record.Field.Options].
	FieldOptions bool
	Envelope     Envelope
	// DecimalStrings is [record.Rules.DecimalStrings].
	DecimalStrings bool
	// LastKeyWins is [record.Rules.LastKeyWins].
	LastKeyWins bool
	// EmptyIsRecord is true if a message of no bytes may be a record.
	EmptyIsRecord bool
	// AvroRegistry is the registry of a format whose keys may well be Avro too.
	AvroRegistry record.Registry
	// Bind may be called from several goroutines at once.
	Bind func(fields []record.Field) (record.Decoder, error)
}

// BOM is the byte order mark that some programs put before UTF-8 text.
const BOM = "\xef\xbb\xbf"

// LongestDecimal is more bytes than the widest numeric of PostgreSQL needs.
// Writing out the digits of a longer decimal would take very long.
const LongestDecimal = 1 << 16

// SchemaMemory bounds the text of the schemas that one decoder remembers.
// Compiled, they take ten to thirty times as much.
const SchemaMemory = 1 << 20

// Settle sets all of a row but its values, as an insert. A reason rejects it.
func Settle(row *record.Row, raw []byte, framing record.Framing, reason error) {
	row.Op, row.Raw, row.Framing, row.Err = record.Insert, raw, framing, nil
	if reason != nil {
		clear(row.Values)
		row.Err = fault.Mark(fault.Record, reason)
	}
}

// SetOnly gives a key that is no record to the one field that can take it.
func SetOnly(values []record.Value, v record.Value) error {
	if len(values) != 1 {
		return fault.Errorf("it is the single value %.40q, and %d columns need a record with their names", v.AppendText(nil), len(values))
	}
	values[0] = v
	return nil
}

// WholeSlots returns the slots of the fields that take the whole record.
func WholeSlots(fields []record.Field) []int {
	var slots []int
	for slot, field := range fields {
		if field.Whole {
			slots = append(slots, slot)
		}
	}
	return slots
}

// Affixes is the framing of a record that needs fixed bytes around it.
type Affixes struct {
	Before, After []byte
}

// Wrap implements [record.Framing].
func (a *Affixes) Wrap(raw []byte) []byte {
	return slices.Concat(a.Before, raw, a.After)
}

// CutSchemaID splits a message in Confluent's framing: a zero byte, a schema
// id of four bytes, and the data.
func CutSchemaID(message []byte) (id int32, data []byte, found bool) {
	if len(message) < 5 || message[0] != 0 {
		return 0, message, false
	}
	return int32(binary.BigEndian.Uint32(message[1:])), message[5:], true
}
