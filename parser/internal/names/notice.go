package names

import (
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// maxReported bounds the names that are reported, for records that use data as keys.
const maxReported = 1000

// reporting reports the keys whose values no field takes.
type reporting struct {
	onUnmatched func(name string, sample *record.Value)
	onLeftOut   func(path string)
	keepsAll    bool // RejectLeftOut was called
	rejects     bool // and no field takes the whole record
	undeclared  map[string]bool
	unmatched   int // how many names each function has been given
	leftOut     int
	samples     []sample // of the current row
}

// sample has a value only if its key is one for onUnmatched.
type sample struct {
	key   *Key
	value record.Value
}

// OnUnmatched implements [record.Noticer].
func (m *Matcher) OnUnmatched(notify func(name string, sample *record.Value)) {
	m.onUnmatched = notify
	m.review(&m.root)
}

// Match implements [record.Noticer].
func (m *Matcher) Match(name string) (slot int, unmatched string) {
	key := m.Child(&m.root, []byte(name))
	if key.Wanted || key.Flattened || name == m.options.Control {
		return key.slot, ""
	}
	return -1, key.path
}

// OnLeftOut implements [record.Noticer].
func (m *Matcher) OnLeftOut(notify func(path string)) {
	m.onLeftOut, m.undeclared = notify, map[string]bool{}
	m.review(&m.root)
}

// RejectLeftOut implements [record.Noticer].
func (m *Matcher) RejectLeftOut() {
	m.keepsAll, m.rejects = true, !m.WantsWhole()
	m.review(&m.root)
}

// review sets Unreported anew for the keys that a format has asked for already.
func (m *Matcher) review(parent *Key) {
	for _, key := range parent.children {
		key.Unreported = m.wouldReport(key)
		m.review(key)
	}
}

func (m *Matcher) wouldReport(key *Key) bool {
	switch {
	case key.Wanted || key.Flattened || key.covered:
		return false
	case key.parent != &m.root || key.Name == "":
		return m.rejects || m.reportsLeftOut(key)
	default:
		return (m.rejects || m.reportsUnmatched(key)) && key.Name != m.options.Control
	}
}

func (m *Matcher) reportsUnmatched(key *Key) bool {
	return m.onUnmatched != nil && key.Cached && !key.reportedUnmatched && m.unmatched < maxReported
}

func (m *Matcher) reportsLeftOut(key *Key) bool {
	return m.onLeftOut != nil && key.Cached && !key.reportedLeftOut && m.leftOut < maxReported && !m.WantsWhole()
}

// Sample takes a value, other than null, of a key that is Unreported. It is absent
// if it cannot be read. [Matcher.Finish] reports it, so a broken record reports nothing.
func (m *Matcher) Sample(key *Key, value record.Value) {
	if key.parent != &m.root || key.Name == "" {
		value = record.Value{}
	}
	if len(m.samples) < maxReported {
		m.samples = append(m.samples, sample{key, value})
	}
}

// Unflattened is for a value, other than null, that a Flattened key has and that
// the format does not take apart.
func (m *Matcher) Unflattened(key *Key) {
	if !key.Wanted {
		m.leaveOut(key)
	}
}

// Undeclared is for a value that the record's schema lacks, so that no field
// can take it, not even a whole one. It reports whether that rejects the record.
func (m *Matcher) Undeclared(name []byte) (rejects bool) {
	if m.onLeftOut != nil && m.leftOut < maxReported && !m.undeclared[string(name)] {
		m.undeclared[string(name)] = true
		m.leftOut++
		m.onLeftOut(string(name))
	}
	return m.keepsAll
}

func (m *Matcher) leaveOut(key *Key) {
	if !key.covered && (m.rejects || m.reportsLeftOut(key)) {
		m.Sample(key, record.Value{})
	}
}

// report passes on the row's samples, and returns why they reject it, if they do.
func (m *Matcher) report() error {
	for i := range m.samples {
		switch s := &m.samples[i]; {
		case s.value.Kind != record.Absent && m.reportsUnmatched(s.key):
			s.key.reportedUnmatched = true
			m.unmatched++
			m.onUnmatched(s.key.path, &s.value)
		case s.value.Kind == record.Absent && m.reportsLeftOut(s.key):
			s.key.reportedLeftOut = true
			m.leftOut++
			m.onLeftOut(s.key.path)
		}
	}
	for _, s := range m.samples {
		s.key.Unreported = m.wouldReport(s.key)
	}
	if m.rejects {
		return fault.UnknownField.Errorf("the table has no column for the field %.64q, and keeps every field; add the column, and replay the rejects", m.samples[0].key.path)
	}
	return nil
}
