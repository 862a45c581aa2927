package sink

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink/column"
)

// ID stands for the values by which a record is known to be a duplicate. A whole number or a
// UUID keeps its order, so ids that rise go to the same pages of an index. Anything else is hashed.
type ID struct{ High, Low uint64 }

// wholeNumber is the High of a whole number. It is arbitrary, and no valid UUID's.
const wholeNumber = 0x766b636f6e66f16e

func (a ID) compare(b ID) int {
	if a.High != b.High {
		return cmp.Compare(a.High, b.High)
	}
	return cmp.Compare(a.Low, b.Low)
}

func idOfBytes(b []byte) ID {
	return ID{binary.BigEndian.Uint64(b), binary.BigEndian.Uint64(b[8:])}
}

// idRow is a row of a chunk, with its id.
type idRow struct {
	ID
	row int
}

// SetID gives the chunk's next row its id.
func (c *Chunk) SetID(id ID) {
	c.ids = append(c.ids, idRow{id, len(c.Rows)})
}

func (c *Chunk) sortIDs() {
	// A message that failed has been taken out again.
	c.ids = slices.DeleteFunc(c.ids, func(r idRow) bool { return r.row >= len(c.Rows) })
	slices.SortFunc(c.ids, func(a, b idRow) int {
		if order := a.compare(b.ID); order != 0 {
			return order
		}
		return a.row - b.row
	})
}

// Identifier works out the ids of a layout's records. It is for the goroutine that encodes them.
type Identifier struct {
	// Slots are the values that an id is made of.
	Slots []int

	layout      *Layout
	text, parts []byte
}

// NewIdentifier returns nil unless the layout's method skips duplicates.
func (l *Layout) NewIdentifier() (*Identifier, error) {
	if l.method.Dedupe == nil {
		return nil, nil
	}
	ids := &Identifier{layout: l}
	for _, name := range l.method.Dedupe.By {
		i := slices.IndexFunc(l.slots, func(s slot) bool { return s.name == name })
		if i < 0 {
			i = slices.IndexFunc(l.slots, func(s slot) bool { return strings.EqualFold(s.name, name) })
		}
		if i < 0 {
			return nil, fmt.Errorf("--dedupe-by names %s, which is not among the columns loaded", name)
		}
		ids.Slots = append(ids.Slots, i)
	}
	return ids, nil
}

var errNoID = fault.MissingValue.New("--dedupe-by needs it, and the record has no value for it, or an empty one")

// Identify returns a record's id, or the reason to reject it. An element that is
// not zero is a part of the id, for the rows that would otherwise share their parent's.
func (ids *Identifier) Identify(values []record.Value, element int) (ID, error) {
	ids.parts = ids.parts[:0]
	for _, slot := range ids.Slots {
		part, err := ids.ofValue(&ids.layout.slots[slot], &values[slot])
		if err != nil {
			return ID{}, inSlot(slot, ids.layout.slots[slot].name, err)
		}
		if len(ids.Slots) == 1 && element == 0 {
			return part, nil
		}
		ids.parts = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(ids.parts, part.High), part.Low)
	}
	// The last byte, which no text has, keeps it apart from the digest of a single value.
	ids.parts = append(binary.BigEndian.AppendUint64(ids.parts, uint64(element)), 0xff)
	return digest(ids.parts), nil
}

// ofValue gives a value the same id in a column of another type, so that ids outlast a change of type.
func (ids *Identifier) ofValue(s *slot, v *record.Value) (ID, error) {
	if v.Kind == record.Absent || v.Kind == record.Null {
		return ID{}, errNoID
	}
	switch s.typ.OID {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.UUIDOID, pgtype.TimestampOID, pgtype.TimestamptzOID: // which have many spellings
		encoded, outcome, err := s.encode(ids.text[:0], v)
		switch ids.text = encoded; {
		case err != nil:
			return ID{}, err
		case outcome == column.Binary && s.typ.OID == pgtype.UUIDOID:
			return idOfBytes(encoded), nil
		case outcome == column.Binary:
			return ID{wholeNumber, uint64(column.Signed(encoded))}, nil
		case outcome&column.Null != 0:
			return ID{}, errNoID // a rule has made it NULL
		}
	}
	// A Protobuf string that was never set is empty, and all such records would be one.
	if ids.text = v.AppendText(ids.text[:0]); len(ids.text) == 0 {
		return ID{}, errNoID
	}
	return idOfText(ids.text), nil
}

// idOfText keeps only the usual spelling of a number or a UUID, since as text any other is another id.
func idOfText(text []byte) ID {
	const uuidSize, safeDigits = 36, 19
	if len(text) <= safeDigits && (text[0] != '0' || len(text) == 1) && !slices.ContainsFunc(text, func(c byte) bool { return c-'0' > 9 }) {
		var n uint64
		for _, c := range text {
			n = 10*n + uint64(c-'0')
		}
		if int64(n) >= 0 {
			return ID{wholeNumber, n}
		}
	}
	if len(text) == uuidSize && text[8] == '-' && !slices.ContainsFunc(text, func(c byte) bool { return c-'A' < 26 }) {
		if parsed, err := uuid.ParseBytes(text); err == nil {
			return idOfBytes(parsed[:])
		}
	}
	return digest(text)
}

func digest(b []byte) ID {
	sum := sha256.Sum256(b)
	return idOfBytes(sum[:])
}
