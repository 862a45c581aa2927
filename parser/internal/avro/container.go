package avro

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/vkconf/vkconf/internal/cache"
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

const (
	containerMagic = "Obj\x01"
	syncSize       = 16
)

func isContainer(message []byte) bool { return bytes.HasPrefix(message, []byte(containerMagic)) }

// container is the state of a message that is an object container file: a
// header with a schema, then blocks of data, each followed by a sync marker.
type container struct {
	open         bool
	header, sync []byte
	codec        string
	schema       *carried
	blocks       cursor // at the next block
	left         int64  // data in the current block, which the decoder's cursor is in
	allowance    int    // bytes that the remaining blocks may unpack to

	bySchema *cache.Map[string, *carried]
}

// carried is a schema that came in a container. It frames one datum of it.
type carried struct {
	plan
	text string
}

// Wrap returns an uncompressed container that holds the one datum.
func (c *carried) Wrap(raw []byte) []byte {
	const sync = "vkconf.one.datum"
	out := binary.AppendVarint([]byte(containerMagic), 1)
	for _, text := range []string{"avro.schema", c.text} {
		out = append(binary.AppendVarint(out, int64(len(text))), text...)
	}
	out = append(binary.AppendVarint(out, 0), sync...)
	out = binary.AppendVarint(binary.AppendVarint(out, 1), int64(len(raw)))
	return append(append(out, raw...), sync...)
}

func (d *decoder) openContainer() error {
	c := &d.container
	header := cursor{data: d.message, at: len(containerMagic), budget: len(d.message)}
	var schema, codec []byte
	for left := int64(0); header.more(&left); {
		switch key, value := header.bytes(), header.bytes(); string(key) {
		case "avro.schema":
			schema = value
		case "avro.codec":
			codec = value
		}
	}
	if c.sync = header.take(syncSize); header.err != nil {
		return fault.Errorf("the Avro container's header is damaged: %w", header.err)
	}
	switch string(codec) {
	case c.codec: // as in the last message
	case "", "null", "deflate", "snappy", "zstandard":
		c.codec = string(codec)
	default:
		return fault.InvalidAvro.Errorf("the Avro container has the codec %.40q; write it with null, deflate, snappy or zstandard", codec)
	}
	if c.schema = d.carriedBy(schema); c.schema.err != nil {
		return c.schema.err
	}
	c.open, c.header, c.blocks, c.left, c.allowance = true, d.message[:header.at], header, 0, format.MaxUnpacked
	d.plan, d.budget = &c.schema.plan, baseBudget
	return nil
}

func (d *decoder) carriedBy(text []byte) *carried {
	c := &d.container
	if known, found := cache.GetBytes(c.bySchema, text); found {
		return known
	}
	s := &carried{plan: plan{source: "its container's schema"}, text: string(text)}
	if s.root, s.err = d.compile(&record.Schema{Text: s.text}); s.err != nil {
		s.err = fault.UnusableSchema.Errorf("the Avro container has no usable schema: %w", s.err)
	}
	c.bySchema.Put(s.text, s, len(text))
	return s
}

func (d *decoder) nextInContainer(row *record.Row) bool {
	c := &d.container
	for c.left == 0 {
		start := c.blocks.at
		if start == len(d.message) {
			return false
		}
		if err := d.openBlock(); err != nil {
			row.Schema = nil
			row.Set(d.message[start:c.blocks.at], &format.Affixes{Before: bytes.Clone(c.header)}, err)
			return true
		}
	}
	c.left--
	start := d.cursor
	row.Schema = d.nameAtCursor(c.schema.root)
	reason := d.datum(c.schema.root, row.Values)
	if d.err != nil {
		reason = d.mismatch(d.plan)
		d.cursor = start
		d.skip(c.schema.root, 0)
	}
	row.Set(d.data[start.at:d.at], c.schema, reason)
	return true
}

var errSync = fault.InvalidAvro.New("its sync marker is wrong")

// openBlock puts the decoder's cursor at the first datum of the next block.
func (d *decoder) openBlock() error {
	c := &d.container
	count, packed := c.blocks.long(), c.blocks.bytes()
	if !bytes.Equal(c.blocks.take(syncSize), c.sync) {
		c.blocks.fail(errSync)
		return fault.Errorf("the Avro container is not loaded from this block on: %w", c.blocks.err)
	}
	data, err := d.codecs.unpack(c.codec, packed, c.allowance)
	if c.allowance -= len(data); errors.Is(err, format.ErrUnpacksTooFar) {
		c.blocks.fail(err)
		return fault.Errorf("the Avro container is not loaded from this block on: %w", err)
	}
	if err != nil {
		return fault.Errorf("a block of the Avro container is damaged: %w", err)
	}
	if count < 0 || count > int64(max(1, len(data))) {
		return fault.InvalidAvro.Errorf("a block of the Avro container is damaged: it claims %d records in %d bytes", int(count), len(data))
	}

	// Nothing marks where a datum ends, so damage may show only well after the
	// first that it garbled. No row leaves a block until all of it adds up.
	d.cursor = cursor{data: data, budget: max(0, d.budget) + budgetPerByte*len(data)}
	trial := d.cursor
	for i := int64(0); i < count && trial.err == nil; i++ {
		trial.skip(c.schema.root, 0)
	}
	if trial.finish(); trial.err != nil {
		d.budget = trial.budget
		return fault.Errorf("a block of the Avro container does not fit its schema: %w", trial.err)
	}
	c.left = count
	return nil
}
