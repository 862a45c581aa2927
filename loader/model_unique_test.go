package loader_test

import "fmt"

// uniqueValues hands out the values of a unique column. It reuses those that
// a row has just given up, which is valid only if the changes keep their order.
type uniqueValues struct {
	held  map[int]int // by the number of the key
	freed []int
	fresh int
}

func newUniqueValues(c *modelCase) *uniqueValues {
	v := &uniqueValues{held: map[int]int{}, fresh: c.keys}
	for number := range c.storedKeys() {
		v.held[number] = number
	}
	return v
}

func (v *uniqueValues) next(d dice, key int, fixed bool) int {
	value, has := v.held[key]
	if has && (fixed || !d.oneIn(4)) {
		return value
	}
	if last := len(v.freed) - 1; last >= 0 && d.oneIn(2) {
		value, v.freed = v.freed[last], v.freed[:last]
	} else {
		v.fresh++
		value = v.fresh
	}
	v.release(key)
	v.held[key] = value
	return value
}

func (v *uniqueValues) release(key int) {
	if value, has := v.held[key]; has {
		v.freed = append(v.freed, value)
		delete(v.held, key)
	}
}

// swap exchanges the values of two keys, and returns the new ones.
func (v *uniqueValues) swap(a, b int) (string, string) {
	v.held[a], v.held[b] = v.held[b], v.held[a]
	return fmt.Sprint(v.held[a]), fmt.Sprint(v.held[b])
}
