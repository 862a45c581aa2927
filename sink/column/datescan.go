package column

import (
	"bytes"
)

// scanISO is the fast path for ISO 8601, as in 2024-03-04T10:11:12.345Z. What
// it does not take is read again by [dateWords].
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
	if !ok || s[10] != 'T' && s[10] != ' ' && s[10] != ':' || hour > 23 || minute > 59 || second > 59 {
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
	rest.take(' ')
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

func hourOfDay(hour int, afternoon bool) int {
	if afternoon {
		return hour%12 + 12
	}
	return hour % 12
}
