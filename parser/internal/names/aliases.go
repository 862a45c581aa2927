package names

// useAliases gives each member that fills no field the key of its first alias that does, unless another member fills that.
func (m *Matcher) useAliases(parent *Key, of *Members, keys []*Key) {
	var taken map[int]bool
	take := func(key *Key) (free bool) {
		slots := append([]int{key.slot}, key.within...)
		for _, slot := range slots {
			if slot >= 0 && taken[slot] {
				return false
			}
		}
		for _, slot := range slots {
			taken[slot] = true
		}
		return true
	}
	for i, aliases := range of.Aliases {
		if len(aliases) == 0 || keys[i].Wanted || keys[i].Flattened {
			continue
		}
		if taken == nil {
			taken = map[int]bool{}
			for _, key := range keys {
				take(key)
			}
		}
		for _, alias := range aliases {
			if key := m.Child(parent, alias); (key.Wanted || key.Flattened) && take(key) {
				keys[i] = key
				break
			}
		}
	}
}

// MayBeRenamed reports whether a record of this type has a key that fills no field, and also leaves a field unfilled.
func (m *Matcher) MayBeRenamed(of *Members) bool {
	filled, unmatched := len(m.whole), false
	for _, name := range of.Names {
		key := m.Child(&m.root, name)
		if filled += len(key.within); key.Wanted {
			filled++
		}
		unmatched = unmatched || !key.Wanted && !key.Flattened
	}
	return unmatched && filled < len(m.fields)
}
