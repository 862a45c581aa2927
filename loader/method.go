package loader

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/sqlscan"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
)

// WriteOf returns how a spec writes, with the defaults filled in, and whether it may delete rows.
func WriteOf(spec *loadspec.Spec) (write loadspec.Write, deletes bool, err error) {
	format, _, err := formats(spec, Options{})
	if err == nil {
		write, err = writeOf(spec, format)
	}
	return write, err == nil && mayDelete(write, format), err
}

func mayDelete(w loadspec.Write, format *parser.Parser) bool {
	return w.Mode != loadspec.Append && (format.Changes() || *w.DeleteOnTombstone)
}

// writeOf returns how a spec writes, with the defaults filled in: change events imply upserts and deletions.
func writeOf(spec *loadspec.Spec, format *parser.Parser) (loadspec.Write, error) {
	w := spec.Write
	if format.Changes() {
		w.Mode = cmp.Or(w.Mode, loadspec.Upsert)
	}
	w.Mode = cmp.Or(w.Mode, loadspec.Append)
	if w.DeleteOnTombstone == nil {
		w.DeleteOnTombstone = new(w.Mode == loadspec.Upsert || format.Changes() && w.Mode != loadspec.Append)
	}
	switch {
	case w.Mode == loadspec.Append && (len(w.Key) > 0 || w.Version != "" || *w.DeleteOnTombstone):
		return w, errors.New("--key-columns, --version-column and --tombstones delete need --write-mode upsert or ignore")
	case w.Mode == loadspec.Append && w.History:
		return w, errors.New("--history needs change events, or --write-mode upsert")
	case w.Mode != loadspec.Append && w.Transform != "":
		return w, errors.New("a transform does its own writing, so it needs --write-mode append")
	case w.MaxColumns > 0 && format.Positional():
		return w, errors.New("--evolve needs a format with named fields")
	case w.Mode != loadspec.Append && format.Changes() && len(w.DedupeBy) > 0:
		return w, errors.New("--dedupe-by would skip the updates of change events, which repeat their rows' values; use --version-column, or --write-mode append")
	case format.Exploded() != "" && spec.Write.DeleteOnTombstone != nil && *w.DeleteOnTombstone:
		return w, errors.New("--tombstones delete cannot be used with explode, since a message's key does not name its elements")
	}
	return w, nil
}

func methodOf(w loadspec.Write, table *sink.Table, options Options) (method sink.Method, err error) {
	method = sink.Method{Where: w.Where, Transform: w.Transform, Partitions: w.Partitions}
	if len(w.DedupeBy) > 0 {
		if options.IDs == nil {
			return method, errors.New("only a microbatch can skip duplicates, since it needs a config schema for their ids")
		}
		method.Dedupe = &sink.Dedupe{Window: options.DedupeWindow, Store: options.IDs}
		for _, path := range w.DedupeBy {
			method.Dedupe.By = append(method.Dedupe.By, path.String())
		}
	}
	if w.Mode == loadspec.Append {
		return method, nil
	}
	method.Keyed, method.KeepStored, method.History = true, w.Mode == loadspec.Ignore, w.History
	method.Deletions, method.ManyTopics, method.ManyPartitions = options.Deletions, options.ManyTopics, options.ManyPartitions
	if method.Key, err = table.KeyOf(w.Key); err != nil {
		return method, err
	}
	if options.Replayed != nil {
		method.Replay = cmp.Or(options.Replay, new(sink.Replay))
		if _, err := table.Find(offsetColumn); err == nil && !method.KeepStored {
			w.Version = cmp.Or(w.Version, offsetColumn)
		}
	}
	if w.Version != "" {
		version, err := table.Find(w.Version)
		if err != nil {
			return method, err
		}
		method.Version = version.Name
	}
	return method, nil
}

// deleter finds the key of a record that deletes. It is nil in a load that deletes nothing.
type deleter struct {
	tombstones bool
	// slots are the parser's fields that the key is made of.
	slots   []int
	fromKey *keyColumns // nil without slots
	// lastKey is the message key of the last change event that deleted a row.
	lastKey []byte
}

func newDeleter(w loadspec.Write, key []string, format *parser.Parser, table *sink.Table, list *columnList) (d *deleter, err error) {
	if !mayDelete(w, format) {
		return nil, nil
	}
	d = &deleter{tombstones: *w.DeleteOnTombstone, slots: list.slotsFeeding(key)}
	d.fromKey, err = newKeyColumns(format, table, list, d.slots, false)
	return d, err
}

func (d *deleter) onTombstone() bool {
	return d != nil && d.tombstones
}

// keepKey leaves only the key among values, since a source that does not know a
// deleted row's other columns makes them up. With no values at all, it reads the message's key.
func (d *deleter) keepKey(ctx context.Context, origin *sink.Origin, of record.Metadata, values []record.Value) error {
	hasValues := slices.ContainsFunc(values, func(v record.Value) bool { return v.Kind != record.Absent })
	for slot := range values {
		if !slices.Contains(d.slots, slot) {
			values[slot] = record.Value{}
		}
	}
	if hasValues && origin.Op == record.Delete {
		d.lastKey = append(d.lastKey[:0], origin.Message.Key...)
	}
	if hasValues || origin.Op != record.Delete || d.fromKey == nil {
		return nil
	}
	err := d.fromKey.fill(ctx, origin.Message.Key, of, values)
	if fault.Of(err) == fault.Record {
		return fault.InvalidKey.Errorf("a deletion's key: %w", err)
	}
	return err
}

// mentions reports whether a name is among the words of some SQL.
func mentions(sql, name string) bool {
	return slices.ContainsFunc(sqlscan.All(sql), func(token sqlscan.Token) bool {
		return token.Kind != sqlscan.End && strings.EqualFold(strings.Trim(sql[token.Start:token.End], `"`), name)
	})
}
