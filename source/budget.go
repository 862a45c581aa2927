package source

import "github.com/vkconf/vkconf/source/internal/memory"

// Budget bounds the memory of the readers that share it: the bytes that they
// have fetched, and their runs until these are released.
//
// Readers fetch ahead only while half of it is free, and wait in line once it
// is full. So that none waits for ever, a reader with nothing left to deliver
// may overdraw it by one fetch, and decoding does not wait for it.
//
// Beside that, the readers together hold one batch of 16 to 256 MiB after
// decompression. Only if its holder makes no progress for a minute does another get one.
type Budget struct {
	memory *memory.Budget
}

// NewBudget returns a budget of the given number of bytes.
func NewBudget(bytes int64) *Budget { return &Budget{memory.NewBudget(bytes)} }

// Free returns how many bytes are not in use. It is negative while the budget is overdrawn.
func (b *Budget) Free() int64 { return b.memory.Limit() - b.memory.Used() }
