package params

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// longestMisspelling bounds the work of comparing: no real name is longer.
const longestMisspelling = 100

// Unknown returns the error for a name that is not among the known ones. It
// offers the nearest, or all of them when none is near.
func Unknown(what, name string, known []string) error {
	if len(known) == 0 {
		return fmt.Errorf("unknown %s %.100q; there are none", what, name)
	}
	if len(name) <= longestMisspelling {
		distance := func(to string) int {
			return levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(to))
		}
		nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
		if distance(nearest) <= max(2, len(nearest)/3) {
			return fmt.Errorf("unknown %s %q; did you mean %s?", what, name, nearest)
		}
	}
	all := slices.Compact(slices.Sorted(slices.Values(known)))
	return fmt.Errorf("unknown %s %.100q; choose from %s", what, name, strings.Join(all, ", "))
}
