// Package rename fills fields from keys of other names, as [record.Field.From] asks.
package rename

import (
	"context"
	"iter"
	"slices"

	"github.com/vkconf/vkconf/parser/record"
)

// Needed reports whether any of the fields names its keys.
func Needed(fields []record.Field) bool {
	return slices.ContainsFunc(fields, func(f record.Field) bool { return len(f.From) > 0 })
}

// decoder reads each key once, and gives it to the fields that name it.
type decoder struct {
	record.Noticer
	inner record.Decoder
	row   record.Row
	// sources are each field's slots in row, and taken the one that it has just had.
	sources [][]int
	taken   []int
}

// Bind returns a decoder of the fields, given the means to make one of their keys.
func Bind(fields []record.Field, bind func([]record.Field) (record.Decoder, error)) (record.Decoder, error) {
	d := &decoder{sources: make([][]int, len(fields)), taken: make([]int, len(fields))}
	var keys []record.Field
	for slot, field := range fields {
		names := field.From
		if len(names) == 0 {
			names = []string{field.Name}
		}
		for place, name := range names {
			i := slices.IndexFunc(keys, func(key record.Field) bool { return key.Name == name })
			if i < 0 {
				key := field
				// A change event that omits an alternative name says nothing by that.
				key.Name, key.From, key.HasDefault = name, nil, field.HasDefault || place > 0
				i, keys = len(keys), append(keys, key)
			}
			keys[i].TakesSimilar = keys[i].TakesSimilar || field.TakesSimilar
			d.sources[slot] = append(d.sources[slot], i)
		}
	}
	var err error
	d.inner, err = bind(keys)
	d.Noticer, _ = d.inner.(record.Noticer)
	d.row.Values = make([]record.Value, len(keys))
	return d, err
}

func (d *decoder) Begin(ctx context.Context, message []byte) error {
	return d.inner.Begin(ctx, message)
}

func (d *decoder) Next(row *record.Row) bool {
	if !d.inner.Next(&d.row) {
		return false
	}
	values, found := row.Values, d.row.Values
	for slot, sources := range d.sources {
		best := sources[0]
		for _, other := range sources[1:] {
			if weight(&found[other]) > weight(&found[best]) {
				best = other
			}
		}
		values[slot], d.taken[slot] = found[best], best
	}
	*row = d.row
	row.Values = values
	return true
}

// weight puts a value before a null, since a schema may have both names while only one is in use.
func weight(v *record.Value) int {
	switch {
	case v.Kind > record.Null:
		return 3
	case v.Unavailable:
		return 2
	case v.Kind == record.Null:
		return 1
	default:
		return 0
	}
}

// Match implements [record.Noticer].
func (d *decoder) Match(key string) (slot int, unmatched string) {
	inner, unmatched := d.Noticer.Match(key)
	return slices.IndexFunc(d.sources, func(sources []int) bool { return slices.Contains(sources, inner) }), unmatched
}

// SetMetadata implements [record.MetadataReader].
func (d *decoder) SetMetadata(of record.Metadata) {
	if reader, ok := d.inner.(record.MetadataReader); ok {
		reader.SetMetadata(of)
	}
}

// DeclaredBy implements [record.Declarer].
func (d *decoder) DeclaredBy() record.SchemaRef {
	if declarer, ok := d.inner.(record.Declarer); ok {
		return declarer.DeclaredBy()
	}
	return nil
}

// Declared implements [record.Declarer].
func (d *decoder) Declared() iter.Seq[record.Declaration] {
	if d.DeclaredBy() == nil {
		return slices.Values([]record.Declaration(nil))
	}
	return d.inner.(record.Declarer).Declared()
}

// CommitTime implements [record.CommitTimer].
func (d *decoder) CommitTime() (micros int64, ok bool) {
	if timer, ok := d.inner.(record.CommitTimer); ok {
		return timer.CommitTime()
	}
	return 0, false
}

// Position implements [record.Exploder].
func (d *decoder) Position() int {
	if exploder, ok := d.inner.(record.Exploder); ok {
		return exploder.Position()
	}
	return 0
}

// FromElement implements [record.Exploder].
func (d *decoder) FromElement(slot int) bool {
	exploder, ok := d.inner.(record.Exploder)
	return ok && exploder.FromElement(d.taken[slot])
}
