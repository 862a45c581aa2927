package column

import (
	"math"
	"time"
)

const (
	secondsPerDay   = 24 * 60 * 60
	microsPerSecond = 1_000_000
	microsPerDay    = secondsPerDay * microsPerSecond

	// PostgreSQL counts from 2000, which is so many days after 1970.
	postgresEpoch = 10957
	// Its dates and timestamps start in 4714 BC, and end before 5874898 and 294277.
	firstDay        = -2451545
	endOfDates      = 2145031949
	endOfTimestamps = 106751983
)

// moment is a reading of a calendar and a clock. As in PostgreSQL, 24:00:00 and
// a fraction that rounds up to a second do not move the date.
type moment struct {
	days    int64 // since 1970
	seconds int32 // since midnight
	micros  int32
	offset  int32 // seconds east of Greenwich, if zoned
	zoned   bool

	dateOnly  bool // it came with no time of day
	rounded   bool // it came finer than microseconds
	converted bool // it came as an instant, and the load's zone gave it its date and time
}

// momentAt returns the moment that is so long after 1970, on a clock with no zone.
func momentAt(c count) moment {
	days, seconds := floorDivide(c.seconds, secondsPerDay)
	return moment{days: days, seconds: int32(seconds), micros: c.micros, rounded: c.rounded}
}

func floorDivide(n, by int64) (quotient, remainder int64) {
	quotient, remainder = n/by, n%by
	if remainder < 0 {
		return quotient - 1, remainder + by
	}
	return quotient, remainder
}

// wall returns the whole seconds since 1970 on the moment's own clock.
func (m *moment) wall() int64 { return m.days*secondsPerDay + int64(m.seconds) }

func (m *moment) sinceMidnight() int64 { return int64(m.seconds)*microsPerSecond + int64(m.micros) }

// in returns what the clocks of a zone show at a zoned moment.
func (m *moment) in(zone *time.Location) moment {
	instant := m.wall() - int64(m.offset)
	offset := offsetAt(zone, instant)
	local := momentAt(count{instant + offset, m.micros, m.rounded})
	local.offset, local.zoned, local.converted = int32(offset), true, true
	return local
}

// maxFractionDigits is how many digits of a second a float64 holds exactly.
const maxFractionDigits = 15

// fractionMicros rounds a fraction of so many digits to microseconds. It goes
// through a float64, because PostgreSQL does and halves must fall the same way.
func fractionMicros(fraction int64, digits int) (micros int32, rounded bool) {
	if digits <= 6 {
		return int32(fraction * powersOfTen[6-digits]), false
	}
	return int32(math.RoundToEven(float64(fraction) / float64(powersOfTen[digits]) * microsPerSecond)), fraction%powersOfTen[digits-6] != 0
}

// civilDays returns the days from 1970 to a date, and whether there is such a date AD.
func civilDays(year, month, day int) (days int64, ok bool) {
	if year < 1 || month < 1 || month > 12 || day < 1 || day > 28 && day > daysInMonth(year, month) {
		return 0, false
	}
	// With March first, the leap day ends the year.
	y, m := uint32(year), uint32(month)
	if m <= 2 {
		y, m = y-1, m+12
	}
	const daysTo1970 = 719469
	return int64(365*y+y/4-y/100+y/400+(153*(m-3)+2)/5) + int64(day) - daysTo1970, true
}

func daysInMonth(year, month int) int {
	if month == 2 && year%4 == 0 && (year%100 != 0 || year%400 == 0) {
		return 29
	}
	return int([...]uint8{31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}[month-1])
}
