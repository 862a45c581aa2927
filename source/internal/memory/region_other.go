//go:build !linux

package memory

import "sync"

var regions = sync.Pool{New: func() any { return new([OversizedBytes]byte) }}

func takeRegion() []byte { return regions.Get().(*[OversizedBytes]byte)[:] }

func giveRegion(region []byte) { regions.Put((*[OversizedBytes]byte)(region)) }
