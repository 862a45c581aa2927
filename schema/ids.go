package schema

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/sink"
)

// IDs is a microbatch's part of stream_dedupe_ids. It implements [sink.IDStore].
type IDs struct {
	Schema     Schema
	Microbatch int64
	// Set is a random number that is added to each id. It keeps the ids of different sets
	// apart as a second column would, at less cost, and another number forgets them all at once.
	Set int64
}

const idSize = 16

var allBinary = []int16{pgx.BinaryFormatCode}

func (s IDs) appendField(b []byte, id sink.ID) []byte {
	b = binary.BigEndian.AppendUint32(b, idSize)
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, id.High+uint64(s.Set)), id.Low)
}

// array returns a uuid[] in binary.
func (s IDs) array(ids []sink.ID) []byte {
	b := make([]byte, 0, (4+idSize)*(len(ids)+1))
	// One dimension, with no nulls; the type, the length and the lower bound.
	for _, word := range [...]uint32{1, 0, pgtype.UUIDOID, uint32(len(ids)), 1} {
		b = binary.BigEndian.AppendUint32(b, word)
	}
	for _, id := range ids {
		b = s.appendField(b, id)
	}
	return b
}

// Add also lists the ids for pruning, which costs far less than an index on their times.
func (s IDs) Add(ctx context.Context, tx pgx.Tx, ids []sink.ID) error {
	const header, trailer = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00", "\xff\xff"
	data := append(make([]byte, 0, (6+idSize)*(len(ids)+1)), header...)
	for _, id := range ids {
		data = s.appendField(append(data, 0, 1), id)
	}
	conn := tx.Conn().PgConn()
	if _, err := conn.CopyFrom(ctx, bytes.NewReader(append(data, trailer...)), "COPY "+s.Schema.qualify("stream_dedupe_ids")+" (id) FROM STDIN (FORMAT binary)"); err != nil {
		return err
	}
	// COPY, since the server may write a statement's parameters to its log.
	data = binary.BigEndian.AppendUint64(append(append(data[:0], header...), 0, 2, 0, 0, 0, 8), uint64(s.Microbatch))
	array := s.array(ids)
	data = append(append(binary.BigEndian.AppendUint32(data, uint32(len(array))), array...), trailer...)
	_, err := conn.CopyFrom(ctx, bytes.NewReader(data), "COPY "+s.Schema.qualify("stream_dedupe_batches")+" (microbatch, ids) FROM STDIN (FORMAT binary)")
	return err
}

// Find implements [sink.IDStore].
func (s IDs) Find(ctx context.Context, tx pgx.Tx, ids []sink.ID, visit func(id sink.ID, added, now time.Time)) error {
	query := "SELECT id, loaded_at, statement_timestamp() FROM " + s.Schema.qualify("_find_ids") + "($1)"
	result := tx.Conn().PgConn().ExecParams(ctx, query, [][]byte{s.array(ids)}, nil, allBinary, allBinary)
	for result.NextRow() {
		v := result.Values()
		visit(sink.ID{High: binary.BigEndian.Uint64(v[0]) - uint64(s.Set), Low: binary.BigEndian.Uint64(v[0][8:])}, timeOf(v[1]), timeOf(v[2]))
	}
	_, err := result.Close()
	return err
}

// timeOf reads a binary timestamptz, which counts microseconds from 2000.
func timeOf(value []byte) time.Time {
	return time.UnixMicro(int64(binary.BigEndian.Uint64(value)) + time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro())
}

// Remove implements [sink.IDStore].
func (s IDs) Remove(ctx context.Context, tx pgx.Tx, ids []sink.ID, addedBy time.Time) error {
	by := "infinity"
	if !addedBy.IsZero() {
		by = addedBy.UTC().Format(time.RFC3339Nano)
	}
	query := fmt.Sprintf("SELECT %s($1, '%s')", s.Schema.qualify("_remove_ids"), by)
	_, err := tx.Conn().PgConn().ExecParams(ctx, query, [][]byte{s.array(ids)}, nil, allBinary, nil).Close()
	return err
}
