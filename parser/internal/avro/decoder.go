package avro

import (
	"cmp"
	"context"
	"fmt"

	"github.com/vkconf/vkconf/internal/cache"
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// plan is one writer's schema, ready for one decoder.
type plan struct {
	root   *node
	id     int32        // in the registry, if it came from there
	source fault.Public // where it came from, for reasons
	err    error        // why it cannot be used
}

// decoder finds each message's schema and data.
type decoder struct {
	options
	record.Noticer // the matcher
	guard          envelope.Guard
	noted          *node // the last record whose keys the guard was told of
	matcher        *names.Matcher

	fixed  *plan // the schema of every message, if there is one
	asked  bool  // the registry has said whether it fixes one
	byID   *cache.Map[int32, *plan]
	recent [8]*plan // by the low bits of the id, in front of byID

	message []byte
	pending bool  // the message is one record, which Next has yet to give
	plan    *plan // of that record
	bare    bool  // it has no schema id before it
	refusal error // why it is rejected unread

	container container
	codecs    codecs

	// Of the current datum:
	cursor
	filled   *node  // the type that the row came from
	failedAt []byte // the innermost field in which the cursor failed
	scratch  []byte // scalars that had to be converted to text
	rendered []byte // nested values
	event    event
}

func (d *decoder) Begin(ctx context.Context, message []byte) error {
	d.message, d.pending, d.refusal = message, false, nil
	d.container.open = false
	if len(message) == 0 {
		return nil
	}
	if d.registry != nil && !d.asked && !d.ofKeys { // a fixed subject and version are those of the values
		if err := d.askForFixed(ctx); err != nil {
			return err
		}
	}
	id, data, prefixed := format.CutSchemaID(message)
	switch {
	case (d.fixed == nil || d.withMetadata) && !d.ofKeys && isContainer(message):
		d.refusal = d.openContainer()
	case d.fixed != nil:
		d.plan, d.bare = d.fixed, d.external != nil || !prefixed || id != d.fixed.id
		if d.bare {
			data, d.refusal = d.unpackBare()
		}
	case d.registry != nil && prefixed:
		if err := d.findPlan(ctx, id); fault.Of(err) == fault.Record {
			d.refusal = err
		} else if err != nil {
			return err
		}
	default:
		d.refusal = d.noSchema()
	}
	if d.pending = !d.container.open; d.pending {
		d.cursor = cursor{data: data, budget: baseBudget + budgetPerByte*len(data)}
	}
	return nil
}

func (d *decoder) askForFixed(ctx context.Context) error {
	schema, err := d.registry.Pinned(ctx)
	if err != nil {
		return err
	}
	if schema != nil {
		fixed := d.newPlan(schema)
		if fixed.err != nil {
			return fault.RegistryError.Wrap(fixed.err)
		}
		d.fixed = fixed
	}
	d.asked = true
	return nil
}

func (d *decoder) findPlan(ctx context.Context, id int32) error {
	recent := &d.recent[uint32(id)%uint32(len(d.recent))]
	if *recent == nil || (*recent).id != id {
		p, found := d.byID.Get(id)
		if !found {
			schema, err := d.registry.ByID(ctx, id)
			if err != nil {
				return err
			}
			p = d.newPlan(schema)
			d.byID.Put(id, p, schema.Size())
		}
		*recent = p
	}
	d.plan, d.bare = *recent, false
	return d.plan.err
}

func (d *decoder) newPlan(schema *record.Schema) *plan {
	p := &plan{id: schema.ID, source: fault.Public(fmt.Sprintf("schema id %d", schema.ID))}
	if schema.Type != schemaType {
		p.err = d.formats.WrongSchema(schema)
	} else if p.root, p.err = compile(schema); p.err != nil {
		p.err = fault.UnusableSchema.Errorf("%s is not a usable Avro schema: %w", p.source, p.err)
	}
	return p
}

func (d *decoder) unpackBare() ([]byte, error) {
	data, err := d.codecs.unpack(d.codec, d.message, maxUnpacked)
	if err != nil {
		return nil, fault.Errorf("%w; if the producer does not compress each message itself, drop codec='%s'", err, fault.Public(d.codec))
	}
	return data, nil
}

func (d *decoder) Next(row *record.Row) bool {
	if !d.pending {
		return d.container.open && d.nextInContainer(row)
	}
	d.pending = false
	reason := d.refusal
	if reason == nil {
		reason = d.datum(d.plan.root, row.Values)
		if d.finish(); d.err != nil {
			reason = fault.Errorf("%w%s", d.mismatch(d.plan), fault.Public(d.mismatchHint()))
		}
	}
	row.Set(d.message, nil, reason)
	return true
}

// mismatch explains the cursor's error.
func (d *decoder) mismatch(p *plan) error {
	if d.failedAt != nil {
		return fault.Errorf("the Avro datum does not fit %s, in field %.64q: %w", p.source, fault.Public(d.failedAt), d.err)
	}
	return fault.Errorf("the Avro datum does not fit %s: %w", p.source, d.err)
}

func (d *decoder) mismatchHint() string {
	id, _, _ := format.CutSchemaID(d.message)
	switch {
	case !d.bare:
		return ""
	case isContainer(d.message):
		return "; the message looks like a container file: give with_metadata=true"
	case !d.formats.Detect(d.message).BySchemaID:
		return string(d.formats.Hint(d.message))
	case d.external != nil:
		return fmt.Sprintf("; the message seems to begin with schema id %d: give schema_registry_url in place of external_schema", id)
	default:
		return fmt.Sprintf("; the message seems to begin with schema id %d: "+
			"with no fixed subject and version, each message is read by its own id", id)
	}
}

func (d *decoder) noSchema() error {
	problem := fault.Public("the message is not an Avro container file")
	if d.registry != nil {
		problem = "the message does not begin with a zero byte and a schema id"
	}
	if d.ofKeys {
		return fault.InvalidKey.Errorf("%.40q does not begin with a zero byte and a schema id, as key_format='avro' needs", d.message)
	}
	hint := cmp.Or(d.formats.Hint(d.message), "; a bare datum needs external_schema, or schema_registry_subject and schema_registry_version")
	if d.formats.Detect(d.message).BySchemaID {
		hint = "; it seems to begin with a schema id: give schema_registry_url"
	}
	return fault.InvalidAvro.Errorf("%s%s", problem, hint)
}
