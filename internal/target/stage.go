package target

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
)

// stage is the temporary table that holds rows on their way to the server's
// conversions, defaults and expressions. Beside a column v<slot> for each slot,
// it has:
//
//	n         the row's number in its chunk
//	defaults  a bit for each slot, set where the default is wanted
//	texts     for each slot with a binary form, the text sent in its place
//
// It is named after its shape and outlives the transaction, because a table for
// each batch would bloat the catalog. Nothing relies on finding it again.
type stage struct {
	name, columns string
}

func newStage(slots []slot) stage {
	definitions := []string{"n integer", "defaults bytea", "texts text[]"}
	for i, s := range slots {
		typ := "text"
		if s.binary {
			typ = s.typ.Name
		}
		definitions = append(definitions, fmt.Sprintf("v%d %s", i, typ))
	}
	columns := commaList(definitions)
	digest := sha256.Sum256([]byte(columns))
	return stage{name: fmt.Sprintf("pg_temp.vkconf_stage_%x", digest[:8]), columns: columns}
}

// emptyTemporary makes sure of an empty temporary table. Called outside any
// savepoint, only the first TRUNCATE of a transaction touches the catalog.
func (w *Writer) emptyTemporary(ctx context.Context, name, columns string) error {
	var size pgtype.Int8
	err := w.tx.QueryRow(ctx, "SELECT pg_relation_size(to_regclass($1))", name).Scan(&size)
	switch {
	case err != nil:
	case !size.Valid:
		_, err = w.tx.Exec(ctx, fmt.Sprintf("CREATE TEMPORARY TABLE %s (%s) ON COMMIT DELETE ROWS", name, columns))
	case size.Int64 > 0:
		_, err = w.tx.Exec(ctx, "TRUNCATE "+name)
	}
	if err != nil {
		return fmt.Errorf("staging rows in a temporary table: %w", err)
	}
	return nil
}

// copyToStage adds rows to the stage.
func (w *Writer) copyToStage(ctx context.Context, c *Chunk, rows []int) error {
	r := stagedRow{slots: w.slots, chunk: c, defaults: make([]byte, (len(w.slots)+7)/8)}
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
	slots []slot
	chunk *Chunk

	defaults, texts, values []byte
	textCount               int
	anyText                 bool
}

func (r *stagedRow) split(row int) {
	clear(r.defaults)
	r.texts, r.values, r.textCount, r.anyText = r.texts[:0], r.values[:0], 0, false
	fields := r.chunk.fields(row)
	for i := range r.slots {
		length, value, rest := cutField(fields)
		fields = rest
		isText := length < defaultField && !r.chunk.nulled[cell{row, i}]
		inTexts := r.slots[i].binary && r.chunk.forms[i]&someText != 0

		if length == defaultField {
			r.defaults[i/8] |= 1 << (i % 8)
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
	data = binary.BigEndian.AppendUint16(data, uint16(3+len(r.slots)))
	data = appendLength(appendLength(data, 4), row)
	data = appendField(data, r.defaults)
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
