package loadspec

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"
)

const decimal = `(\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})`

var (
	clockPart = regexp.MustCompile(`^(\d{1,20}):(\d{1,20})(?::` + decimal + `)?$`)
	unitPart  = regexp.MustCompile(`^` + decimal + `\s*([a-zµ]+)[\s,]*`)
)

// ParseInterval reads a length of time: numbers with units from microseconds
// to weeks ("1 min 30 s", "100ms"), HH:MM[:SS], or both ("1 day 12:00:00").
//
// A number with no unit is refused, unless it is 0: PostgreSQL would read it
// as seconds, and Vertica as days.
func ParseInterval(text string) (time.Duration, error) {
	rest := strings.ToLower(strings.Trim(text, space))
	if len(rest) > 2 && rest[0] == '\'' && rest[len(rest)-1] == '\'' {
		rest = rest[1 : len(rest)-1]
	}
	if rest == "0" {
		return 0, nil
	}
	length, err := sumInterval(rest)
	if err != nil {
		return 0, fmt.Errorf("%.60q is not a length of time: %w", text, err)
	}
	return length, nil
}

func sumInterval(rest string) (time.Duration, error) {
	total := new(big.Rat)
	add := func(number string, size time.Duration) {
		if n, given := new(big.Rat).SetString(number); given {
			total.Add(total, n.Mul(n, big.NewRat(int64(size), 1)))
		}
	}
	for more := true; more; more = rest != "" {
		if clock := clockPart.FindStringSubmatch(rest); clock != nil {
			add(clock[1], time.Hour)
			add(clock[2], time.Minute)
			add(clock[3], time.Second)
			break
		}
		part := unitPart.FindStringSubmatch(rest)
		if part == nil {
			return 0, errors.New("write it with a unit and no sign, as in '250 milliseconds', '1 min 30 s' or 00:01:30")
		}
		size, known := unit(part[2])
		if !known {
			return 0, errors.New("the units are microseconds, milliseconds, seconds, minutes, hours, days and weeks")
		}
		add(part[1], size)
		rest = rest[len(part[0]):]
	}
	nanoseconds := new(big.Int).Quo(total.Num(), total.Denom())
	if !nanoseconds.IsInt64() {
		return 0, errors.New("the longest is 292 years")
	}
	return time.Duration(nanoseconds.Int64()), nil
}

func unit(name string) (size time.Duration, known bool) {
	switch name {
	case "us", "µs", "usec", "usecs", "microsecond", "microseconds":
		return time.Microsecond, true
	case "ms", "msec", "msecs", "millis", "millisecond", "milliseconds":
		return time.Millisecond, true
	case "s", "sec", "secs", "second", "seconds":
		return time.Second, true
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute, true
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour, true
	case "d", "day", "days":
		return 24 * time.Hour, true
	case "w", "week", "weeks":
		return 7 * 24 * time.Hour, true
	}
	return 0, false
}
