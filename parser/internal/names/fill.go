package names

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// ErrNoMatch is what Finish returns for a record that filled no field.
// [Matcher.NoMatch] gives the full reason.
var ErrNoMatch = fault.NoMatch.New("the record matches no column")

// filling is the state of the current row.
type filling struct {
	values []record.Value
	// loose has, for each slot that a key not of exactly its name filled, that key.
	loose []*Key
	// conflicting has, for each slot, a key that makes it ambiguous unless an exact one fills it.
	conflicting []*Key
	repeats     []repeat // for each slot
	// inexact is true if loose, conflicting or repeats hold anything.
	matched, inexact bool
	visits           uint64
}

// repeat notes that a slot's key, or one that it is flattened from, came again.
type repeat struct {
	key     *Key
	earlier record.Value
	differs bool // two of the earlier values do
}

// Start begins a row, with every value absent.
func (m *Matcher) Start(values []record.Value) {
	clear(values)
	if m.inexact {
		clear(m.loose)
		clear(m.conflicting)
		clear(m.repeats)
	}
	m.values, m.matched, m.inexact = values, false, false
	m.samples = m.samples[:0]
	m.visits++
	m.root.visit = m.visits
}

// Enter comes before each value of a Flattened key. If the key has had one in
// the same object, the fields that were flattened from that are emptied.
func (m *Matcher) Enter(key *Key) {
	if key.seenIn == key.parent.visit {
		for _, slot := range key.within {
			m.clearSlot(slot, key)
			m.loose[slot] = nil
		}
	}
	m.visits++
	key.visit, key.seenIn = m.visits, key.parent.visit
}

// clearSlot empties a slot for a repeated key's next value.
func (m *Matcher) clearSlot(slot int, key *Key) {
	v, r := &m.values[slot], &m.repeats[slot]
	*r = repeat{key: key, earlier: *v, differs: r.conflicts(v)}
	*v, m.inexact = record.Value{}, true
}

func (r *repeat) conflicts(v *record.Value) bool {
	e := &r.earlier
	return r.key != nil && (r.differs || e.Kind != v.Kind || e.Int != v.Int || e.Unit != v.Unit || e.Scale != v.Scale || !bytes.Equal(e.Bytes, v.Bytes))
}

// EmptySlot is a quick [Matcher.Slot] for the usual case, the first key of exactly
// a field's name. It returns nil for any other key.
func (m *Matcher) EmptySlot(key *Key) *record.Value {
	if !key.exact || m.values[key.slot].Kind != record.Absent {
		return nil
	}
	m.matched = true
	return &m.values[key.slot]
}

// Slot returns the zero Value that a wanted key must fill, or nil if it fills none.
// An exact key wins over others, a similar one loses, and a repeated key replaces its earlier value.
func (m *Matcher) Slot(key *Key) *record.Value {
	if v := m.EmptySlot(key); v != nil {
		return v
	}
	m.matched, m.inexact = true, true
	if key.slot < 0 {
		for _, slot := range key.ambiguous {
			m.conflicting[slot] = key
		}
		return nil
	}
	v, earlier := &m.values[key.slot], m.loose[key.slot]
	switch {
	case v.Kind != record.Absent && earlier == nil && key.exact, earlier != nil && earlier.path == key.path:
		m.clearSlot(key.slot, key)
	case v.Kind != record.Absent && earlier == nil:
		m.leaveOut(key)
		return nil
	case key.exact:
		if m.loose[key.slot] = nil; v.Kind != record.Null && v.Kind != record.Absent {
			m.leaveOut(earlier)
		}
	case earlier == nil || earlier.slot != key.slot: // vacant, or null from an outer key
		m.loose[key.slot] = key
	case key.similar && !earlier.similar:
		m.leaveOut(key)
		return nil
	case earlier.similar && !key.similar:
		if m.loose[key.slot] = key; v.Kind != record.Null {
			m.leaveOut(earlier)
		}
	default:
		m.conflicting[key.slot] = key
		return nil
	}
	*v = record.Value{}
	return v
}

// Set gives any key its value. Where a is null, so is a.b: to leave that absent
// would bring in a default, or keep a stored value that the record has cleared.
func (m *Matcher) Set(key *Key, value record.Value) {
	if key.Wanted {
		sampled := len(m.samples)
		if v := m.Slot(key); v != nil {
			*v = value
		} else if value.Kind == record.Null {
			m.samples = m.samples[:sampled] // a null is no loss
		}
	} else if key.Unreported && value.Kind != record.Null {
		m.Sample(key, value)
	}
	if value.Kind == record.Null {
		m.nullWithin(key)
	}
}

func (m *Matcher) nullWithin(key *Key) {
	for _, slot := range key.within {
		m.matched = true
		if m.values[slot].Kind == record.Absent {
			m.values[slot], m.loose[slot], m.inexact = record.Value{Kind: record.Null}, key, true
		}
	}
}

// Unset is for a key that the record's schema has, and the record leaves unset. See [record.Field.UnsetIsNull].
func (m *Matcher) Unset(key *Key) {
	if m.unsetIsNull {
		m.Set(key, record.Value{Kind: record.Null})
	} else {
		m.Omit(key)
	}
}

// UnsetRest follows a value whose keys vary within one schema, such as a map or a union.
// The fields that are flattened from it, and that it has not filled, are unset.
func (m *Matcher) UnsetRest(key *Key) {
	if m.unsetIsNull {
		m.nullWithin(key)
	}
}

// Omit leaves a key out of the row, though it counts as a match.
func (m *Matcher) Omit(key *Key) {
	m.matched = m.matched || key.Wanted || key.Flattened
	if key.exact && m.values[key.slot].Kind != record.Absent && m.loose[key.slot] == nil {
		m.clearSlot(key.slot, key)
	}
}

// WantsWhole reports whether any field takes the whole record.
func (m *Matcher) WantsWhole() bool { return len(m.whole) > 0 }

// SetWhole fills the fields that take the whole record.
func (m *Matcher) SetWhole(value record.Value) {
	for _, slot := range m.whole {
		m.values[slot], m.matched = value, true
	}
}

// Finish returns why the row is rejected, if it is.
func (m *Matcher) Finish() (reason error) {
	if m.inexact {
		reason = m.checkAmbiguous()
	}
	if len(m.samples) > 0 {
		reason = cmp.Or(reason, m.report())
	}
	if !m.matched && len(m.fields) > 0 {
		return ErrNoMatch
	}
	return reason
}

func (m *Matcher) checkAmbiguous() error {
	for slot, key := range m.conflicting {
		filler, column := m.loose[slot], fault.Public(m.fields[slot].Name)
		switch r := &m.repeats[slot]; {
		case !m.options.LastKeyWins && r.conflicts(&m.values[slot]):
			return fault.DuplicateField.Errorf("key %q is repeated, and gives column %q two values; reject_on_duplicate=false takes the last", fault.Public(r.key.path), column)
		case key == nil:
		case m.values[slot].Kind != record.Absent && filler == nil, key.similar && filler != nil && !filler.similar:
			m.leaveOut(key)
		case key.ambiguous != nil:
			return fault.DuplicateField.Errorf("key %q matches both column %q and column %q except for letter case; spell it as one of them",
				fault.Public(key.path), fault.Public(m.fields[key.ambiguous[0]].Name), fault.Public(m.fields[key.ambiguous[1]].Name))
		case filler != nil && key.similar:
			return fault.DuplicateField.Errorf("keys %q and %q both match column %q, though neither is its name; give each a column of its own name",
				fault.Public(filler.path), fault.Public(key.path), column)
		case filler != nil:
			return fault.DuplicateField.Errorf("keys %q and %q both match column %q except for letter case; spell the column as one of them",
				fault.Public(filler.path), fault.Public(key.path), column)
		}
	}
	return nil
}

// Shown is how many names a reason lists.
const Shown = 12

// NoMatch explains the rejection of a record with these outermost keys.
// One more than Shown is all that it needs.
func (m *Matcher) NoMatch(keys []string) error {
	if len(keys) == 0 {
		return fault.Errorf("%w: it has no keys", ErrNoMatch)
	}
	return fault.Errorf("%w: its keys are %s, and the columns are %s", ErrNoMatch, list(keys), fault.Public(m.columns()))
}

// DescribeMismatch lists keys beside the columns that they do not match.
func (m *Matcher) DescribeMismatch(keys []string) string {
	return fmt.Sprintf("its keys are %s, and the columns are %s", list(keys), m.columns())
}

func (m *Matcher) columns() string {
	var columns []string
	for _, field := range m.fields[:min(len(m.fields), Shown+1)] {
		columns = append(columns, field.Name)
	}
	return list(columns)
}

func list(names []string) string {
	var quoted []string
	for _, name := range names[:min(len(names), Shown)] {
		quoted = append(quoted, fmt.Sprintf("%.64q", name))
	}
	if len(names) > Shown {
		quoted = append(quoted, "...")
	}
	return strings.Join(quoted, ", ")
}
