package loadspec

import (
	"fmt"
	"strings"
	"time"
)

// ParseTimestamp reads an ISO 8601 date, with or without a time of day. Unless
// the text ends in an offset or UTC, hasZone is false and it is read as UTC.
func ParseTimestamp(text string) (at time.Time, hasZone bool, err error) {
	plain := strings.NewReplacer("UTC", "Z", "T", " ").Replace(strings.ToUpper(strings.TrimSpace(text)))
	for _, clock := range []string{"", " 15:04", " 15:04:05"} {
		for _, zone := range []string{"", "Z07", "Z0700", "Z07:00", " Z07", " Z0700", " Z07:00"} {
			if at, err := time.Parse("2006-1-2"+clock+zone, plain); err == nil {
				return at, zone != "", nil
			}
		}
	}
	return time.Time{}, false, fmt.Errorf("%.100q is not a time such as '2025-03-31 14:00:00' (UTC) or 2025-03-31T14:00:00+02:00", text)
}
