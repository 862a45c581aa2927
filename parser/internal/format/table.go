package format

import (
	"bytes"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// Table lists all the formats.
type Table []Definition

// Find returns the format of that name or alias, in any letter case, or the zero Definition.
// Its Name is the one that was asked for.
func (t Table) Find(name string) Definition {
	for _, d := range t {
		for _, d.Name = range d.Names() {
			if strings.EqualFold(d.Name, name) {
				return d
			}
		}
	}
	return Definition{}
}

// Names returns the format's name, and its alias if it has one.
func (d Definition) Names() []string { return strings.Fields(d.Name + " " + d.Alias) }

// ForSchema returns the format that reads a registry's schema, or the zero Definition.
func (t Table) ForSchema(schema *record.Schema) Definition {
	for _, d := range t {
		if d.SchemaType != "" && d.SchemaType == schema.Type {
			return d
		}
	}
	return Definition{}
}

// WrongSchema is the reason to reject a message whose schema is of another format than the load's.
func (t Table) WrongSchema(schema *record.Schema, side Side) error {
	if key := t.ForSchema(schema).Key; side == OfKey && key != nil {
		return fault.UnusableSchema.Errorf("%s has the type %s: give key_format='%s'", schema.ID.Describe(), fault.Public(schema.Type), fault.Public(key.Name))
	}
	return fault.UnusableSchema.Errorf("%s has the type %s: use PARSER %s()",
		schema.ID.Describe(), fault.Public(schema.Type), fault.Public(t.ForSchema(schema).Name))
}

// Content is what a message's first bytes show it to be. The zero Content is unknown.
type Content struct {
	Name string
	// Parser reads it, or else Filter unpacks it.
	Parser, Filter string
	// BySchemaID is true if only the registry can say which parser reads it.
	BySchemaID bool
	// Glue is true if the data is binary, and its schema is in AWS Glue Schema Registry.
	Glue bool
	// LacksSchema is true if Parser needs a schema that the message only names.
	LacksSchema bool
}

// DetectValue is [Table.Detect] for a message's value, whose schema id may be in a header.
func (t Table) DetectValue(value []byte, headers record.Headers) Content {
	if header := headers.Last(OfValue.Header()); header != nil {
		if _, _, found := CutSchemaID(header); found {
			return t.Detect(slices.Concat(make([]byte, numberSize), value[:min(len(value), 512)]))
		}
	}
	return t.Detect(value)
}

// Detect recognises a message. It serves to choose a parser, and to explain a reject.
// It looks only at the start, since it runs again for each rejected record.
func (t Table) Detect(message []byte) Content {
	message = message[:min(len(message), 512)]
	for _, d := range t {
		if d.Signature != nil && d.Signature.Matches(message) {
			return Content{Name: d.Signature.Name, Parser: d.Name}
		}
	}
	begins := func(with string) bool { return bytes.HasPrefix(message, []byte(with)) }
	switch _, glue := GlueID(message); {
	case LooksPrefixed(message):
		return Content{Name: "binary behind a schema id", BySchemaID: true}
	case glue:
		return Content{Name: "binary behind AWS Glue's header", Glue: true}
	case begins("\xc3\x01"):
		return Content{Name: "Avro's single-object encoding", Parser: "KafkaAvroParser", LacksSchema: true}
	case begins("\x1f\x8b"):
		return Content{Name: "gzip", Filter: "FILTER GZip()"}
	case begins("\xff\xfe"), begins("\xfe\xff"):
		return Content{Name: "UTF-16", Filter: "FILTER Iconverter(from_encoding='UTF-16')"}
	default:
		return Content{}
	}
}

// Hint returns the advice that ends a reject's reason, or "" if the message is not recognised.
func (t Table) Hint(message []byte) fault.Public {
	switch c := t.Detect(message); {
	case c.Parser != "":
		return fault.Public("; the message looks like " + c.Name + ": use PARSER " + c.Parser + "()")
	case c.Filter != "":
		return fault.Public("; the message looks like " + c.Name + ": add " + c.Filter)
	case c.BySchemaID:
		return "; the message looks like Avro behind a schema id: use PARSER KafkaAvroParser(schema_registry_url='...')"
	case c.Glue:
		return "; the message begins with AWS Glue's header, and vkconf cannot ask that registry: " +
			"if it is Avro, use PARSER KafkaAvroParser(external_schema='...')"
	default:
		return ""
	}
}
