package loader

import (
	"context"
	"slices"

	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
)

// Counter counts the records that an appending load would find in a message.
// Unlike a [Plan], it needs no lock or privilege on the table.
type Counter struct {
	reader           *messageReader
	offered, skipped int64
}

// NewCounter binds a spec to a table's columns.
func NewCounter(spec *loadspec.Spec, columns []sink.Column, options Options) (*Counter, error) {
	format, filters, err := formats(spec, options)
	if err != nil {
		return nil, err
	}
	c := &Counter{}
	if c.reader, err = newMessageReader(spec, &sink.Table{Columns: columns}, format, filters, options); err != nil {
		return nil, err
	}
	c.reader.out, c.reader.allowNewHeader = c, true
	return c, nil
}

// ColumnOf returns the column that takes a part of the message, such as kafka_offset, as it is; or else "".
func (c *Counter) ColumnOf(part string) string {
	i := slices.IndexFunc(c.reader.list.items, func(item loadspec.Column) bool {
		return metadataNamed(item.Name) == metadataNamed(part) && item.Expression == "" && item.FillerType == ""
	})
	if i < 0 {
		return ""
	}
	return c.reader.list.items[i].Name
}

// Count returns how many of a message's records are offered to the table, which
// loads, rejects or filters them, and how many a rule skips before that.
func (c *Counter) Count(ctx context.Context, run *record.Run, m *record.Message) (offered, skipped int64, err error) {
	c.offered, c.skipped = 0, 0
	if c.reader.filter(run, m) {
		err = c.reader.decode(ctx)
	}
	return c.offered, c.skipped, err
}

func (c *Counter) admit(context.Context, *sink.Origin) (bool, error) { return true, nil }

func (c *Counter) accept(*sink.Origin, []record.Value) { c.offered++ }

// As in a [Result], the first half of an update is not counted.
func (c *Counter) skip(origin *sink.Origin) {
	if origin.Op != record.Supersede {
		c.skipped++
	}
}

func (c *Counter) reject(origin *sink.Origin, _ sink.Stage, _ error) {
	if origin.Op != record.Supersede {
		c.offered++
	}
}
