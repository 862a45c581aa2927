package record

import "context"

// HeaderReader is a [Decoder] that needs a message's headers, which may name its schema.
type HeaderReader interface {
	// SetHeaders gives the headers of the message that the next Begin starts on.
	SetHeaders(Headers)
}

// Begin starts a decoder on the key or the value of a message that has these headers.
func Begin(ctx context.Context, d Decoder, data []byte, headers Headers) error {
	if reader, ok := d.(HeaderReader); ok {
		reader.SetHeaders(headers)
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
