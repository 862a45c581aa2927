package conf

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Number returns a setting's value, or otherwise if it is not given.
func (s Settings) Number(name string, otherwise int32) int32 {
	n, err := strconv.ParseInt(s[name], 10, 32)
	if err != nil {
		return otherwise
	}
	return int32(n)
}

// Millis is [Settings.Number] for a setting in milliseconds.
func (s Settings) Millis(name string, otherwise time.Duration) time.Duration {
	return time.Duration(s.Number(name, int32(otherwise.Milliseconds()))) * time.Millisecond
}

// StartsAtEnd reports whether auto.offset.reset asks to skip what a partition already holds.
func (s Settings) StartsAtEnd() bool { return s.is(OffsetReset, "latest", "largest", "end") }

// StartsAtOldest reports whether auto.offset.reset asks for all that a partition holds.
func (s Settings) StartsAtOldest() bool {
	return s.is(OffsetReset, "earliest", "smallest", "beginning")
}

// isoDuration is what java.time.Duration reads, less the signs.
var isoDuration = regexp.MustCompile(`^(?i)by_duration:P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:[.,]\d*)?)S)?)?$`)

// StartAge returns how far back auto.offset.reset=by_duration:PT1H starts.
func (s Settings) StartAge() (age time.Duration, given bool) {
	parts := isoDuration.FindStringSubmatch(s[OffsetReset])
	if parts == nil || strings.Join(parts[1:], "") == "" {
		return 0, false
	}
	var seconds float64
	for i, unit := range []float64{24 * 60 * 60, 60 * 60, 60, 1} {
		n, _ := strconv.ParseFloat(strings.Replace(parts[i+1], ",", ".", 1), 64) // an absent part is 0
		seconds += n * unit
	}
	const longest = math.MaxInt64 / time.Second
	return time.Duration(min(seconds, float64(longest)) * float64(time.Second)), true
}

// checkTuning shows no value: with a wrong separator, it holds the settings that follow it.
func (s Settings) checkTuning() error {
	for _, name := range numberNames {
		if s[name] != "" && s.Number(name, -1) < 0 {
			return fmt.Errorf("the Kafka setting %s must be a whole number from 0 to %d", name, math.MaxInt32)
		}
	}
	const longestName = 256
	if len(s[ClientName]) > longestName || len(s[Rack]) > longestName {
		return fmt.Errorf("the Kafka settings %s and %s may have at most %d bytes", ClientName, Rack, longestName)
	}
	_, byDuration := s.StartAge()
	if s[OffsetReset] != "" && !byDuration && !s.StartsAtEnd() && !s.StartsAtOldest() && !s.is(OffsetReset, "none", "error") {
		return fmt.Errorf("the Kafka setting %s must be one of earliest, latest, none, or by_duration: and a length such as PT1H or P7D", OffsetReset)
	}
	return nil
}
