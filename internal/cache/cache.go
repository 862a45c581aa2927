// Package cache is a map that forgets entries to stay within a size.
package cache

// overhead is added to each entry's size, so that many tiny ones count too.
const overhead = 512

// Map evicts at random. Unlike evicting the oldest, that still hits when more
// keys than fit are used in a cycle. It serves one goroutine.
type Map[K comparable, V any] struct {
	entries     map[K]entry[V]
	size, limit int
}

type entry[V any] struct {
	value V
	size  int
}

// New returns an empty Map whose entries' sizes may add up to limit.
func New[K comparable, V any](limit int) *Map[K, V] {
	return &Map[K, V]{entries: map[K]entry[V]{}, limit: limit}
}

// Get returns a key's value, if it is still there.
func (m *Map[K, V]) Get(key K) (value V, found bool) {
	e, found := m.entries[key]
	return e.value, found
}

// GetBytes is [Map.Get] without the copy that making a string of key would take.
func GetBytes[V any](m *Map[string, V], key []byte) (value V, found bool) {
	e, found := m.entries[string(key)]
	return e.value, found
}

// Put sets a key's value. One that is larger than the limit is kept until the next Put.
func (m *Map[K, V]) Put(key K, value V, size int) {
	m.size += size + overhead - m.entries[key].size
	delete(m.entries, key)
	for other, e := range m.entries {
		if m.size <= m.limit {
			break
		}
		m.size -= e.size
		delete(m.entries, other)
	}
	m.entries[key] = entry[V]{value, size + overhead}
}
