package record

import "context"

// Metadata is what a decoder may need of a message besides its key or value.
type Metadata struct {
	// Topic gives the subject, and so the registry's context, of a schema id.
	Topic string
	// Headers may hold the schema id.
	Headers Headers
	// Replayed is true of a reject, which is read apart from the messages around it.
	Replayed bool
}

// MetadataReader is a [Decoder] that uses a message's [Metadata].
type MetadataReader interface {
	// SetMetadata is for the message that the next Begin starts on.
	SetMetadata(Metadata)
}

// Begin starts a decoder on the key or the value of a message.
func Begin(ctx context.Context, d Decoder, data []byte, of Metadata) error {
	if reader, ok := d.(MetadataReader); ok {
		reader.SetMetadata(of)
	}
	return d.Begin(ctx, data)
}

// Last returns the value of the last header of that name, or nil.
func (h Headers) Last(name string) (last []byte) {
	for key, value := range h.All() {
		if string(key) == name {
			last = value
		}
	}
	return last
}
