package names

import "github.com/vkconf/vkconf/parser/record"

// mostNoticed bounds the names that are reported, for records that use data as keys.
const mostNoticed = 1000

// noticing reports the outermost keys that no field takes.
type noticing struct {
	notify        func(name string, sample *record.Value)
	notifyLeftOut func(path string)
	rejects       bool
	noticed       int
	samples       []sample // of the row in hand
}

type sample struct {
	key   *Key
	value record.Value
}

// OnUnmatched implements [record.Noticer].
func (m *Matcher) OnUnmatched(notify func(name string, sample *record.Value)) {
	m.notify = notify
	for _, key := range m.root.children {
		key.Unnoticed = m.wouldNotice(key)
	}
}

// OnLeftOut implements [record.Noticer].
func (m *Matcher) OnLeftOut(notify func(path string)) { m.notifyLeftOut = notify }

// RejectLeftOut implements [record.Noticer].
func (m *Matcher) RejectLeftOut() { m.rejects = true }

func (m *Matcher) wouldNotice(outermost *Key) bool {
	return m.notify != nil && !outermost.Wanted && !outermost.Flattened && outermost.Name != "" && outermost.Name != m.options.Control
}

// Sample takes a value, other than null, of a key that is Unnoticed.
// [Matcher.Finish] reports it, so a record that cannot be read reports nothing.
func (n *noticing) Sample(key *Key, value record.Value) {
	if n.noticed >= mostNoticed {
		key.Unnoticed = false
	} else if len(n.samples) < mostNoticed {
		n.samples = append(n.samples, sample{key, value})
	}
}

func (n *noticing) report() {
	for i := range n.samples {
		if s := &n.samples[i]; s.key.Unnoticed && n.noticed < mostNoticed {
			s.key.Unnoticed = false
			n.noticed++
			n.notify(s.key.path, &s.value)
		}
	}
}
