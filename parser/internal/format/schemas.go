package format

import (
	"bytes"
	"context"

	"github.com/vkconf/vkconf/internal/cache"
	"github.com/vkconf/vkconf/parser/record"
)

// Schemas remembers what one decoder has made of a registry's schemas.
type Schemas[T any] struct {
	registry record.Registry
	side     Side
	compile  func(ctx context.Context, schema *record.Schema, topic string) (*T, error)

	subjects *cache.Map[string, string] // by topic
	compiled *cache.Map[*record.Schema, *T]
	recent   [8]recent[T] // by the low bits of the id
}

// recent has the topic too, since an id means another schema in each context of a registry.
type recent[T any] struct {
	id       record.SchemaID
	topic    string
	compiled *T
}

// NewSchemas returns an empty set. What compile returns is remembered, unless it is an error.
func NewSchemas[T any](registry record.Registry, side Side, compile func(ctx context.Context, schema *record.Schema, topic string) (*T, error)) *Schemas[T] {
	return &Schemas[T]{
		registry: registry, side: side, compile: compile,
		subjects: cache.New[string, string](SchemaMemory), compiled: cache.New[*record.Schema, *T](SchemaMemory),
	}
}

// ByID returns the schema that a message of the topic names.
func (s *Schemas[T]) ByID(ctx context.Context, id record.SchemaID, topic string) (*T, error) {
	r := &s.recent[(uint8(id.Number)^id.GUID[0])%uint8(len(s.recent))]
	if r.compiled != nil && r.id == id && r.topic == topic {
		return r.compiled, nil
	}
	subject, known := s.subjects.Get(topic)
	if !known {
		subject = s.side.Subject(topic)
		s.subjects.Put(topic, subject, 0)
	}
	schema, err := s.registry.ByID(ctx, id, subject)
	if err != nil {
		return nil, err
	}
	compiled, err := s.Compiled(ctx, schema, topic)
	*r = recent[T]{id, topic, compiled}
	return compiled, err
}

// Compiled is for a schema that the caller has got from the registry itself.
func (s *Schemas[T]) Compiled(ctx context.Context, schema *record.Schema, topic string) (compiled *T, err error) {
	compiled, known := s.compiled.Get(schema)
	if known {
		return compiled, nil
	}
	if compiled, err = s.compile(ctx, schema, topic); err != nil {
		return nil, err
	}
	s.compiled.Put(schema, compiled, schema.Size())
	return compiled, nil
}

// LastPrefix spares the look-up for a message that begins as the last one did, which nearly all do.
type LastPrefix[T any] struct {
	prefix []byte
	topic  string
	means  *T
}

// Set remembers what a prefix means in a topic.
func (l *LastPrefix[T]) Set(prefix []byte, topic string, means *T) {
	l.prefix, l.topic, l.means = append(l.prefix[:0], prefix...), topic, means
}

// Cut returns what the message's prefix means and the data after it, or nil if it is not the last one.
func (l *LastPrefix[T]) Cut(message []byte, topic string) (means *T, data []byte) {
	if topic != l.topic || !bytes.HasPrefix(message, l.prefix) {
		return nil, nil
	}
	return l.means, message[len(l.prefix):]
}
