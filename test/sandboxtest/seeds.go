package sandboxtest

import (
	"cmp"
	"os"
	"strconv"
	"strings"
	"testing"
)

// Seeds returns those of a property test: the range in VKCONF_TEST_SEEDS, or else the usual one.
func Seeds(t testing.TB, usual string) (seeds []uint64) {
	from, to, _ := strings.Cut(cmp.Or(os.Getenv("VKCONF_TEST_SEEDS"), usual), "-")
	first, firstErr := strconv.ParseUint(from, 10, 64)
	last, lastErr := strconv.ParseUint(cmp.Or(to, from), 10, 64)
	if firstErr != nil || lastErr != nil || first > last {
		t.Fatal("VKCONF_TEST_SEEDS must be a seed or a range, such as 17 or 100-999")
	}
	for seed := first; seed <= last; seed++ {
		seeds = append(seeds, seed)
	}
	return seeds
}
