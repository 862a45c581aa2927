package loader

import (
	"context"
	"errors"

	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
)

// Splitter cuts a message into records as a rejects table would keep them. It is for rejects that have kept none.
type Splitter struct {
	reader *messageReader
}

// NewSplitter binds a spec to a table.
func NewSplitter(spec *loadspec.Spec, table *sink.Table, options Options) (*Splitter, error) {
	format, filters, err := formats(spec, options)
	if err != nil {
		return nil, err
	}
	reader, err := newMessageReader(spec, table, format, filters, options)
	return &Splitter{reader}, err
}

// Split visits the whole message after its filters, and then each record. The bytes last only until visit returns.
func (s *Splitter) Split(ctx context.Context, topic string, m *record.Message, visit func(record []byte)) error {
	r := s.reader
	filtered, err := r.filters.Apply(m.Value)
	if err != nil {
		return nil //nolint:nilerr // a message that the filters refuse has no records
	}
	visit(filtered)
	if err := record.Begin(ctx, r.decoder, filtered, record.Metadata{Topic: topic, Headers: m.Headers}); err != nil && !errors.Is(err, record.ErrNewHeader) {
		return err
	}
	for r.decoder.Next(&r.row) {
		visit((&sink.Origin{Raw: r.row.Raw, Framing: r.row.Framing}).Replayable())
	}
	return nil
}
