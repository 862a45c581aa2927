package loader

import (
	"context"

	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
)

// Splitter cuts a message into records as a rejects table would keep them. It is for rejects that have kept none.
type Splitter struct {
	reader *messageReader
	visit  func(record []byte)
}

// NewSplitter binds a spec to a table.
func NewSplitter(spec *loadspec.Spec, table *sink.Table, options Options) (*Splitter, error) {
	format, filters, err := formats(spec, options)
	if err != nil {
		return nil, err
	}
	s := &Splitter{}
	if s.reader, err = newMessageReader(spec, table, format, filters, options); err != nil {
		return nil, err
	}
	s.reader.out, s.reader.allowNewHeader = s, true
	return s, nil
}

// Split visits the whole message after its filters, and then each record. The bytes last only until visit returns.
func (s *Splitter) Split(ctx context.Context, topic string, m *record.Message, visit func(record []byte)) error {
	if s.visit = visit; !s.reader.filter(&record.Run{Topic: topic}, m) {
		return nil
	}
	visit(s.reader.origin.Raw)
	return s.reader.decode(ctx)
}

func (s *Splitter) admit(_ context.Context, origin *sink.Origin) (bool, error) {
	s.visit(origin.Replayable())
	return false, nil
}

func (*Splitter) accept(*sink.Origin, []record.Value)    {}
func (*Splitter) skip(*sink.Origin)                      {}
func (*Splitter) reject(*sink.Origin, sink.Stage, error) {}
