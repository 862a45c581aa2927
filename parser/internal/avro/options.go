// Package avro is KafkaAvroParser. A message is a datum behind a registry's
// schema id, a bare datum of a known schema, or a container file.
//
// The Avro library only parses schemas. Its decoders accept a datum that is cut
// off and allocate whatever a length asks for, so data is read by our own cursor.
package avro

import (
	"fmt"

	"github.com/vkconf/vkconf/internal/cache"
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
	unionKey                                   string // under which a union of records has its branch's name

	registry     record.Registry
	external     *record.Schema
	externalIDs  []record.SchemaID
	withMetadata bool   // a message may be a container although a schema is given
	codec        string // of a bare datum
	bytesLength  string

	envelope envelope.Envelope
	explode  explode.Options
	formats  format.Table
	side     format.Side
}

// Definition is the format's entry in the table of formats.
var Definition = format.Definition{
	Name: "KafkaAvroParser", Alias: "FAVROPARSER", Configure: configure, SchemaType: schemaType,
	Signature: &format.Signature{Name: "an Avro container file", Matches: isContainer},
	Key:       &format.Key{Name: "avro", Matches: format.NeedsRegistry, Bind: bindKey},
	Traits:    format.Traits{SchemaParameters: []string{"external_schema"}, Envelopes: envelope.Events},
}

const schemaType = "AVRO"

func configure(p *params.Reader, env format.Env) (format.Format, error) {
	o := options{
		naming:         names.Options{Separator: names.ReadSeparator(p)},
		formats:        env.Formats,
		flattenRecords: p.Bool("flatten_records", true),
		flattenMaps:    p.Bool("flatten_maps", true),
		flattenArrays:  p.Bool("flatten_arrays", false),
		unionKey:       p.String("union_type_key", ""),
		externalIDs:    readExternalIDs(p),
		bytesLength:    format.ReadBytesLength(p),
		withMetadata:   p.Bool("with_metadata", false),
		codec:          p.Choice("codec", "default", "default", "null", "deflate", "snappy", "zstandard"),
	}
	o.naming.LastKeyWins = !p.Bool("reject_on_duplicate", true)
	o.envelope = envelope.Read(p, envelope.Events)
	o.naming.Control = o.envelope.ControlKey
	o.explode = explode.Read(p, o.naming.Separator, &o.envelope)
	p.Bool("enable_chunker", false) // tunes Vertica's speed, and means nothing here
	if text := p.String("external_schema", ""); text != "" {
		o.external = &record.Schema{Text: text}
		if _, err := o.compile(o.external); err != nil {
			p.Refuse("external_schema", fmt.Sprintf("is not an Avro schema: %v", err))
		}
	}
	if o.externalIDs != nil && o.external == nil {
		p.Refuse("external_schema_id", "needs external_schema")
	}
	var err error
	if o.registry, err = env.ReadRegistry(p); o.registry != nil && o.external != nil {
		p.Refuse("external_schema", "cannot be used with schema_registry_url; give one of the two")
	}
	return format.Format{Envelope: o.envelope, Registry: o.registry, Bind: o.bind, LastKeyWins: o.naming.LastKeyWins, Exploded: o.explode.Path}, err
}

func (o options) bind(fields []record.Field) (record.Decoder, error) {
	if o.explode.Path != "" {
		return o.explode.Bind(fields, o.bindExploded, json.Rows(o.naming, true, o.flattenArrays))
	}
	return o.bindRows(fields)
}

func (o options) bindRows(fields []record.Field) (envelope.Rows, error) {
	rows, wanted := json.Rows(o.naming, o.flattenRecords, o.flattenArrays), fields
	if o.envelope.Translates() {
		wanted = envelope.WholeEvent
	}
	d := o.newDecoder(wanted)
	if o.external != nil {
		root, err := o.compile(o.external)
		if err != nil {
			return nil, err
		}
		d.fixed = &plan{root: root, source: "external_schema"}
		d.fingerprint, _ = fingerprintOf(o.external)
	}
	switch {
	case o.envelope.Translates():
		return o.envelope.Translate(d, fields, rows), nil
	case o.envelope.HasEvents():
		return o.envelope.Decode(d), nil
	}
	d.guard = envelope.NewGuard(&o.envelope, envelope.Events, fields, o.naming.Separator, rows)
	return d, nil
}

func (o options) newDecoder(fields []record.Field) *decoder {
	matcher := names.New(fields, o.naming)
	d := &decoder{
		options: o, Noticer: matcher, matcher: matcher,
		container: container{bySchema: cache.New[string, *carried](format.SchemaMemory)},
	}
	d.schemas = format.NewSchemas(o.registry, o.side, d.newPlan)
	return d
}
