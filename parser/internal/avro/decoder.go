package avro

import (
	"context"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// decoder finds each message's schema and data.
type decoder struct {
	options
	record.Noticer // the matcher
	guard          envelope.Guard
	noted          *node // the last record whose keys the guard was told of
	matcher        *names.Matcher

	fixed    *plan // the schema of every message, if there is one
	asked    bool  // the registry has said whether it fixes one
	schemas  *format.Schemas[plan]
	last     format.LastPrefix[plan]
	versions versions
	// Of external_schema: its fingerprint, and the id that the first message gave it.
	fingerprint uint64
	firstID     record.SchemaID

	message  []byte
	metadata record.Metadata
	frame    format.Frame
	pending  bool  // the message is one record, which Next has yet to give
	plan     *plan // of that record
	root     *node // the plan's, or else unsized
	unsized  node  // stands for a bytes that has no length before it
	bare     bool  // the record has no schema id before it
	refusal  error // why it is rejected unread

	container container
	codecs    codecs
	glue      format.Glue

	// Of the current datum:
	cursor
	filled   *node  // the type that the row came from
	failedAt []byte // the innermost field in which the cursor failed
	scratch  []byte // scalars that had to be converted to text
	rendered []byte // nested values
	event    event
	array    array
}

// SetMetadata implements [record.MetadataReader].
func (d *decoder) SetMetadata(of record.Metadata) { d.metadata = of }

func (d *decoder) Begin(ctx context.Context, message []byte) error {
	d.message, d.pending = message, false
	d.container.open = false
	if p, data := d.last.Cut(message, d.metadata.Topic); p != nil && (len(d.metadata.Headers) == 0 || d.metadata.Headers.Last(d.side.Header()) == nil) {
		d.pending, d.refusal = true, d.start(p, data)
		return nil
	}
	err := d.frame.Cut(message, d.metadata.Headers, d.side)
	if message == nil || len(message) == 0 && !d.frame.InHeader {
		return nil
	}
	if d.registry != nil && !d.asked && d.side == format.OfValue { // a fixed subject and version are those of the values
		if err := d.askForFixed(ctx); err != nil {
			return err
		}
	}
	if err == nil {
		err = d.findWriter(ctx)
	}
	if err != nil && fault.Of(err) != fault.Record {
		return err
	}
	d.pending, d.refusal = !d.container.open, err
	return nil
}

func (d *decoder) Next(row *record.Row) bool {
	if !d.pending {
		return d.container.open && d.nextInContainer(row)
	}
	d.pending, row.Schema = false, nil
	reason := d.refusal
	if reason == nil {
		row.Schema = d.nameAtCursor(d.root)
		reason = d.datum(d.root, row.Values)
		if d.finish(); d.err != nil {
			reason = fault.Errorf("%w%s", d.mismatch(d.plan), d.mismatchHint())
		}
	}
	row.Set(d.message, nil, reason)
	return true
}

// nameAtCursor returns the name of the record that is next to be read, or nil if it is no record.
func (d *decoder) nameAtCursor(n *node) []byte {
	if n.layout == asUnion {
		ahead := d.cursor
		n = ahead.branch(n)
	}
	return n.name
}

// mismatch explains the cursor's error.
func (d *decoder) mismatch(p *plan) error {
	if d.failedAt != nil {
		return fault.Errorf("the Avro datum does not fit %s, in field %.64q: %w", p.source, fault.Public(d.failedAt), d.err)
	}
	return fault.Errorf("the Avro datum does not fit %s: %w", p.source, d.err)
}
