package record

import (
	"context"
	"fmt"

	"github.com/vkconf/vkconf/internal/fault"
)

// Registry is a schema registry. It is safe for concurrent use. Its errors have
// a class: an unknown id is a record error, and an outage is transient.
type Registry interface {
	// ByID returns the schema that a message names. The subject, if any, is the
	// one of the message's topic, by which the registry finds the id's context.
	ByID(ctx context.Context, id SchemaID, subject string) (*Schema, error)
	// Pinned returns the subject and version that the settings fix for the
	// whole load. It returns nil, and asks nobody, when they fix none.
	Pinned(ctx context.Context) (*Schema, error)
	// Versions returns a subject's versions, the oldest first, or none if there is no such subject
	// or the login may not list it. For "" it returns those that the pinned version stands for:
	// itself, or all of its subject's if it is the latest.
	Versions(ctx context.Context, subject string) ([]*Schema, error)
}

// SchemaID names a schema by a number, or by a GUID if that is not zero.
type SchemaID struct {
	Number int32
	GUID   [16]byte
}

// IsGUID reports whether the GUID is what names the schema.
func (id SchemaID) IsGUID() bool { return id.GUID != [16]byte{} }

// String returns the number, or the GUID as a UUID is written.
func (id SchemaID) String() string {
	if g := id.GUID; id.IsGUID() {
		return fmt.Sprintf("%x-%x-%x-%x-%x", g[:4], g[4:6], g[6:8], g[8:10], g[10:])
	}
	return fmt.Sprint(id.Number)
}

// Describe names the id in a reason.
func (id SchemaID) Describe() fault.Public { return fault.Public("schema id " + id.String()) }

// Schema is a registry's schema. It is shared, and must not be changed.
type Schema struct {
	// ID is what the schema was asked for by. Of a subject's version it is the number.
	ID SchemaID
	// GUID is set for a subject's version, if the registry has GUIDs.
	GUID [16]byte
	Type string // AVRO, PROTOBUF or JSON
	Text string
	// References are all the schemas that Text needs, directly or not.
	// Each comes after those that it needs itself.
	References []Reference
}

// Size returns the length of the schema's text and its references'.
func (s *Schema) Size() int {
	size := len(s.Text)
	for _, reference := range s.References {
		size += len(reference.Text)
	}
	return size
}

// Reference is a schema that another one uses, under the name it uses for it.
type Reference struct {
	Name, Text string
}
