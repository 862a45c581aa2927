package loader

import (
	"context"
	"errors"
	"fmt"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
)

// encodeMessage adds at least one row, so that every message is accounted for.
// After an error, no row of the message is left in the piece.
func (e *encoder) encodeMessage(ctx context.Context, m *record.Message) error {
	origin := sink.Origin{Run: e.run, Message: m, Ordinal: 1, Raw: m.Value}
	if err := e.makeRoom(ctx, &origin); err != nil {
		return err
	}
	e.piece.held += len(m.Key) + len(m.Value) + len(m.Headers)
	err := e.encodeRecords(ctx, &origin)
	if err == nil && len(e.newColumns) > 0 {
		err = &NewColumnsError{Table: e.spec.Table, Columns: e.newColumns}
	}
	if err != nil {
		rows := &e.piece.chunk.Rows
		for len(*rows) > 0 && (*rows)[len(*rows)-1].Message == m {
			*rows = (*rows)[:len(*rows)-1]
		}
		return fmt.Errorf("%s|%d, offset %d: %w", e.run.Topic, e.run.Partition, m.Offset, err)
	}
	return nil
}

func (e *encoder) encodeRecords(ctx context.Context, origin *sink.Origin) error {
	m := origin.Message
	isTombstone := m.Value == nil && e.deleter.onTombstone()
	if isEmpty(m, e.emptyIsRecord) && !isTombstone {
		e.piece.chunk.Skip(origin)
		return nil
	}
	if !e.filter(origin) {
		return nil
	}
	for i, column := range e.metadata {
		column.fill(&e.values[e.parsed+i], e.run, m)
	}
	if err := e.kafkaKey.fill(ctx, m.Key, e.values); err != nil {
		return e.rejectIfOwnFault(origin, err)
	}
	if isTombstone {
		clear(e.row.Values)
		origin.Op = record.Delete
		return e.encodeChange(ctx, origin)
	}

	// A replayed header is an old one, which says nothing of the messages to come.
	if err := e.decoder.Begin(ctx, origin.Raw); err != nil && (e.options.Replayed == nil || !errors.Is(err, record.ErrNewHeader)) {
		return err
	}
	for e.decoder.Next(&e.row) {
		origin.Op, origin.Raw, origin.Framing = e.row.Op, e.row.Raw, e.row.Framing
		if err := e.encodeRecord(ctx, origin); err != nil {
			return err
		}
		if origin.Op != record.Supersede {
			origin.Ordinal++
		}
	}
	if origin.Ordinal == 1 {
		e.piece.chunk.Skip(origin)
	}
	return nil
}

// isEmpty reports whether a message can hold no record.
func isEmpty(m *record.Message, emptyIsRecord bool) bool {
	return m.Value == nil || len(m.Value) == 0 && !emptyIsRecord
}

func (e *encoder) encodeRecord(ctx context.Context, origin *sink.Origin) error {
	if err := e.makeRoom(ctx, origin); err != nil {
		return err
	}
	switch {
	case e.spec.Skip > 0 && origin.Op != record.Supersede && e.amongSkipped():
		e.piece.chunk.Skip(origin)
	case e.row.Err != nil:
		e.piece.chunk.Reject(origin, e.row.Err)
	case origin.Op == record.Insert:
		e.layout.Append(e.piece.chunk, origin, e.values)
	case e.deleter == nil:
		e.piece.chunk.Skip(origin)
	default:
		return e.encodeChange(ctx, origin)
	}
	return nil
}

// encodeChange adds a record that removes rows.
func (e *encoder) encodeChange(ctx context.Context, origin *sink.Origin) error {
	if err := e.deleter.keepKey(ctx, origin, e.row.Values); err != nil {
		return e.rejectIfOwnFault(origin, err)
	}
	e.layout.Append(e.piece.chunk, origin, e.values)
	return nil
}

func (e *encoder) rejectIfOwnFault(origin *sink.Origin, err error) error {
	if fault.Of(err) != fault.Record {
		return err
	}
	e.piece.chunk.Reject(origin, err)
	return nil
}

// filter puts the filters' output in origin.Raw, or else rejects the message.
func (e *encoder) filter(origin *sink.Origin) (passed bool) {
	message := origin.Raw
	var err error
	switch {
	case e.run.Unreadable != nil:
		e.piece.chunk.RejectAt(sink.Unreadable, origin, e.run.Unreadable)
		return false
	case message == nil, e.options.Replayed != nil && e.options.Replayed(origin.Message).Ordinal > 0:
		return true
	case len(message) > e.options.MessageMaxBytes:
		err = fault.Errorf("the message has %d bytes, more than the limit of %d; raise message_max_bytes to load it",
			len(message), e.options.MessageMaxBytes)
	default:
		message, err = e.filters.Apply(message)
	}
	if err != nil {
		e.piece.chunk.RejectAt(sink.Unfiltered, origin, err)
		return false
	}
	e.piece.held += max(0, len(message)-len(origin.Raw))
	origin.Raw = message
	return true
}

func (e *encoder) amongSkipped() bool {
	if resumed := e.options.Resumed; resumed != nil && resumed(e.run.Topic, e.run.Partition) {
		return false
	}
	key := partition{e.run.Topic, e.run.Partition}
	e.records[key]++
	return e.records[key] <= e.spec.Skip
}
