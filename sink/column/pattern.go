package column

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
)

// field is a part of a date or time that a pattern can name.
type field uint8

const (
	literalField field = iota
	yearField
	monthField
	dayField
	yearDayField
	weekdayField
	hourField
	minuteField
	secondField
	fractionField
	meridiemField
	zoneHourField
	zoneMinuteField
	fieldCount
)

// step is one item of a pattern.
type step struct {
	word            string // the keyword, or the literal text; in lower case
	field           field
	minDigits, most int // digits; none for a name
}

// keywords has each word before any that it starts with.
var keywords = []step{
	{"yyyy", yearField, 4, 4}, {"yy", yearField, 2, 2},
	{"month", monthField, 0, 0}, {"mon", monthField, 0, 0}, {"mm", monthField, 1, 2},
	{"ddd", yearDayField, 1, 3}, {"dd", dayField, 1, 2},
	{"day", weekdayField, 0, 0}, {"dy", weekdayField, 0, 0},
	{"hh24", hourField, 1, 2}, {"hh12", hourField, 1, 2}, {"hh", hourField, 1, 2},
	{"mi", minuteField, 1, 2}, {"ss", secondField, 1, 2},
	{"ms", fractionField, 1, 3}, {"us", fractionField, 1, 6},
	{"ff1", fractionField, 1, 1}, {"ff2", fractionField, 1, 2}, {"ff3", fractionField, 1, 3},
	{"ff4", fractionField, 1, 4}, {"ff5", fractionField, 1, 5}, {"ff6", fractionField, 1, 6},
	{"ff7", fractionField, 1, 7}, {"ff8", fractionField, 1, 8}, {"ff9", fractionField, 1, 9},
	{"ff", fractionField, 1, 9},
	{"am", meridiemField, 0, 0}, {"pm", meridiemField, 0, 0}, {"a.m.", meridiemField, 0, 0}, {"p.m.", meridiemField, 0, 0},
	{"tzh", zoneHourField, 0, 0}, {"of", zoneHourField, 0, 0}, {"tzm", zoneMinuteField, 2, 2},
}

// pattern is a compiled TO_TIMESTAMP pattern. It is stricter than the server's:
// separators must match, YYYY takes four digits, and nothing may be missing or
// left over. HH without AM or PM counts to 23, as in Vertica.
type pattern struct {
	source fault.Public
	steps  []step
	has    [fieldCount]bool
}

func compilePattern(format string, forClock bool) (*pattern, error) {
	p := &pattern{source: fault.Public(show([]byte(format)))}
	err := p.parse(format)
	if err == nil {
		err = p.check(forClock)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use FORMAT %s: %w", p.source, err)
	}
	// Where two numbers touch, only their widths separate them.
	for i := 1; i < len(p.steps); i++ {
		if left, right := &p.steps[i-1], &p.steps[i]; left.most > 0 && right.most > 0 {
			left.minDigits = left.most
			if right.field != fractionField {
				right.minDigits = right.most
			}
		}
	}
	return p, nil
}

func (p *pattern) parse(format string) error {
	for rest := cursor(format); len(rest) > 0; {
		at := slices.IndexFunc(keywords, func(k step) bool { return hasWord(rest, k.word) })
		switch c := rest[0]; {
		case at >= 0:
			k := keywords[at]
			if p.has[k.field] {
				return fmt.Errorf("%s repeats a field; minutes are MI, and months MM", strings.ToUpper(k.word))
			}
			p.steps, p.has[k.field], rest = append(p.steps, k), true, rest[len(k.word):]
		case rest.word("fm"): // padding is optional anyway
		case c == '"':
			text, after, closed := strings.Cut(string(rest[1:]), `"`)
			if !closed {
				return errors.New("a double quote is not closed")
			}
			p.addLiteral([]byte(text))
			rest = cursor(after)
		case isDigit(c) || isLetter(c) && c != 'T':
			return fmt.Errorf("no pattern is known at %s; use epoch_days, epoch_s, epoch_ms, epoch_us or epoch_ns, or YYYY YY MM MON MONTH DD DDD DY DAY "+
				"HH HH12 HH24 MI SS MS US FF FF1 to FF9 AM PM TZH TZM OF FM, with other text in double quotes", show(rest))
		default:
			p.addLiteral(rest[:1])
			rest = rest[1:]
		}
	}
	return nil
}

func (p *pattern) addLiteral(text []byte) {
	for _, c := range text {
		if isLetter(c) {
			c |= 0x20
		}
		p.steps = append(p.steps, step{word: string([]byte{c})})
	}
}

func (p *pattern) check(forClock bool) error {
	switch has := &p.has; {
	case forClock && !has[hourField]:
		return errors.New("it has no hour")
	case !forClock && !has[yearField]:
		return errors.New("it has no year")
	case has[yearDayField] && (has[monthField] || has[dayField]):
		return errors.New("DDD gives the month and the day already")
	case has[dayField] && !has[monthField]:
		return errors.New("it has a day but no month")
	case has[zoneMinuteField] && !has[zoneHourField]:
		return errors.New("TZM needs TZH")
	case has[meridiemField] && !has[hourField]:
		return errors.New("AM or PM needs an hour")
	case !has[meridiemField] && slices.ContainsFunc(p.steps, func(s step) bool { return s.word == "hh12" }):
		return errors.New("HH12 needs AM or PM; the hour of the day is HH24")
	default:
		return nil
	}
}
