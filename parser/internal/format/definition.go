// Package format says what a format gives the parser package, and holds the
// small things that several formats need.
package format

import (
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/record"
)

// Definition is all that the rest of the program knows of a format.
type Definition struct {
	// Name and Alias are what PARSER calls it.
	Name, Alias string
	// Configure declares each parameter by reading it from p, so it reads them all, even after an error.
	Configure func(p *params.Reader, env Env) (Format, error)
	// Signature is nil if a message's bytes do not identify the format.
	Signature *Signature
	// SchemaType is the format's name in a schema registry, if it has one.
	SchemaType string
	// Key is nil if messages' keys cannot be in this format.
	Key *Key
	Traits
}

// Traits are what a tool can know of a format before it has parameters for it.
type Traits struct {
	// SchemaParameters are the parameters that give a schema in place of a registry.
	SchemaParameters []string
	// TypesFromRegistry is true if it needs no schema, but takes the fields' types from a registry's.
	TypesFromRegistry bool
	// Envelopes are those that the parameter envelope takes.
	Envelopes []envelope.Envelope
	// CSV is true if it takes the parameters delimiter, header and header_names.
	CSV bool
	// Verbatim is true if it loads each message as it is, as one value.
	Verbatim bool
}

// NeedsSchema reports whether messages can only be read with their writer's schema.
func (t Traits) NeedsSchema() bool { return len(t.SchemaParameters) > 0 }

// Signature recognises a format's messages.
type Signature struct {
	// Name is as in "the message looks like JSON".
	Name    string
	Matches func(message []byte) bool
}

// Key reads messages' keys in a format.
type Key struct {
	// Name is the value of key_format.
	Name string
	// Matches recognises such a key where key_format is not given.
	Matches func(key []byte, of record.Metadata) bool
	// Bind returns a decoder whose Next is called once for each key. Values is the format of
	// the messages' values, with a Registry if the key's format needs a schema.
	Bind func(fields []record.Field, values Format, all Table) record.Decoder
}

// Env is what a format may use besides its parameters.
type Env struct {
	// OpenRegistry returns the registry that the settings describe. It may be nil.
	OpenRegistry func(settings map[string]string) (record.Registry, error)
	// Formats lets a reject name the parser that the message needs.
	Formats Table
}

// Format is a format with its parameters.
type Format struct {
	Positional bool
	// Width is the number of fields in each record, if the parameters fix it.
	Width      int
	Terminator string
	// FieldOptions is true if Bind applies [record.Field.Options].
	FieldOptions bool
	Envelope     envelope.Envelope
	// Exploded is the field whose elements are rows, or "".
	Exploded string
	// LastKeyWins is [record.Rules.LastKeyWins].
	LastKeyWins bool
	// EmptyIsRecord is true if a message of no bytes may be a record.
	EmptyIsRecord bool
	// Registry is for the keys too, if they are in the same format.
	Registry record.Registry
	// BytesLength is for Avro keys: see [ReadBytesLength].
	BytesLength string
	// Bind may be called from several goroutines at once.
	Bind func(fields []record.Field) (record.Decoder, error)
}

// ReadBytesLength returns whether Avro's lone bytes has its length behind a schema id: "present", "absent", or "" if not known.
func ReadBytesLength(p *params.Reader) string {
	return p.Choice("bytes_length", "", "present", "absent")
}
