package column

import (
	"bytes"

	"github.com/vkconf/vkconf/parser/record"
)

// scanResult is the outcome of scanning a date or time.
type scanResult uint8

const (
	unknown    scanResult = iota // it may be one of the spellings with words
	understood                   // the moment is set
	impossible                   // the spelling is known, but no calendar or clock shows that
	needsComma                   // the seconds have a decimal comma that no rule allows
)

// scanISO is the fast path for ISO 8601, as in 2024-03-04T10:11:12.345Z. What
// it does not take is read again by a dateScanner.
func scanISO(s []byte, m *moment) bool {
	// The layouts "0000-00-" and "00:00:00" as little-endian words, each with a mask of its separators.
	const (
		monthLayout, monthSeparators = 0x2d30302d30303030, 0xff0000ff00000000
		clockLayout, clockSeparators = 0x30303a30303a3030, 0x0000ff0000ff0000
	)
	if len(s) < 10 {
		return false
	}
	date, ok := digitPairs(s, monthLayout, monthSeparators)
	if !ok || !isDigit(s[8]) || !isDigit(s[9]) {
		return false
	}
	days, ok := civilDays(int(date&0xff*100+date>>16&0xff), int(date>>40&0xff), int(s[8]-'0')*10+int(s[9]-'0'))
	if *m = (moment{days: days, dateOnly: len(s) == 10}); !ok || len(s) < 19 {
		return ok && len(s) == 10
	}
	clock, ok := digitPairs(s[11:], clockLayout, clockSeparators)
	hour, minute, second := clock&0xff, clock>>24&0xff, clock>>48&0xff
	if !ok || s[10] != 'T' && s[10] != ' ' || hour > 23 || minute > 59 || second > 59 {
		return false
	}
	m.seconds = int32(hour*3600 + minute*60 + second)
	if s = s[19:]; len(s) > 0 && s[0] == '.' {
		fraction, digits := leadingNumber(s[1:], maxFractionDigits)
		m.micros, m.rounded = fractionMicros(int64(fraction), digits)
		if s = s[1+digits:]; digits == 0 {
			return false
		}
	}
	if m.zoned = len(s) > 0; !m.zoned || string(s) == "Z" {
		return true
	}
	rest := cursor(s)
	return rest.offset(m) && len(rest) == 0
}

// leadingNumber reads at most so many digits.
func leadingNumber(s []byte, most int) (n, digits int) {
	for ; digits < most && digits < len(s) && isDigit(s[digits]); digits++ {
		n = n*10 + int(s[digits]-'0')
	}
	return n, digits
}

// cursor is the text that a scan has yet to read.
type cursor []byte

func (c *cursor) take(b byte) bool {
	if len(*c) == 0 || (*c)[0] != b {
		return false
	}
	*c = (*c)[1:]
	return true
}

// word takes a lower-case word in any letter case.
func (c *cursor) word(word string) bool {
	if !hasWord(*c, word) {
		return false
	}
	*c = (*c)[len(word):]
	return true
}

func (c *cursor) takeWhile(wanted func(byte) bool) []byte {
	text, n := *c, 0
	for n < len(text) && wanted(text[n]) {
		n++
	}
	*c = text[n:]
	return text[:n]
}

// number takes at most so many digits.
func (c *cursor) number(most int) (n, digits int) {
	n, digits = leadingNumber(*c, most)
	*c = (*c)[digits:]
	return n, digits
}

func (c *cursor) fraction(m *moment) bool {
	n, digits := c.number(maxFractionDigits)
	m.micros, m.rounded = fractionMicros(int64(n), digits)
	m.rounded = len(bytes.TrimLeft(c.takeWhile(isDigit), "0")) > 0 || m.rounded
	return digits > 0
}

// offset takes +05, +0530 or +05:30, within PostgreSQL's range.
func (c *cursor) offset(m *moment) bool {
	west := c.take('-')
	if !west && !c.take('+') {
		return false
	}
	hours, digits := c.number(2)
	colon := c.take(':')
	minutes, more := c.number(2)
	m.offset, m.zoned = int32(hours*3600+minutes*60), true
	if west {
		m.offset = -m.offset
	}
	return digits == 2 && (more == 2 || more == 0 && !colon) && hours <= 15 && minutes <= 59
}

// dateScanner reads dates and times that are written in numbers.
type dateScanner struct {
	order        record.DateOrder
	decimalComma bool
}

// dateAndTime reads a date with a four-digit year, and a time if there is one.
func (s dateScanner) dateAndTime(c cursor, m *moment) scanResult {
	*m = moment{}
	year, month, day, ok := s.date(&c)
	if !ok {
		return unknown
	}
	if m.dateOnly = len(c) == 0; !m.dateOnly {
		if !c.take('T') && !c.take(' ') {
			return unknown
		}
		if v := s.clock(skipSpace(c), m); v != understood {
			return v
		}
	}
	if m.days, ok = civilDays(year, month, day); !ok {
		return impossible
	}
	return understood
}

func (s dateScanner) date(c *cursor) (year, month, day int, ok bool) {
	first, firstDigits := c.number(8)
	if firstDigits == 8 {
		return first / 1e4, first / 100 % 100, first % 100, true
	}
	if len(*c) == 0 {
		return 0, 0, 0, false
	}
	separator := (*c)[0]
	*c = (*c)[1:]
	second, secondDigits := c.number(2)
	if separator != '-' && separator != '/' && separator != '.' || secondDigits == 0 || !c.take(separator) {
		return 0, 0, 0, false
	}
	third, thirdDigits := c.number(4)
	switch {
	case firstDigits == 4:
		return first, second, third, thirdDigits == 1 || thirdDigits == 2
	case firstDigits == 0 || firstDigits > 2 || thirdDigits != 4:
		return 0, 0, 0, false
	case s.order == record.DayFirst:
		return third, second, first, true
	default:
		return third, first, second, s.order == record.MonthFirst
	}
}

// clock reads all of a time of day, such as 1:05 PM or 13:05:00.5 +01:00.
func (s dateScanner) clock(c cursor, m *moment) scanResult {
	hour, digits := c.number(2)
	if digits == 0 || !c.take(':') {
		return unknown
	}
	minute, digits := c.number(2)
	second, comma := 0, false
	if digits > 0 && c.take(':') {
		second, digits = c.number(2)
		if comma = c.take(','); (comma || c.take('.')) && !c.fraction(m) {
			return unknown
		}
	}
	c = skipSpace(c)
	afternoon := c.word("pm")
	twelveHours := afternoon || c.word("am")
	switch {
	case digits == 0 || !c.zone(m, twelveHours):
		return unknown
	case comma && !s.decimalComma:
		return needsComma
	case hour > 24 || minute > 59 || second > 60 || twelveHours && hour > 12:
		return impossible
	case twelveHours:
		hour = hourOfDay(hour, afternoon)
	}
	if m.seconds = int32(hour*3600 + minute*60 + second); m.sinceMidnight() > microsPerDay {
		return impossible
	}
	return understood
}

// zone reads the rest of a time, which is nothing, UTC or an offset.
func (c *cursor) zone(m *moment, afterWord bool) bool {
	if len(*c) == 0 {
		return true
	}
	if afterWord && !c.take(' ') {
		return false
	}
	m.zoned = c.word("z") || c.word("utc") || c.word("gmt")
	return (m.zoned || c.offset(m)) && len(*c) == 0
}

func hourOfDay(hour int, afternoon bool) int {
	if afternoon {
		return hour%12 + 12
	}
	return hour % 12
}
