package names

import (
	"errors"
	"fmt"
	"strings"

	"github.com/vkconf/vkconf/parser/record"
)

// ErrNoMatch is what Finish returns for a record that filled no field.
// [Matcher.NoMatch] words it fully.
var ErrNoMatch = errors.New("the record matches no column")

// filling is the state of the row in hand.
type filling struct {
	values []record.Value
	// loose has, for each slot that a key not of exactly its name filled, that key.
	loose []*Key
	// doubts has, for each slot, a key that leaves it in doubt unless an exact one fills it.
	doubts []*Key
	// inexact is true if loose or doubts hold anything.
	matched, inexact bool
}

// Start begins a row, with every value absent.
func (m *Matcher) Start(values []record.Value) {
	clear(values)
	if m.inexact {
		clear(m.loose)
		clear(m.doubts)
	}
	m.values, m.matched, m.inexact = values, false, false
	m.samples = m.samples[:0]
}

// Vacant is a quick [Matcher.Slot] for the usual case, the first key of exactly
// a field's name. It returns nil for any other key.
func (m *Matcher) Vacant(key *Key) *record.Value {
	if !key.exact || m.values[key.slot].Kind != record.Absent {
		return nil
	}
	m.matched = true
	return &m.values[key.slot]
}

// Slot returns the zero Value that a wanted key must fill, or nil if it fills none.
// An exact key wins over others, and the first of a repeated key stands.
func (m *Matcher) Slot(key *Key) *record.Value {
	if v := m.Vacant(key); v != nil {
		return v
	}
	m.matched, m.inexact = true, true
	if key.slot < 0 {
		for _, slot := range key.rivals {
			m.doubts[slot] = key
		}
		return nil
	}
	v, earlier := &m.values[key.slot], m.loose[key.slot]
	switch {
	case v.Kind != record.Absent && earlier == nil:
		return nil
	case key.exact:
		m.loose[key.slot] = nil
	case earlier == nil || earlier.slot != key.slot: // vacant, or null from an outer key
		m.loose[key.slot] = key
	default:
		if earlier.path != key.path {
			m.doubts[key.slot] = key
		}
		return nil
	}
	*v = record.Value{}
	return v
}

// Set gives any key its value. Where a is null, so is a.b: to leave that absent
// would bring in a default, or keep a stored value that the record has cleared.
func (m *Matcher) Set(key *Key, value record.Value) {
	if key.Wanted {
		if v := m.Slot(key); v != nil {
			*v = value
		}
	} else if key.Unnoticed && value.Kind != record.Null {
		m.Sample(key, value)
	}
	if value.Kind != record.Null {
		return
	}
	for _, slot := range key.within {
		m.matched = true
		if m.values[slot].Kind == record.Absent {
			m.values[slot], m.loose[slot], m.inexact = value, key, true
		}
	}
}

// Omit leaves a key out of the row, though it counts as a match.
func (m *Matcher) Omit(key *Key) {
	m.matched = m.matched || key.Wanted || key.Flattened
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
func (m *Matcher) Finish() error {
	if len(m.samples) > 0 {
		m.report()
	}
	if !m.matched && len(m.fields) > 0 {
		return ErrNoMatch
	}
	if !m.inexact {
		return nil
	}
	for slot, key := range m.doubts {
		filler := m.loose[slot]
		switch {
		case key == nil, m.values[slot].Kind != record.Absent && filler == nil:
		case key.rivals != nil:
			return fmt.Errorf("key %q matches both column %q and column %q but for letter case; spell it as one of them",
				key.path, m.fields[key.rivals[0]].Name, m.fields[key.rivals[1]].Name)
		default:
			return fmt.Errorf("keys %q and %q both match column %q but for letter case; spell the column as one of them",
				filler.path, key.path, m.fields[slot].Name)
		}
	}
	return nil
}

// Shown is how many names a reason lists.
const Shown = 12

// NoMatch words the reject of a record with these outermost keys.
// One more than Shown is all that it needs.
func (m *Matcher) NoMatch(keys []string) error {
	if len(keys) == 0 {
		return fmt.Errorf("%w: it has no keys", ErrNoMatch)
	}
	return fmt.Errorf("%w: %s", ErrNoMatch, m.Contrast(keys))
}

// Contrast lists keys beside the columns that they do not match.
func (m *Matcher) Contrast(keys []string) string {
	var columns []string
	for _, field := range m.fields[:min(len(m.fields), Shown+1)] {
		columns = append(columns, field.Name)
	}
	return fmt.Sprintf("its keys are %s, and the columns are %s", list(keys), list(columns))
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
