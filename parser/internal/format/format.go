package format

import (
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// BOM is the byte order mark that some programs put before UTF-8 text.
const BOM = "\xef\xbb\xbf"

// LongestDecimal is more bytes than the widest numeric of PostgreSQL needs.
// Writing out the digits of a longer decimal would take very long.
const LongestDecimal = 1 << 16

// SchemaMemory bounds the text of the schemas that one decoder remembers.
// Compiled, they take ten to thirty times as much.
const SchemaMemory = 1 << 20

// SetOnly gives a key that is no record to the one field that can take it.
func SetOnly(values []record.Value, v record.Value) error {
	if len(values) != 1 {
		return fault.InvalidKey.Errorf("it is the single value %.40q, and %d columns need a record with their names", v.AppendText(nil), len(values))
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
