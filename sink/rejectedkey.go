package sink

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/sink/column"
)

// rejectedKey spells a reject's key as the deletions table would, given its slots' encoded
// values. It returns "" if only the server could, and then all later deletions are kept.
func (l *Layout) rejectedKey(valueOf func(slot int) []byte) string {
	if !l.method.Keyed {
		return ""
	}
	key := map[string]json.RawMessage{}
	for i, s := range l.slots {
		if s.role != keyRole {
			continue
		}
		switch value := valueOf(i); {
		case value == nil:
			return ""
		case slices.Contains([]uint32{pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID}, s.typ.OID):
			key[s.name] = strconv.AppendInt(nil, column.Signed(value), 10)
		case s.typ.OID == pgtype.UUIDOID:
			key[s.name] = strconv.AppendQuote(nil, uuid.UUID(value).String())
		case (s.typ.OID == pgtype.TextOID || s.typ.OID == pgtype.VarcharOID || strings.HasSuffix(s.typ.bare, "citext")) && isPlainASCII(value):
			key[s.name] = strconv.AppendQuote(nil, string(value))
		}
	}
	if len(key) < len(l.method.Key) {
		return ""
	}
	text, _ := json.Marshal(key)
	return string(text)
}

// isPlainASCII is true of text that every database can store.
func isPlainASCII(text []byte) bool {
	return !slices.ContainsFunc(text, func(b byte) bool { return b < ' ' || b > '~' })
}

// noteRefusals gives the rows that the server refused their keys.
func (w *Writer) noteRefusals(c *Chunk, from, to int) {
	for row := from; row < to && w.method.Keyed; row++ {
		r := &c.Rows[row]
		if !r.Rejected() {
			continue
		}
		if w.hasRejects = true; r.end > r.start {
			r.Refusal.Key = w.rejectedKey(func(slot int) []byte { return w.encodedValue(c, row, slot) })
		}
		// Under a collation that ignores accents, say, other spellings are the same key.
		if w.traits == nil || slices.ContainsFunc(w.method.Key, func(name string) bool { return !w.traits.columns[name].Deterministic }) {
			r.Refusal.Key = ""
		}
	}
}

// encodedValue returns nil for NULL, and for text in place of a binary form.
func (l *Layout) encodedValue(c *Chunk, row, slot int) []byte {
	length, value, rest := cutField(c.fields(row))
	for range slot {
		length, value, rest = cutField(rest)
	}
	if length < 0 && (l.slots[slot].binary || length >= unavailableField) {
		return nil
	}
	return value
}
