package envelope

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// sign is a quick test that a record may be an event.
type sign struct {
	keys []string // all are among its outermost ones
	text string   // it has this somewhere; the default is the first key
}

// Guard keeps an event from being loaded as if it were a row, where a load has
// not named its envelope. It looks at no record until it has been told of all
// the keys of some sign, so that most loads only ever pay for [Guard.Alert].
type Guard struct {
	// Alert is true if records must be given to [Guard.Check].
	Alert bool

	fields   []record.Field
	among    []Envelope
	bind     BindRows
	watched  map[string]*watch // by name, for the envelopes whose raw events the load does not surely want
	unseen   map[string]bool   // the keys of their signs
	texts    [][]byte          // of the signs whose keys have all been seen
	document document
}

type watch struct {
	own    []int  // the slots that take the envelope's own keys
	rows   lookup // bound when the first event comes
	reason error
}

// NewGuard returns the guard of a load.
func NewGuard(inUse *Envelope, among []Envelope, fields []record.Field, separator string, bind BindRows) Guard {
	if inUse.Declined || slices.ContainsFunc(fields, func(f record.Field) bool { return f.Whole }) {
		return Guard{}
	}
	g := Guard{
		fields: fields, among: among, bind: bind, watched: map[string]*watch{}, unseen: map[string]bool{},
	}
	forRaw := fault.Public("envelope='none' to load the raw events")
	if inUse.Wrapper { // which that would leave on
		forRaw = "add a column __raw__ to load the raw events"
	}
	for _, e := range among {
		own, surely := e.ownSlots(fields, separator)
		if e.Wrapper || e.Name == inUse.Name || surely {
			continue
		}
		g.watched[e.Name] = &watch{own: own, reason: fault.InvalidEnvelope.Errorf("the record is not a row, but an event in %s, or %s", e.advice(), forRaw)}
		for _, s := range e.signs {
			for _, key := range s.keys {
				g.unseen[key] = true
			}
		}
	}
	return g
}

// ownSlots returns the slots of the fields that take the envelope's own keys. The
// load surely wants the raw events if there are several, or one is flattened from such a key.
func (e *Envelope) ownSlots(fields []record.Field, separator string) (slots []int, surely bool) {
	for slot, field := range fields {
		for _, key := range e.ownKeys {
			key, onlyFlattened := strings.CutSuffix(key, ".")
			if prefix := key + separator; len(field.Name) > len(prefix) && strings.EqualFold(field.Name[:len(prefix)], prefix) {
				slots, surely = append(slots, slot), surely || separator == "."
			} else if !onlyFlattened && strings.EqualFold(field.Name, key) {
				slots = append(slots, slot)
			}
		}
	}
	return slots, surely || len(slots) > 2
}

// Note tells of an outermost key, at least the first time that a record has it.
func (g *Guard) Note(key []byte) {
	if !g.unseen[string(key)] {
		return
	}
	delete(g.unseen, string(key))
	g.texts = g.texts[:0]
	for _, e := range g.among {
		for _, s := range e.signs {
			if g.watched[e.Name] != nil && !slices.ContainsFunc(s.keys, func(key string) bool { return g.unseen[key] }) {
				g.texts = append(g.texts, []byte(cmp.Or(s.text, `"`+s.keys[0]+`"`)))
			}
		}
	}
	g.Alert = len(g.texts) > 0
}

// Check returns the reason to reject a record, given as well-formed JSON, from which the load has taken these values.
func (g *Guard) Check(text []byte, taken []record.Value) error {
	if !slices.ContainsFunc(g.texts, func(sign []byte) bool { return bytes.Contains(text, sign) }) {
		return nil
	}
	g.document.open(text)
	e := g.document.recognize(g.among)
	if e == nil || g.watched[e.Name] == nil {
		return nil
	}
	w := g.watched[e.Name]
	flat := e.isFlat != nil && e.isFlat(&g.document)
	if flat && len(w.own) > 0 {
		return nil
	}
	if w.rows.decoder == nil {
		w.rows = newLookup(g.fields, *e, "", g.bind)
	}
	row := &w.rows.row
	if w.rows.read(text) == nil && row.Op == record.Supersede {
		w.rows.decoder.Next(row)
	}
	switch {
	case !flat && w.wantsRaw(e, taken):
	case flat && row.Err == nil && row.Op == record.Insert:
	default:
		return w.reason
	}
	return nil
}

// wantsRaw compares what the load has taken from an event with what the event's row would have given it.
func (w *watch) wantsRaw(e *Envelope, taken []record.Value) bool {
	var inRow, onlyInRow, untaken bool
	onlyInEvent := 0
	for slot, v := range w.rows.values {
		has, rowHas, own := taken[slot].Kind != record.Absent, v.Kind > record.Null, slices.Contains(w.own, slot)
		if has && own && v.Kind == record.Absent {
			return true
		}
		inRow, untaken, onlyInRow = inRow || rowHas, untaken || !has && !own, onlyInRow || rowHas && !has
		if has && !rowHas {
			onlyInEvent++
		}
	}
	// A table of CloudEvents' attributes may have other columns, and some attributes are optional.
	takesAttributes := !e.Changes && onlyInEvent > 1
	return onlyInEvent > 0 && !onlyInRow && (inRow || !untaken || takesAttributes)
}
