package column

import (
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
)

// reading is what a pattern has found in one value.
type reading struct {
	fields [fieldCount]int
	west   bool
	moment
}

func (p *pattern) read(what fault.Public, text []byte, m *moment) error {
	r := reading{fields: [fieldCount]int{yearField: 1970, monthField: 1, dayField: 1}}
	rest := cursor(text)
	for i := range p.steps {
		s, before := &p.steps[i], rest
		if !r.take(s, &rest) {
			return invalidBecause(what, text, fault.Errorf("FORMAT %s wants %s at %s",
				p.source, fault.Public(show([]byte(strings.ToUpper(s.word)))), show(before)))
		}
	}
	if len(rest) > 0 {
		return invalidBecause(what, text, fault.Errorf("FORMAT %s leaves %s unread", p.source, show(rest)))
	}
	if !r.resolveDate(p) || !r.resolveClock(p) {
		return invalid(what, text, "there is no such date or time with FORMAT "+p.source)
	}
	*m = r.moment
	m.dateOnly = !p.has[hourField]
	return nil
}

// take reads one step. Spaces may pad any field, as TO_CHAR pads names.
func (r *reading) take(s *step, c *cursor) bool {
	if *c = skipSpace(*c); s.field == literalField {
		return isSpace(s.word[0]) || c.word(s.word)
	}
	value := &r.fields[s.field]
	switch {
	case s.field == fractionField:
		n, digits := c.number(s.most)
		r.micros, r.rounded = fractionMicros(int64(n), digits)
		return digits >= s.minDigits
	case s.most > 0:
		var digits int
		if *value, digits = c.number(s.most); s.word == "yy" {
			*value = nearestYear(*value)
		}
		return digits >= s.minDigits
	case s.field == monthField:
		*value = c.name(monthNames, s.word == "mon")
	case s.field == weekdayField:
		*value = c.name(dayNames, s.word == "dy")
	case s.field == meridiemField:
		*value = c.name(meridiems, false)
	default:
		return r.takeZone(s, c)
	}
	return *value > 0
}

// meridiems has the afternoon in the even places, counting from 1.
var meridiems = []string{"am", "pm", "a.m.", "p.m."}

// name takes one of the names, or its first three letters, and returns its place from 1, or 0.
func (c *cursor) name(names []string, short bool) int {
	for i, name := range names {
		if short {
			name = name[:3]
		}
		if c.word(name) {
			return i + 1
		}
	}
	return 0
}

func (r *reading) takeZone(s *step, c *cursor) bool {
	if s.word == "of" {
		r.zoned = c.word("z")
		return r.zoned || c.offset(&r.moment)
	}
	if r.west = c.take('-'); !r.west {
		c.take('+')
	}
	hours, digits := c.number(2)
	r.fields[zoneHourField], r.zoned = hours, true
	return digits > 0
}

func (r *reading) resolveDate(p *pattern) (ok bool) {
	year := r.fields[yearField]
	if r.days, ok = civilDays(year, r.fields[monthField], r.fields[dayField]); !ok || !p.has[yearDayField] {
		return ok
	}
	day := r.fields[yearDayField]
	r.days += int64(day) - 1
	return day >= 1 && day <= 365-28+daysInMonth(year, 2)
}

func (r *reading) resolveClock(p *pattern) bool {
	f := &r.fields
	hour := f[hourField]
	if p.has[meridiemField] {
		if hour < 1 || hour > 12 {
			return false
		}
		hour = hourOfDay(hour, f[meridiemField]%2 == 0)
	}
	r.seconds = int32(hour*3600 + f[minuteField]*60 + f[secondField])
	if r.offset += int32(f[zoneHourField]*3600 + f[zoneMinuteField]*60); r.west {
		r.offset = -r.offset
	}
	return hour <= 23 && f[minuteField] <= 59 && f[secondField] <= 59 && f[zoneHourField] <= 15 && f[zoneMinuteField] <= 59
}
