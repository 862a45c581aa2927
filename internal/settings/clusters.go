package settings

import "slices"

// Clusters returns the names of the clusters that have settings of their own.
func (k Kafka) Clusters() (names []string) {
	for _, p := range k.places() {
		if p.cluster != "" && !slices.Contains(names, p.cluster) {
			names = append(names, p.cluster)
		}
	}
	return names
}
