package loader

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/vkconf/vkconf/filter"
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
)

// messageReader holds the rules that turn a message into records.
type messageReader struct {
	// out receives the outcome of each record. A message with no record counts as one.
	out      *encoder
	list     *columnList
	format   *parser.Parser
	filters  *filter.Chain
	decoder  record.Decoder
	exploder record.Exploder // nil without explode
	kafkaKey *keyReader
	shards   *shards
	deleter  *deleter
	// keyFields are the columns in key_fields, and rowKey those that rows are matched by.
	keyFields, rowKey *keyColumns
	replayed          func(*record.Message) sink.Rejection
	maxBytes          int
	emptyIsRecord     bool
	keyedByOffset     bool
	// keySlots are the fields that rows are matched by, in a load that matches exploded ones. Otherwise it is nil.
	keySlots []int
	// keyIsWhole is true if rowKey has all the columns that rows are matched by, and
	// keyIsUsed once a row of the current message has taken them all from its key.
	keyIsWhole, keyIsUsed bool
	// allowNewHeader is for old messages, whose header says nothing of those to come.
	allowNewHeader bool

	origin   sink.Origin
	metadata record.Metadata
	values   []record.Value // the parser's, then the message's
	row      record.Row
	// schemaName is the one of values that is kafka_schema, if any.
	schemaName *record.Value
}

func newMessageReader(spec *loadspec.Spec, table *sink.Table, format *parser.Parser, filters *filter.Chain, options Options) (*messageReader, error) {
	list, err := resolveColumns(spec, table, format)
	if err != nil {
		return nil, err
	}
	r := &messageReader{
		list: list, format: format, filters: filters, maxBytes: options.maxBytes(), emptyIsRecord: format.EmptyIsRecord(),
		shards: newShards(format, list), replayed: options.Replayed, allowNewHeader: options.Replayed != nil || options.WasRejected != nil,
		values: make([]record.Value, len(list.fields)+len(list.metadata)), metadata: record.Metadata{Replayed: options.Replayed != nil},
	}
	r.row.Values = r.values[:len(list.fields)]
	if i := slices.IndexFunc(list.metadata, func(m metadata) bool { return m.name == schemaColumn }); i >= 0 {
		r.schemaName = &r.values[len(list.fields)+i]
	}
	if r.decoder, err = format.Bind(list.fields); err != nil {
		return nil, err
	}
	if format.Exploded() != "" {
		r.exploder = r.decoder.(record.Exploder)
	}
	if r.keyFields, err = namedKeyColumns(format, table, list); err != nil {
		return nil, err
	}
	r.kafkaKey, err = newKeyReader(format, list)
	return r, err
}

// matchBy tells the reader which columns rows are matched by, if any.
func (r *messageReader) matchBy(key []string, format *parser.Parser, table *sink.Table) (err error) {
	r.keyedByOffset = slices.Contains(key, offsetColumn)
	r.shards.matchBy(key, r.list)
	if r.exploder != nil && len(key) > 0 {
		r.keySlots = append([]int{}, r.list.slotsFeeding(key)...)
	}
	var slots []int
	for slot, field := range r.list.fields {
		if slices.Contains(key, field.Name) && r.list.items[slot].FillerType == "" {
			slots = append(slots, slot)
		}
	}
	r.keyIsWhole = len(slots) > 0 && len(slots) == len(key) && !format.Changes()
	r.rowKey, err = newKeyColumns(format, table, r.list, slots, true)
	return err
}

// filter starts on a message. It returns true if origin.Raw is ready for decode,
// and false if it has skipped or rejected the whole message.
func (r *messageReader) filter(run *record.Run, m *record.Message) bool {
	origin := &r.origin
	*origin = sink.Origin{}
	origin.Run, origin.Message, origin.Ordinal, origin.Raw = run, m, 1, m.Value
	switch {
	case m.Value == nil && !r.deleter.onTombstone(), m.Value != nil && len(m.Value) == 0 && !r.emptyIsRecord:
		r.out.skip(origin)
	case run.Unreadable != nil:
		r.out.reject(origin, sink.Unreadable, run.Unreadable)
	case m.Value == nil, r.replayed != nil && r.replayed(m).Ordinal > 0: // the latter was filtered before it was rejected
		return true
	case len(m.Value) > r.maxBytes:
		r.out.reject(origin, sink.Unfiltered, fault.TooLarge.Errorf(
			"the message has %d bytes, more than the limit of %d; raise message_max_bytes to load it", len(m.Value), r.maxBytes))
	default:
		filtered, err := r.filters.Apply(m.Value)
		if err == nil {
			origin.Raw = filtered
			return true
		}
		r.out.reject(origin, sink.Unfiltered, err)
	}
	return false
}

// decode gives each record of the filtered message its outcome.
func (r *messageReader) decode(ctx context.Context) error {
	origin, m := &r.origin, r.origin.Message
	r.metadata.Topic, r.metadata.Headers, r.keyIsUsed = origin.Run.Topic, m.Headers, false
	for i, column := range r.list.metadata {
		column.fill(&r.values[len(r.list.fields)+i], origin.Run, m)
	}
	if r.kafkaKey != nil || r.shards.wanted {
		if err := r.readKey(ctx, m.Key); err != nil {
			return r.rejectIfInvalid(err)
		}
	}
	if m.Value == nil {
		return r.handleTombstone(ctx)
	}

	if r.replayed != nil {
		if err := r.format.CheckReplayable(origin.Raw); err != nil {
			return r.rejectIfInvalid(err)
		}
	}
	if err := record.Begin(ctx, r.decoder, origin.Raw, r.metadata); err != nil && (!r.allowNewHeader || !errors.Is(err, record.ErrNewHeader)) {
		return err
	}
	for r.decoder.Next(&r.row) {
		origin.Op, origin.Creates, origin.Raw, origin.Framing = r.row.Op, r.row.Creates, r.row.Raw, r.row.Framing
		if r.schemaName != nil {
			*r.schemaName = record.Value{Kind: record.String, Bytes: r.row.Schema}
			if r.row.Schema == nil {
				r.schemaName.Kind = record.Null
			}
		}
		if err := r.handleRecord(ctx); err != nil {
			return err
		}
		if origin.Op != record.Supersede {
			origin.Ordinal++
		}
	}
	if origin.Ordinal == 1 {
		r.out.skip(origin)
	}
	return nil
}

func (r *messageReader) readKey(ctx context.Context, key []byte) error {
	if err := r.kafkaKey.fill(ctx, key, r.metadata, r.values); err != nil {
		return err
	}
	return r.shards.read(ctx, key, r.metadata)
}

func (r *messageReader) handleRecord(ctx context.Context) error {
	switch admitted, err := r.out.admit(ctx, &r.origin); {
	case err != nil:
		return err
	case !admitted:
		r.out.skip(&r.origin)
	case r.row.Err != nil:
		r.out.reject(&r.origin, sink.Filtered, r.row.Err)
	case r.keySlots != nil && r.sharedElement(r.keySlots) > 1:
		r.out.reject(&r.origin, sink.Filtered, errKeyOfParent)
	case r.origin.Op == record.Insert:
		return r.accept(ctx)
	case r.deleter == nil, r.origin.Op == record.Skip:
		r.out.skip(&r.origin)
	case r.exploder != nil:
		r.out.reject(&r.origin, sink.Filtered, errExplodedTombstone)
	case r.origin.Op == record.Truncate && r.shards.inKey:
		r.out.reject(&r.origin, sink.Filtered, errTruncateOfShard)
	default:
		return r.acceptDeletion(ctx)
	}
	return nil
}

var (
	errKeyOfParent = fault.InvalidKey.New("the key is the same for all the elements of its record, which would replace each other; " +
		"add " + record.PositionField + " or a field of the element to the key")
	errExplodedTombstone = fault.InvalidKey.New("a tombstone does not name the elements that explode has made rows of; " +
		"delete them yourself, or set --tombstones skip")
)

// sharedElement returns the position of the current element if its record gives it all of some values, and else 0.
func (r *messageReader) sharedElement(slots []int) int {
	if r.exploder == nil {
		return 0
	}
	for _, slot := range slots {
		if slot < len(r.row.Values) && r.exploder.FromElement(slot) {
			return 0
		}
	}
	return r.exploder.Position()
}

func (r *messageReader) handleTombstone(ctx context.Context) error {
	if r.exploder != nil {
		return r.rejectIfInvalid(errExplodedTombstone)
	}
	clear(r.row.Values)
	r.origin.Op = record.Delete
	err := errKeyedByOffset
	if !r.keyedByOffset {
		err = r.deleter.keepKey(ctx, &r.origin, r.metadata, r.row.Values)
	}
	switch {
	case err == nil:
		return r.accept(ctx)
	case fault.Of(err) == fault.Record && len(r.deleter.lastKey) > 0 && bytes.Equal(r.deleter.lastKey, r.origin.Message.Key):
		r.out.skip(&r.origin) // the event before it has deleted the row
	case fault.Of(err) == fault.Record:
		r.out.reject(&r.origin, sink.Filtered, fault.Errorf("%w; so the tombstone names no row, and if it is not meant to delete one, set --tombstones skip", err))
	default:
		return err
	}
	return nil
}

var errKeyedByOffset = fault.InvalidKey.New("the table's key has kafka_offset, which no two messages share")

func (r *messageReader) acceptDeletion(ctx context.Context) error {
	if err := r.deleter.keepKey(ctx, &r.origin, r.metadata, r.row.Values); err != nil {
		return r.rejectIfInvalid(err)
	}
	return r.accept(ctx)
}

func (r *messageReader) accept(ctx context.Context) error {
	r.shards.fill(r.values)
	if r.keyFields != nil || r.rowKey != nil {
		if err := r.useKey(ctx, r.origin.Message.Key); err != nil {
			return r.rejectIfInvalid(err)
		}
	}
	r.out.accept(&r.origin, r.values)
	return nil
}

var errSharedKey = fault.InvalidKey.New("it has no key of its own, and an earlier record of its message has taken the message's key; " +
	"send each row as a message, or add a field that tells them apart to --key-columns")

// useKey takes from the message's key what the record lacks.
func (r *messageReader) useKey(ctx context.Context, key []byte) error {
	if key == nil || r.origin.Op == record.Truncate || r.origin.Message.Value == nil {
		return nil
	}
	lacksKey := r.keyIsWhole && r.rowKey.countLacking(r.values) == len(r.rowKey.slots)
	if r.keyFields.countLacking(r.values) > 0 {
		if err := r.keyFields.fill(ctx, key, r.metadata, r.values); err != nil {
			return err
		}
	}
	if r.rowKey.countLacking(r.values) > 0 {
		// If the key does not have them either, the record is rejected for lacking them.
		if err := r.rowKey.fill(ctx, key, r.metadata, r.values); err != nil && fault.Of(err) != fault.Record {
			return err
		}
	}
	if lacksKey && r.rowKey.countLacking(r.values) == 0 {
		if r.keyIsUsed {
			return errSharedKey
		}
		r.keyIsUsed = true
	}
	if r.deleter != nil && r.origin.Op == record.Insert {
		r.deleter.fromKey.observe(key, r.values)
	}
	return nil
}

// rejectIfInvalid rejects the record for an error of its own, and returns any other error.
func (r *messageReader) rejectIfInvalid(err error) error {
	if fault.Of(err) != fault.Record {
		return err
	}
	r.out.reject(&r.origin, sink.Filtered, err)
	return nil
}
