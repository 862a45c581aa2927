package names

import (
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// mostNoticed bounds the names that are reported, for records that use data as keys.
const mostNoticed = 1000

// noticing reports the keys whose values no field takes.
type noticing struct {
	onUnmatched func(name string, sample *record.Value)
	onLeftOut   func(path string)
	keepsAll    bool // RejectLeftOut was called
	rejects     bool // and no field takes the whole record
	undeclared  map[string]bool
	unmatched   int // how many names each function has been told
	leftOut     int
	samples     []sample // of the row in hand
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

// review sets Unnoticed anew for the keys that a format has asked for already.
func (m *Matcher) review(parent *Key) {
	for _, key := range parent.children {
		key.Unnoticed = m.wouldNotice(key)
		m.review(key)
	}
}

func (m *Matcher) wouldNotice(key *Key) bool {
	switch {
	case key.Wanted || key.Flattened || key.covered:
		return false
	case key.parent != &m.root || key.Name == "":
		return m.rejects || m.tellsLeftOut(key)
	default:
		return (m.rejects || m.tellsUnmatched(key)) && key.Name != m.options.Control
	}
}

func (m *Matcher) tellsUnmatched(key *Key) bool {
	return m.onUnmatched != nil && key.Lasting && !key.toldUnmatched && m.unmatched < mostNoticed
}

func (m *Matcher) tellsLeftOut(key *Key) bool {
	return m.onLeftOut != nil && key.Lasting && !key.toldLeftOut && m.leftOut < mostNoticed && !m.WantsWhole()
}

// Sample takes a value, other than null, of a key that is Unnoticed. It is absent
// if it cannot be read. [Matcher.Finish] reports it, so a broken record reports nothing.
func (m *Matcher) Sample(key *Key, value record.Value) {
	if key.parent != &m.root || key.Name == "" {
		value = record.Value{}
	}
	if len(m.samples) < mostNoticed {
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
	if m.onLeftOut != nil && m.leftOut < mostNoticed && !m.undeclared[string(name)] {
		m.undeclared[string(name)] = true
		m.leftOut++
		m.onLeftOut(string(name))
	}
	return m.keepsAll
}

func (m *Matcher) leaveOut(key *Key) {
	if !key.covered && (m.rejects || m.tellsLeftOut(key)) {
		m.Sample(key, record.Value{})
	}
}

// report tells of the row's samples, and returns why they reject it, if they do.
func (m *Matcher) report() error {
	for i := range m.samples {
		switch s := &m.samples[i]; {
		case s.value.Kind != record.Absent && m.tellsUnmatched(s.key):
			s.key.toldUnmatched = true
			m.unmatched++
			m.onUnmatched(s.key.path, &s.value)
		case s.value.Kind == record.Absent && m.tellsLeftOut(s.key):
			s.key.toldLeftOut = true
			m.leftOut++
			m.onLeftOut(s.key.path)
		}
	}
	for _, s := range m.samples {
		s.key.Unnoticed = m.wouldNotice(s.key)
	}
	if m.rejects {
		return fault.UnknownField.Errorf("the table has no column for the field %.64q, and keeps every field; add the column, and replay the rejects", m.samples[0].key.path)
	}
	return nil
}
