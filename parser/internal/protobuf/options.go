// Package protobuf is KafkaProtobufParser. A message is one record: behind a
// registry's schema id and message indexes, or bare and of a known type.
//
// Schemas come from the registry or stand in the call itself. No file is ever
// opened, so a spec cannot make a load read one.
package protobuf

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/internal/explode"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/json"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

type options struct {
	naming                                     names.Options
	flattenRecords, flattenMaps, flattenArrays bool
	explode                                    explode.Options

	registry record.Registry
	formats  format.Table
	side     format.Side
	typeName string
	external protoreflect.MessageDescriptor
}

// Definition is the format's entry in the table of formats.
var Definition = format.Definition{
	Name: "KafkaProtobufParser", Configure: configure, SchemaType: schemaType,
	Key:    &format.Key{Name: "protobuf", Matches: format.NeedsRegistry, Bind: bindKey},
	Traits: format.Traits{SchemaParameters: []string{"descriptor_set", "external_schema"}},
}

const schemaType = "PROTOBUF"

func configure(p *params.Reader, env format.Env) (format.Format, error) {
	o := options{
		naming:         names.Options{Separator: names.ReadSeparator(p), LastKeyWins: true},
		formats:        env.Formats,
		flattenRecords: p.Bool("flatten_records", true),
		flattenMaps:    p.Bool("flatten_maps", true),
		flattenArrays:  p.Bool("flatten_arrays", false),
		typeName:       p.String("message_type", ""),
	}
	o.explode = explode.Read(p, o.naming.Separator, &envelope.Envelope{})
	set, source := p.String("descriptor_set", ""), p.String("external_schema", "")
	var err error
	if o.registry, err = env.ReadRegistry(p); err != nil {
		return format.Format{}, err
	}

	var files []protoreflect.FileDescriptor
	switch {
	case o.registry != nil && set == "" && source == "":
		return format.Format{Bind: o.bind, Registry: o.registry, LastKeyWins: true, EmptyIsRecord: true, Exploded: o.explode.Path}, nil
	case o.registry != nil || (set == "") == (source == ""):
		p.Refuse("schema_registry_url", "or descriptor_set or external_schema must be given, and only one of them")
		return format.Format{}, nil
	case set != "":
		if files, err = readDescriptorSet(set); err != nil {
			return format.Format{}, fmt.Errorf("descriptor_set: %w", err)
		}
	default:
		if files, err = compileSource(&record.Schema{Text: source}); err != nil {
			return format.Format{}, fmt.Errorf("external_schema is not the text of a .proto file: %w", err)
		}
	}
	o.external, err = findType(files, o.typeName)
	return format.Format{Bind: o.bind, LastKeyWins: true, EmptyIsRecord: true, Exploded: o.explode.Path}, err
}

func (o options) bind(fields []record.Field) (record.Decoder, error) {
	if o.explode.Path != "" {
		return o.explode.Bind(fields, o.bindExploded, json.Rows(o.naming, true, o.flattenArrays))
	}
	return o.bindRows(fields), nil
}

func (o options) bindRows(fields []record.Field) *decoder {
	d := o.newDecoder(fields)
	if o.external != nil {
		d.fixed = planner{}.root(o.external)
	}
	return d
}

func (o options) newDecoder(fields []record.Field) *decoder {
	matcher := names.New(fields, o.naming)
	d := &decoder{options: o, Noticer: matcher, matcher: matcher}
	d.schemas = format.NewSchemas(o.registry, o.side, func(_ context.Context, from *record.Schema, _ string) (*schema, error) {
		return d.newSchema(from), nil
	})
	return d
}
