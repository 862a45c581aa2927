package cache

import "testing"

func TestAMapStaysWithinItsLimitAndKeepsTheNewest(t *testing.T) {
	const size, room = 100, 10
	m := New[int, int](room * (size + overhead))
	for i := range 1000 {
		m.Put(i, 0, size)
		m.Put(i, -i, size)
		if value, found := m.Get(i); !found || value != -i || len(m.entries) != min(i+1, room) {
			t.Fatalf("after key %d: value %d, found %v, %d entries", i, value, found, len(m.entries))
		}
	}
	m.Put(-1, 1, 1<<30)
	if _, found := m.Get(-1); !found || len(m.entries) != 1 {
		t.Errorf("an oversized entry: found %v, among %d", found, len(m.entries))
	}
}
