package memory

import (
	"sync"
	"syscall"
)

// Regions lie outside Go's heap. So only the pages in use are resident, they go
// back to the system at once, and their size does not put off garbage collection.
// A region is never unmapped, so that a stale slice of it cannot crash the process.
var regions struct {
	sync.Mutex
	free [][]byte
}

func takeRegion() []byte {
	regions.Lock()
	defer regions.Unlock()
	if last := len(regions.free) - 1; last >= 0 {
		region := regions.free[last]
		regions.free = regions.free[:last]
		return region
	}
	region, err := syscall.Mmap(-1, 0, OversizedBytes, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	if err != nil {
		return make([]byte, OversizedBytes)
	}
	return region
}

func giveRegion(region []byte) {
	_ = syscall.Madvise(region, syscall.MADV_DONTNEED) // or else the pages stay, for the next use
	regions.Lock()
	defer regions.Unlock()
	regions.free = append(regions.free, region)
}
