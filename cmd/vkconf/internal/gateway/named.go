package gateway

// maxNamedBytes bounds a client's prepared Kafka statements, and also its portals.
// Their ends cannot all be seen, as with DEALLOCATE, so some are kept in vain.
const maxNamedBytes = 4 << 20

// named holds statements or portals. When it is full, it forgets the one that was
// used least recently, whose stand-in then fails with an error.
type named[T any] struct {
	entries     map[string]*entry[T]
	bytes, uses int
}

type entry[T any] struct {
	value          *T
	bytes, lastUse int
}

func (n *named[T]) get(name []byte) *T {
	e := n.entries[string(name)]
	if e == nil {
		return nil
	}
	n.uses++
	e.lastUse = n.uses
	return e.value
}

func (n *named[T]) remove(name []byte) {
	if e := n.entries[string(name)]; e != nil {
		n.bytes -= e.bytes
		delete(n.entries, string(name))
	}
}

// add takes a name that is not in use.
func (n *named[T]) add(name string, value *T, bytes int) {
	const overhead = 1 << 10
	for bytes += overhead; n.bytes+bytes > maxNamedBytes && len(n.entries) > 0; {
		oldest, lastUse := "", n.uses
		for name, e := range n.entries {
			if e.lastUse <= lastUse {
				oldest, lastUse = name, e.lastUse
			}
		}
		n.remove([]byte(oldest))
	}
	if n.entries == nil {
		n.entries = map[string]*entry[T]{}
	}
	n.uses++
	n.entries[name], n.bytes = &entry[T]{value, bytes, n.uses}, n.bytes+bytes
}
