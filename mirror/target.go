package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/source"
)

// target is a table of the copy.
type target struct {
	schema.MirrorTable
	stream *Stream
	// waiting are its entries among those being written.
	waiting             []*entry
	isChanged, isPlaced bool
	// scratch is nil except in a replay.
	scratch *Scratch

	// The rest is nil until its first event has been compared with the table.
	layout *sink.Layout
	chunk  *sink.Chunk
	checks sink.Checks
	// rows has a slot for each of the layout's columns, then one for each generated column. inKey says which a deletion needs.
	rows  record.Decoder
	row   record.Row
	inKey []bool
	// keys reads a message's key only to find its schema.
	keys   record.Decoder
	keyRow record.Row
	// rowSchema and keySchema are those that the layout is known to fit.
	rowSchema, keySchema record.SchemaRef
}

func (b *batch) touch(t *target) {
	if !t.isChanged {
		t.isChanged, b.changed = true, append(b.changed, t)
	}
}

// write applies the entries that are waiting.
func (t *target) write(ctx context.Context, b *batch) error {
	b.touch(t)
	entries := t.waiting
	t.waiting = nil
	for i, e := range entries {
		// Where the other half is lost or skipped, a change of key is only a deletion.
		e.event.movesKey = e.event.movesKey && i+1 < len(entries) && entries[i+1].event.op == 'c'
		if err := t.add(ctx, b, e); err != nil {
			return t.describe(err)
		}
		if e.event.op != 'r' {
			t.EventPosition = e.event.EventPosition
		}
	}
	return t.describe(t.flush(ctx, b))
}

func (t *target) describe(err error) error {
	_, refused := errors.AsType[*sink.RefusedError](err)
	switch {
	case err == nil:
		return nil
	case refused:
		return &refusal{t, err}
	case fault.Of(err) == fault.Record:
		return &refusal{t, errors.New(fault.Redacted(err))}
	default:
		return fmt.Errorf("table %s: %w", t.Target, err)
	}
}

func (t *target) add(ctx context.Context, b *batch, e *entry) error {
	if replay := b.options.Replay; replay != nil {
		if t.scratch = replay.Tables[t.Name()]; t.scratch == nil {
			return nil
		}
		t.Target = t.scratch.Table
	} else if !t.isPlaced {
		if err := t.place(ctx, b); err != nil {
			return err
		}
	}
	// A blocking snapshot is read at the source's present, and the changes from before that follow it. Only a key makes them harmless.
	overlaps := e.event.counted && !e.event.loose && e.event.commitLSN <= t.Snapshot
	if overlaps && len(t.Key) == 0 {
		return nil
	}
	if e.event.op == 't' {
		return t.empty(ctx, b, e.event.micros)
	}
	if e.event.snapshot != 0 {
		if admitted, err := t.admitSnapshot(ctx, b, &e.event); !admitted {
			return err
		}
	}
	fits, err := t.decode(ctx, e)
	if err == nil && !fits {
		if err = t.follow(ctx, b, e); err == nil {
			_, err = t.decode(ctx, e)
		}
		if err == nil {
			t.rowSchema, t.keySchema = declaredBy(t.rows), t.keySchemaOf(e.message)
		}
	}
	if err != nil {
		return err
	}
	isExact := t.Exact && !b.state.HasGaps && !e.event.loose && !overlaps
	if checks := (sink.Checks{New: isExact, Stored: isExact && t.Snapshot != 0}); checks != t.checks {
		if err := t.flush(ctx, b); err != nil {
			return err
		}
		t.checks = checks
	}
	return t.appendRows(b, e)
}

// decode reads an event's first row, and reports whether its schemas are those that the layout was made for.
func (t *target) decode(ctx context.Context, e *entry) (fits bool, _ error) {
	if t.layout == nil {
		return false, nil
	}
	if err := begin(ctx, t.rows, e.message.Value, e.run, e.message); err != nil {
		return false, err
	}
	if !t.rows.Next(&t.row) {
		return false, errNoEvent
	}
	if e.message.Key != nil {
		if err := begin(ctx, t.keys, e.message.Key, e.run, e.message); err != nil {
			return false, err
		}
		t.keys.Next(&t.keyRow)
	}
	return t.row.Err == nil && declaredBy(t.rows) == t.rowSchema && t.keySchemaOf(e.message) == t.keySchema && (e.message.Key == nil) == (len(t.Key) == 0), nil
}

func (t *target) keySchemaOf(m *record.Message) record.SchemaRef {
	if m.Key == nil {
		return nil
	}
	return declaredBy(t.keys)
}

func declaredBy(d record.Decoder) record.SchemaRef {
	if declarer, ok := d.(record.Declarer); ok {
		return declarer.DeclaredBy()
	}
	return nil
}

// appendRows encodes the row that decode has read, and the rest of its event.
func (t *target) appendRows(b *batch, e *entry) error {
	if t.chunk == nil {
		t.chunk = t.layout.NewChunk()
	}
	for more := true; more; more = t.rows.Next(&t.row) {
		if t.row.Err != nil {
			return t.row.Err
		}
		origin := sink.Origin{Run: e.run, Message: e.message, Ordinal: 1, Op: t.row.Op, Creates: e.event.op == 'c' || e.event.snapshot != 0}
		if len(t.Key) == 0 && e.event.op == 'u' && t.row.Op == record.Insert && !t.chunk.EndsMidRecord(len(t.chunk.Rows)) {
			return errNoOldRow
		}
		if t.row.Op != record.Insert && len(t.Key) > 0 {
			for slot, needed := range t.inKey {
				if !needed { // the source makes these up
					t.row.Values[slot] = record.Value{}
				}
			}
		}
		if e.event.movesKey {
			origin.Op = record.Supersede
		}
		t.layout.Append(t.chunk, &origin, t.row.Values)
	}
	if altered := int64(t.chunk.Rows[len(t.chunk.Rows)-1].Altered); altered > 0 && !e.isCopy {
		b.progress[source.Partition{Topic: e.run.Topic, Number: e.run.Partition}].Altered += altered
	}
	if t.stream.options.Spec.Write.History {
		t.chunk.SetTime(e.event.micros)
	}
	return nil
}

var errNoOldRow = fault.MissingRow.New("an update of a table with no key does not say which row it changed; the source needs REPLICA IDENTITY FULL")

func (t *target) flush(ctx context.Context, b *batch) error {
	if t.chunk == nil {
		return nil
	}
	if err := b.replica.Write(ctx, t.layout, t.chunk, t.checks); err != nil {
		return err
	}
	t.chunk.Recycle()
	t.chunk = nil
	return nil
}

// empty deletes every row, if the table exists.
func (t *target) empty(ctx context.Context, b *batch, micros int64) error {
	if err := t.flush(ctx, b); err != nil {
		return err
	}
	layout := t.layout
	if layout == nil {
		var err error
		if layout, err = t.storedLayout(ctx, b.tx, b.since); layout == nil {
			return err
		}
	}
	return b.replica.Empty(ctx, layout, micros)
}

// storedLayout is for the table as it was at its last event, or as it is if it has had none. It is nil if there is no such table.
func (t *target) storedLayout(ctx context.Context, tx pgx.Tx, since int64) (*sink.Layout, error) {
	if exists, err := tableExists(ctx, tx, t.Target); !exists {
		return nil, err
	}
	unbound := *t
	err := unbound.bind(ctx, tx, since)
	return unbound.layout, err
}

// bind compiles the table's layout and decoders for its fields. With none, every column takes the field of its name.
// A new history table begins at since.
func (t *target) bind(ctx context.Context, tx pgx.Tx, since int64) error {
	o, format := t.stream.options, t.stream.rows
	if err := sink.CheckDurable(ctx, tx, t.Target, o.Writer.AllowUnlogged); err != nil {
		return err
	}
	table, err := sink.Describe(ctx, tx, t.Target)
	if err != nil {
		return err
	}
	method := sink.Method{Keyed: true, Deletes: true, History: o.Spec.Write.History && len(t.Key) > 0, HistorySince: since}
	if len(t.Key) > 0 {
		if method.Key, err = table.KeyOf(t.Key); err != nil {
			return fault.SchemaChanged.Wrap(fmt.Errorf("it needs the key of its source: %w", err))
		}
	}

	var items []loadspec.Column
	var fields, generated []record.Field
	t.inKey = nil
	for _, c := range table.Columns {
		i := slices.IndexFunc(t.Fields, func(f schema.MirrorField) bool {
			found, _ := table.Find(f.Name)
			return found != nil && found.Name == c.Name
		})
		field := record.Field{Name: c.Name}
		switch {
		case i < 0 && len(t.Fields) > 0:
		case c.Generated:
			generated = append(generated, field)
		default:
			items, fields, t.inKey = append(items, loadspec.Column{Name: c.Name}), append(fields, field), append(t.inKey, slices.Contains(method.Key, c.Name))
		}
	}
	rules := format.Rules()
	rules.Database, rules.RejectLeftOut = table.Database, true
	if t.layout, err = sink.NewLayout(ctx, tx, table, items, rules, method); err != nil {
		return err
	}

	fields = append(fields, generated...)
	if t.rows, err = format.Bind(fields); err != nil {
		return err
	}
	if noticer, ok := t.rows.(record.Noticer); ok {
		noticer.RejectLeftOut()
	}
	t.row.Values, t.keyRow.Values = make([]record.Value, len(fields)), make([]record.Value, max(1, len(t.Key)))
	keyFields := make([]record.Field, len(t.keyRow.Values))
	for i, name := range t.Key {
		keyFields[i].Name = name
	}
	t.keys, err = format.BindKey(keyFields)
	return err
}

// Rehearse runs a mirror's statements with no rows, on the tables that it has loaded and on those of some topics.
// It returns how many of those tables exist.
func Rehearse(ctx context.Context, tx pgx.Tx, o Options, topics []string) (tables int, _ error) {
	stored, err := o.Microbatch.Schema.ReadMirror(ctx, tx, o.Microbatch.ID)
	if err != nil {
		return 0, err
	}
	for _, topic := range topics {
		var from loadspec.Table
		from.Schema, from.Name, _ = strings.Cut(strings.TrimPrefix(topic, o.Config.Prefix+"."), ".")
		if from.Name != "" && !slices.ContainsFunc(stored.Tables, func(t schema.MirrorTable) bool { return t.Source == from }) {
			stored.Tables = append(stored.Tables, schema.MirrorTable{Source: from, Target: o.Config.targetOf(from)})
		}
	}
	s, err := newStream(&o, stored)
	if err != nil {
		return 0, err
	}
	err = sink.Replicate(ctx, tx, o.Writer, func(replica *sink.Replica) error {
		for _, known := range stored.Tables {
			layout, err := s.targets[known.Name()].storedLayout(ctx, tx, stored.CommitMicros)
			if layout != nil && o.Config.includes(known.Name()) {
				tables, err = tables+1, replica.Rehearse(ctx, layout)
			}
			if err != nil {
				return fmt.Errorf("table %s: %w", known.Target, err)
			}
		}
		return nil
	})
	return tables, err
}
