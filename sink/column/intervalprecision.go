package column

import (
	"bytes"
	"cmp"
	"slices"
)

const (
	microsPerMinute = 60 * microsPerSecond
	microsPerHour   = 60 * microsPerMinute
	microsPerMonth  = 30 * microsPerDay
	microsPerYear   = 12 * microsPerMonth
)

// intervalStep is the least that a column such as interval(3) or interval day keeps, in microseconds.
type intervalStep int64

func intervalStepOf(modifier int32) intervalStep {
	// The modifier's upper half has a bit for each field that is kept, and its lower half is the precision.
	const month, day, hour, minute, second = 1 << 1, 1 << 3, 1 << 10, 1 << 11, 1 << 12
	switch fields := modifier >> 16; {
	case modifier < 0 || fields&second != 0:
		return intervalStep(powersOfTen[6-min(modifier&0xffff, 6)])
	case fields&minute != 0:
		return microsPerMinute
	case fields&hour != 0:
		return microsPerHour
	case fields&day != 0:
		return microsPerDay
	case fields&month != 0:
		return microsPerMonth
	default:
		return microsPerYear
	}
}

// cuts reports whether the column drops some of so many units.
func (step intervalStep) cuts(n count, unit int64) bool {
	// Hours never add up to days in an interval, nor days to months.
	if unit < min(int64(step), microsPerMonth) && step >= microsPerDay {
		return n != count{}
	}
	const second = microsPerSecond
	if unit < second {
		fraction := int64(n.micros) * unit
		return n.rounded || fraction%second != 0 || (n.seconds*unit+fraction/second)%int64(step) != 0
	}
	whole := n.seconds % max(int64(step)/second, 1) * (unit / second) % max(int64(step)/second, 1)
	return n.rounded && unit == second || (whole*second+int64(n.micros)*(unit/second))%int64(step) != 0
}

type intervalUnit struct {
	prefix string
	micros int64
}

// intervalUnits has each prefix before any that it starts with.
var intervalUnits = []intervalUnit{
	{"us", 1}, {"mic", 1}, {"ms", 1e3}, {"milli", 1e3}, {"mil", microsPerYear}, {"mo", microsPerMonth}, {"m", microsPerMinute},
	{"s", microsPerSecond}, {"h", microsPerHour}, {"dec", microsPerYear}, {"d", microsPerDay}, {"w", 7 * microsPerDay},
	{"y", microsPerYear}, {"c", microsPerYear},
}

// cutsText reports whether the column drops some of an interval that the server will read.
func (step intervalStep) cutsText(text []byte) bool {
	if step == 1 && bytes.IndexByte(text, '.') < 0 {
		return false
	}
	inISODate, clockUnit := hasWord(skipSpace(text), "p"), int64(0)
	for c := cursor(text); len(c) > 0; {
		if !isDigit(c[0]) && c[0] != '.' {
			inISODate, c = inISODate && c[0]|0x20 != 't', c[1:]
			continue
		}
		whole, _ := c.number(18)
		var part moment
		hasFraction := c.take('.') && c.fraction(&part)
		unit := clockUnit
		switch clockUnit = 0; {
		case c.take(':'):
			unit = cmp.Or(unit, microsPerHour)
			clockUnit = max(unit/60, microsPerSecond)
		case unit == 0:
			unit = unitAt(skipSpace(c), inISODate)
		}
		if unit == 0 && hasFraction {
			unit = microsPerSecond
		}
		if unit > 0 && step.cuts(count{int64(whole), part.micros, part.rounded}, unit) {
			return true
		}
	}
	return false
}

// unitAt returns the unit that text starts with, or 0.
func unitAt(text []byte, inISODate bool) int64 {
	if inISODate && hasWord(text, "m") {
		return microsPerMonth
	}
	if i := slices.IndexFunc(intervalUnits, func(u intervalUnit) bool { return hasWord(text, u.prefix) }); i >= 0 {
		return intervalUnits[i].micros
	}
	return 0
}
