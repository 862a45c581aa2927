package pipeline

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
)

// The defaults of partition_max_past and partition_max_future, for a definition that is not stored yet.
const defaultMaxPast, defaultMaxFuture = "10 years", "1 year"

const spanRange = "a number of hours, days, weeks, months or years, up to 1000 years"

var span = regexp.MustCompile(`^([1-9][0-9]{0,4}) *((?:hour|day|week|month|year)s?)$`)

// parseSpan takes months and years too, which have no fixed length.
func parseSpan(text string) (string, error) {
	parts := span.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if parts == nil {
		return "", fmt.Errorf("%.60q is not a number of hours, days, weeks, months or years, such as '90 days'", text)
	}
	return parts[1] + " " + parts[2], nil
}

func setPartitionUnit(w *loadspec.Write, unit string) error {
	w.Partitions = loadspec.Partitions{Unit: unit, MaxPast: defaultMaxPast, MaxFuture: defaultMaxFuture}
	return nil
}

func setPartitionRetention(w *loadspec.Write, age string) error {
	if w.Partitions.Unit == "" {
		return errors.New("--partition-retention needs --create-partitions")
	}
	w.Partitions.Retention = age
	return nil
}

// shareRetention has the load follow the retention of all the table's microbatches, as it is at each moment.
func (p *Pipeline) shareRetention() {
	if partitions := &p.Spec.Write.Partitions; partitions.Unit != "" {
		partitions.KeptSince = fmt.Sprintf("%s(%d)", pg.Name(string(p.Schema), "_partitions_kept_since"), p.ID)
	}
}
