package avro

import (
	"context"
	"fmt"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

// plan is one writer's schema, ready for one decoder.
type plan struct {
	root   *node
	id     record.SchemaID // in the registry, if it came from there
	source fault.Public    // where it came from, for reasons
	err    error           // why it cannot be used
}

// findWriter finds the schema that the message was written with, and starts on its data.
func (d *decoder) findWriter(ctx context.Context) error {
	switch {
	case (d.fixed == nil || d.withMetadata) && d.side == format.OfValue && isContainer(d.message):
		return d.openContainer()
	case d.external != nil:
		return d.startExternal()
	case d.fixed != nil:
		return d.startPinned(ctx)
	case d.registry != nil && d.frame.Found:
		p, err := d.registered(ctx)
		if err != nil {
			return err
		}
		if !d.frame.InHeader && p.err == nil && !p.root.isBytes {
			d.last.Set(d.message[:len(d.message)-len(d.frame.Data)], d.metadata.Topic, p)
		}
		return d.startFramed(p)
	case d.registry != nil && isSingleObject(d.message) && d.metadata.Topic != "":
		return d.startSingleObject(ctx)
	default:
		return d.noSchema()
	}
}

// registered returns the schema that the message names. A prefix counts if the data does not fit
// the header's, since a program that rewrites messages may pass on the headers that they came with.
func (d *decoder) registered(ctx context.Context) (*plan, error) {
	p, err := d.schemas.ByID(ctx, d.frame.ID, d.metadata.Topic)
	if !d.frame.InHeader || err != nil && fault.Of(err) != fault.Record {
		return p, err
	}
	id, data, prefixed := format.CutSchemaID(d.message)
	if !prefixed || err == nil && p.err == nil && (p.root.isBytes || p.fits(d.message)) {
		return p, err
	}
	switch other, otherErr := d.schemas.ByID(ctx, id, d.metadata.Topic); {
	case otherErr == nil && other.fits(data):
		d.frame = format.Frame{ID: id, Found: true, Data: data}
		return other, nil
	case otherErr != nil && fault.Of(otherErr) != fault.Record:
		return nil, otherErr
	default:
		return p, err
	}
}

func (d *decoder) start(p *plan, data []byte) error {
	d.plan, d.root, d.bare = p, p.root, false
	d.data, d.at, d.budget, d.err = data, 0, baseBudget+budgetPerByte*len(data), nil
	return p.err
}

func newCursor(data []byte) cursor {
	return cursor{data: data, budget: baseBudget + budgetPerByte*len(data)}
}

// startFramed starts on a datum behind a schema id. Confluent's serializers write a lone bytes without its length, and others with it.
func (d *decoder) startFramed(p *plan) error {
	if err := d.start(p, d.frame.Data); err != nil || !p.root.isBytes || d.bytesLength == "present" {
		return err
	}
	if d.bytesLength == "" && p.fits(d.data) {
		return fault.AmbiguousValue.Errorf("the schema is just bytes, and the data may begin with its own length; " +
			"give bytes_length='absent' if Confluent's serializer wrote it, or else bytes_length='present'")
	}
	d.unsized = *p.root
	d.unsized.layout, d.unsized.size, d.root = asFixed, len(d.data), &d.unsized
	return nil
}

// startBare takes the whole message for a datum of the fixed schema.
func (d *decoder) startBare() error {
	data, err := d.codecs.unpack(d.codec, d.message, format.MaxUnpacked)
	if err != nil {
		return fault.Errorf("%w; if the producer does not compress each message itself, drop codec='%s'", err, fault.Public(d.codec))
	}
	err = d.start(d.fixed, data)
	d.bare = true
	return err
}

// fits reports whether data is exactly one datum of the schema.
func (p *plan) fits(data []byte) bool {
	if p.err != nil {
		return false
	}
	trial := newCursor(data)
	trial.skip(p.root, 0)
	return trial.err == nil && len(trial.rest()) == 0
}

func (d *decoder) askForFixed(ctx context.Context) error {
	schema, err := d.registry.Pinned(ctx)
	if err != nil {
		return err
	}
	if schema != nil {
		fixed, err := d.newPlan(ctx, schema, "")
		if err != nil {
			return err
		}
		if fixed.err != nil {
			return fault.RegistryError.Wrap(fixed.err)
		}
		d.fixed = fixed
	}
	d.asked = true
	return nil
}

// newPlan fails only if the registry does. The topic is "" for the pinned subject's schemas.
func (d *decoder) newPlan(ctx context.Context, schema *record.Schema, topic string) (*plan, error) {
	p := &plan{id: schema.ID, source: schema.ID.Describe()}
	if schema.Type != schemaType {
		p.err = d.formats.WrongSchema(schema, d.side)
	} else if p.root, p.err = d.compile(schema); p.err != nil {
		p.err = fault.UnusableSchema.Errorf("%s is not a usable Avro schema: %w", p.source, p.err)
	} else if err := d.learnRenames(ctx, p.root, topic); err != nil {
		return nil, err
	}
	return p, nil
}

func (d *decoder) mismatchHint() fault.Public {
	switch seen := d.formats.Detect(d.message); {
	case !d.bare || d.frame.InHeader:
		return ""
	case isContainer(d.message):
		return "; the message looks like a container file: give with_metadata=true"
	case isSingleObject(d.message):
		return "; the message seems to be in the single-object encoding, with the fingerprint of another schema"
	case seen.Glue && d.external == nil:
		return "; the message seems to begin with AWS Glue's header: give external_schema in place of schema_registry_url"
	case !seen.BySchemaID:
		return d.formats.Hint(d.message)
	case d.external != nil:
		return fault.Public(fmt.Sprintf("; the message seems to begin with %s: give schema_registry_url in place of external_schema", d.frame.ID.Describe()))
	default:
		return fault.Public(fmt.Sprintf("; the message seems to begin with %s: %s", d.frame.ID.Describe(), dropPinned))
	}
}

const dropPinned fault.Public = "with no fixed subject and version, each message is read by its own id"

func (d *decoder) noSchema() error {
	if d.side == format.OfKey {
		return fault.InvalidKey.Errorf("%.40q does not begin with a zero byte and a schema id, as key_format='avro' needs", d.message)
	}
	problem := fault.Public("the message is not an Avro container file")
	if d.registry != nil {
		problem = "the message does not begin with a zero byte and a schema id"
	}
	hint := d.formats.Hint(d.message)
	switch {
	case d.frame.InHeader:
		hint = "; it has a schema id in a header: give schema_registry_url"
	case d.formats.Detect(d.message).BySchemaID:
		hint = "; it seems to begin with a schema id: give schema_registry_url"
	case isSingleObject(d.message):
		hint = "; it is in the single-object encoding: give external_schema, or schema_registry_subject and schema_registry_version='latest'"
	case hint == "":
		hint = "; a bare datum needs external_schema, or schema_registry_subject and schema_registry_version"
	}
	return fault.InvalidAvro.Errorf("%s%s", problem, hint)
}
