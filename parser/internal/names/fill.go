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
	// from has the key that filled each slot that is not absent. It is nil for
	// a null that the slot has from an outer key.
	from []*Key
	// doubts has, for each slot, a key that leaves it in doubt unless an exact one fills it.
	doubts            []*Key
	matched, doubtful bool
}

// Start begins a row, with every value absent.
func (m *Matcher) Start(values []record.Value) {
	clear(values)
	if m.doubtful {
		clear(m.doubts)
	}
	m.values, m.matched, m.doubtful = values, false, false
}

// Slot returns where a wanted key's value goes, or nil if it goes nowhere.
// An exact key wins over others, and the first of a repeated key stands.
func (m *Matcher) Slot(key *Key) *record.Value {
	m.matched = true
	if key.slot < 0 {
		for _, slot := range key.rivals {
			m.doubts[slot], m.doubtful = key, true
		}
		return nil
	}
	v := &m.values[key.slot]
	if v.Kind != record.Absent {
		if earlier := m.from[key.slot]; earlier != nil && (earlier.exact || !key.exact) {
			if earlier.path != key.path {
				m.doubts[key.slot], m.doubtful = key, true
			}
			return nil
		}
	}
	m.from[key.slot] = key
	return v
}

// Set gives any key its value. Where a is null, so is a.b: to leave that absent
// would bring in a default, or keep a stored value that the record has cleared.
func (m *Matcher) Set(key *Key, value record.Value) {
	if key.Wanted {
		if v := m.Slot(key); v != nil {
			*v = value
		}
	}
	if value.Kind != record.Null {
		return
	}
	for _, slot := range key.within {
		m.matched = true
		if m.values[slot].Kind == record.Absent {
			m.values[slot], m.from[slot] = value, nil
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
	if !m.matched && len(m.fields) > 0 {
		return ErrNoMatch
	}
	if !m.doubtful {
		return nil
	}
	for slot, key := range m.doubts {
		filler := m.from[slot]
		switch {
		case key == nil, m.values[slot].Kind != record.Absent && filler != nil && filler.exact:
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
	var columns []string
	for _, field := range m.fields[:min(len(m.fields), Shown+1)] {
		columns = append(columns, field.Name)
	}
	return fmt.Errorf("%w: its keys are %s, and the columns are %s", ErrNoMatch, list(keys), list(columns))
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
