package sink

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
)

// newStage returns the temporary table that holds rows on their way to the server's
// conversions, defaults and expressions. Beside a column v<slot> for each slot,
// and for a keyed load the row's origin, it has:
//
//	n       the row's number in its chunk
//	absent  a bit for each slot, set where the record had no key
//	texts   for each slot with a binary form, the text sent in its place
func (l *Layout) newStage() temporary {
	definitions := []string{"n integer", "absent bytea", "texts text[]"}
	for i, s := range l.slots {
		typ := "text"
		if s.binary {
			typ = s.typ.Name
		}
		definitions = append(definitions, fmt.Sprintf("v%d %s", i, typ))
	}
	if l.method.Keyed {
		definitions = append(definitions, "vkconf_topic text", "vkconf_partition integer", "vkconf_offset bigint")
	}
	return newTemporary("stage", definitions)
}

// copyToStage adds rows to the stage.
func (w *Writer) copyToStage(ctx context.Context, c *Chunk, rows []int) error {
	r := stagedRow{Layout: w.Layout, chunk: c, absent: make([]byte, (len(w.slots)+7)/8)}
	w.usedStage = true
	data := w.scratch[:0]
	for _, row := range rows {
		r.split(row)
		data = r.appendTo(data, row)
	}
	w.scratch = data
	_, err := w.copyIn(ctx, w.stage.name, data)
	return err
}

// stagedRow rearranges a chunk's row into the stage's columns.
type stagedRow struct {
	*Layout
	chunk *Chunk

	absent, texts, values []byte
	textCount             int
	anyText               bool
}

func (r *stagedRow) split(row int) {
	clear(r.absent)
	r.texts, r.values, r.textCount, r.anyText = r.texts[:0], r.values[:0], 0, false
	fields := r.chunk.fields(row)
	for i := range r.slots {
		length, value, rest := cutField(fields)
		fields = rest
		isText := length < defaultField && !r.chunk.nulled[cell{row, i}]
		inTexts := r.slots[i].binary && r.chunk.forms[i]&someText != 0

		if length == defaultField {
			r.absent[i/8] |= 1 << (i % 8)
		}
		if length >= 0 || isText && !inTexts {
			r.values = appendField(r.values, value)
		} else {
			r.values = appendLength(r.values, nullField)
		}
		if !inTexts {
			continue
		}
		r.textCount++
		if isText {
			r.texts, r.anyText = appendField(r.texts, value), true
		} else {
			r.texts = appendLength(r.texts, nullField)
		}
	}
}

func (r *stagedRow) appendTo(data []byte, row int) []byte {
	fields := 3 + len(r.slots)
	if r.method.Keyed {
		fields += 3
		r.values = appendOrigin(r.values, &r.chunk.Rows[row].Origin)
	}
	data = binary.BigEndian.AppendUint16(data, uint16(fields))
	data = appendLength(appendLength(data, 4), row)
	data = appendField(data, r.absent)
	if r.anyText {
		// One dimension, with nulls, of text; its length and lower bound.
		header := [...]int{1, 1, pgtype.TextOID, r.textCount, 1}
		data = appendLength(data, len(header)*lengthSize+len(r.texts))
		for _, word := range header {
			data = appendLength(data, word)
		}
		data = append(data, r.texts...)
	} else {
		data = appendLength(data, nullField)
	}
	return append(data, r.values...)
}

// appendOrigin appends the topic, partition and offset. Only a deletion and a replay read them.
func appendOrigin(fields []byte, origin *Origin) []byte {
	fields = append(appendLength(fields, len(origin.Run.Topic)), origin.Run.Topic...)
	fields = binary.BigEndian.AppendUint32(appendLength(fields, 4), uint32(origin.Run.Partition))
	return binary.BigEndian.AppendUint64(appendLength(fields, 8), uint64(origin.Message.Offset))
}

// stagedText returns SQL for the text that the stage holds for a slot.
func (l *Layout) stagedText(c *Chunk, slot int) string {
	if !l.slots[slot].binary {
		return fmt.Sprintf("v%d", slot)
	}
	position := 0
	for i := range slot + 1 {
		if l.slots[i].binary && c.forms[i]&someText != 0 {
			position++
		}
	}
	return fmt.Sprintf("texts[%d]", position)
}

func commaList(items []string) string {
	return strings.Join(items, ", ")
}
