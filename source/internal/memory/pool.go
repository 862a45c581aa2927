package memory

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"unsafe"
)

const (
	// Capacities are 4, 5, 6 or 7 times a power of two, so at most a fifth is wasted.
	classesPerDoubling = 4
	// pooledClasses reach up to 16 Mi items. Larger slices are rare, and left to the collector.
	pooledClasses = 22*classesPerDoubling + 1
)

// Pool recycles slices, and charges their capacity to its budget while they are out.
type Pool[T any] struct {
	budget  *Budget
	classes [pooledClasses]sync.Pool
}

// Take returns a slice of the given length and of any content. It never waits.
func (p *Pool[T]) Take(length int) []T {
	slice := p.get(length)
	p.budget.charge(weigh(slice))
	return slice
}

// Give takes back a slice that was lent, at any length but with its whole capacity.
func (p *Pool[T]) Give(slice []T) {
	if cap(slice) == 0 {
		return
	}
	if class, _ := sizeClass(cap(slice)); class < pooledClasses {
		p.classes[class].Put(&slice)
	}
	p.budget.charge(-weigh(slice))
}

func (p *Pool[T]) get(length int) []T {
	class, capacity := sizeClass(length)
	if class < pooledClasses {
		if slice, ok := p.classes[class].Get().(*[]T); ok {
			return (*slice)[:length]
		}
	}
	return make([]T, length, capacity)
}

func weigh[T any](slice []T) int64 {
	var item T
	return int64(cap(slice)) * int64(unsafe.Sizeof(item))
}

// sizeClass rounds a length up to the next capacity.
func sizeClass(length int) (class, capacity int) {
	if length <= classesPerDoubling {
		return 0, classesPerDoubling
	}
	shift := bits.Len(uint(length-1)) - 3
	steps := (length-1)>>shift + 1
	return shift*classesPerDoubling + steps - classesPerDoubling, steps << shift
}

// Shared is a lent buffer with several users. The last to drop it gives it back.
type Shared struct {
	bytes []byte
	give  func([]byte)
	users atomic.Int32
}

// Share makes the caller the first user of a buffer that b has lent.
func (b *Budget) Share(bytes []byte) *Shared { return newShared(bytes, b.giveBytes) }

func newShared(bytes []byte, give func([]byte)) *Shared {
	s := &Shared{bytes: bytes, give: give}
	s.users.Store(1)
	return s
}

// Bytes is the buffer.
func (s *Shared) Bytes() []byte { return s.bytes }

// Size is what the buffer costs the budget.
func (s *Shared) Size() int64 { return weigh(s.bytes) }

// Keep adds a user.
func (s *Shared) Keep() { s.users.Add(1) }

// Drop removes a user, and reports whether it was the last.
func (s *Shared) Drop() bool {
	last := s.users.Add(-1) == 0
	if last {
		s.give(s.bytes)
	}
	return last
}
