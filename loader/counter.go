package loader

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/vkconf/vkconf/filter"
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
)

// WriteOf returns how a spec writes, with the defaults filled in, and whether it may delete rows.
func WriteOf(spec *loadspec.Spec) (write loadspec.Write, deletes bool, err error) {
	format, _, err := formats(spec, Options{MessageMaxBytes: DefaultMessageMaxBytes})
	if err == nil {
		write, err = writeOf(spec, format)
	}
	return write, err == nil && write.Mode != loadspec.Append && (format.Changes() || *write.DeleteOnTombstone), err
}

// Counter tells how many records a load that appends would count in a message.
// Unlike a [Plan], it needs no lock or right on the table.
type Counter struct {
	list          *columnList
	maxBytes      int
	emptyIsRecord bool
	filters       *filter.Chain
	decoder       record.Decoder
	kafkaKey      *keyReader
	values        []record.Value
	row           record.Row
}

// NewCounter binds a spec to a table's columns.
func NewCounter(spec *loadspec.Spec, columns []sink.Column, options Options) (*Counter, error) {
	options.MessageMaxBytes = cmp.Or(options.MessageMaxBytes, DefaultMessageMaxBytes)
	format, filters, err := formats(spec, options)
	if err != nil {
		return nil, err
	}
	list, err := resolveColumns(spec, &sink.Table{Columns: columns}, format.Positional())
	if err != nil {
		return nil, err
	}
	c := &Counter{list: list, maxBytes: options.MessageMaxBytes, emptyIsRecord: format.EmptyIsRecord(), filters: filters,
		values: make([]record.Value, len(list.fields)+len(list.metadata))}
	c.row.Values = c.values[:len(list.fields)]
	if c.decoder, err = format.Bind(list.fields); err != nil {
		return nil, err
	}
	c.kafkaKey, err = newKeyReader(format, list)
	return c, err
}

// ColumnOf returns the column that takes a part of the message, such as kafka_offset, as it is; or else "".
func (c *Counter) ColumnOf(part string) string {
	i := slices.IndexFunc(c.list.items, func(item loadspec.Column) bool {
		return metadataNamed(item.Name) == metadataNamed(part) && item.Expression == "" && item.FillerType == ""
	})
	if i < 0 {
		return ""
	}
	return c.list.items[i].Name
}

// Count returns how many of a message's records are offered to the table, which
// loads, rejects or filters them, and how many a rule skips before that.
func (c *Counter) Count(ctx context.Context, run *record.Run, m *record.Message) (offered, skipped int64, err error) {
	if isEmpty(m, c.emptyIsRecord) {
		return 0, 1, nil
	}
	if run.Unreadable != nil || len(m.Value) > c.maxBytes {
		return 1, 0, nil //nolint:nilerr // the message is rejected whole
	}
	message, err := c.filters.Apply(m.Value)
	if err != nil {
		return 1, 0, nil //nolint:nilerr // likewise
	}
	if err := c.kafkaKey.fill(ctx, m.Key, c.values); fault.Of(err) == fault.Record {
		return 1, 0, nil
	} else if err != nil {
		return 0, 0, err
	}
	if err := c.decoder.Begin(ctx, message); err != nil && !errors.Is(err, record.ErrNewHeader) {
		return 0, 0, err
	}
	for c.decoder.Next(&c.row) {
		switch {
		case c.row.Op == record.Supersede:
		case c.row.Op == record.Insert || c.row.Err != nil:
			offered++
		default:
			skipped++
		}
	}
	if offered+skipped == 0 {
		skipped = 1
	}
	return offered, skipped, nil
}
