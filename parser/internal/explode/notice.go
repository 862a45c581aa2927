package explode

import (
	"iter"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/parser/record"
)

// noticing is what a decoder needs to tell of keys and schemas.
type noticing struct {
	// onValue is nil once it has been told of an element that has no fields, or once one has had some:
	// a column for a stray number among objects would take those too, and refuse them all.
	onValue func(name string, sample *record.Value)
	schemas schemas
	ref     record.SchemaRef // schemas, which it would cost an allocation to convert for each row
}

type schemas struct{ parent, element record.SchemaRef }

// OnUnmatched implements [record.Noticer].
func (d *decoder) OnUnmatched(notify func(name string, sample *record.Value)) {
	d.parent.OnUnmatched(func(name string, sample *record.Value) {
		d.ofParent[strings.ToLower(name)] = true
		notify(name, sample)
	})
	if !d.takesElement {
		d.onValue = notify
		d.elements.OnUnmatched(func(name string, sample *record.Value) { notify(d.columnFor(name), sample) })
	}
}

func (d *decoder) noticeValue(v *record.Value) {
	if d.onValue != nil && v.Kind != record.Null {
		d.onValue(d.Path, v)
		d.onValue = nil
	}
}

// columnFor returns the name of a column that would take an element's key, and not the parent's.
func (d *decoder) columnFor(key string) string {
	if d.ofParent[strings.ToLower(key)] {
		return d.prefix + key
	}
	return key
}

// Match implements [record.Noticer], for the names that [decoder.Declared] gives.
func (d *decoder) Match(key string) (slot int, unmatched string) {
	if name, ok := d.cutPrefix(key); ok {
		inner, unmatched := d.elements.Match(name)
		if unmatched == "" || d.takesElement {
			return slices.IndexFunc(d.sources, func(s source) bool { return inner >= 0 && s.element == inner }), ""
		}
		return -1, d.columnFor(unmatched)
	}
	inner, unmatched := d.parent.Match(key)
	if unmatched != "" {
		d.ofParent[strings.ToLower(unmatched)] = true
	}
	return slices.IndexFunc(d.sources, func(s source) bool { return inner >= 0 && s.parent == inner }), unmatched
}

// OnLeftOut implements [record.Noticer].
func (d *decoder) OnLeftOut(notify func(path string)) {
	d.parent.OnLeftOut(notify)
	d.elements.OnLeftOut(func(path string) { notify(d.prefix + path) })
}

// RejectLeftOut implements [record.Noticer].
func (d *decoder) RejectLeftOut() {
	d.parent.RejectLeftOut()
	d.elements.RejectLeftOut()
}

// DeclaredBy implements [record.Declarer].
func (d *decoder) DeclaredBy() record.SchemaRef {
	now := schemas{parent: d.parent.DeclaredBy()}
	if d.position > 0 {
		now.element = d.elements.DeclaredBy()
	}
	if now != d.schemas {
		if d.schemas, d.ref = now, nil; now != (schemas{}) {
			d.ref = now
		}
	}
	return d.ref
}

// Declared implements [record.Declarer]. It yields the parent's fields, but for
// the one that is or holds the array, and then the element's, with their paths.
func (d *decoder) Declared() iter.Seq[record.Declaration] {
	var all []record.Declaration
	if d.DeclaredBy(); d.schemas.parent != nil {
		separator := d.prefix[len(d.Path):]
		all = slices.DeleteFunc(slices.Collect(d.parent.Declared()), func(f record.Declaration) bool {
			return strings.HasPrefix(strings.ToLower(d.prefix), strings.ToLower(f.Name+separator))
		})
	}
	if d.schemas.element != nil {
		for f := range d.elements.Declared() {
			f.Name, f.Aliases = d.prefix+f.Name, slices.Clone(f.Aliases)
			for i := range f.Aliases {
				f.Aliases[i] = d.prefix + f.Aliases[i]
			}
			all = append(all, f)
		}
	}
	return slices.Values(all)
}
