package column

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// maxIntervalSeconds is the most seconds that every version reads as hours, minutes and seconds.
const maxIntervalSeconds = math.MaxInt32 * 3600

// newInterval guards an input function that takes a bare number for seconds,
// and "1,5 hours" for a day and five hours.
func newInterval(t *Type, rules record.Rules, format string) (Encoder, error) {
	numbers, isEpoch := newCounter(rules, format)
	if format != "" && !isEpoch {
		return nil, fmt.Errorf("unknown FORMAT %s for interval: use epoch_s, epoch_ms, epoch_us or epoch_ns", show([]byte(format)))
	}
	step := intervalStepOf(t.Modifier)
	var reader jsonReader
	general := viaText(rules, func(buf, text []byte, kind record.Kind) ([]byte, Outcome, error) {
		if kind == record.Nested || kind == record.Bits {
			d, ok := readDuration(text, &reader)
			if !ok {
				return buf, 0, wrongKind("interval", text, kind)
			}
			out := d.appendText(buf)
			return out, forServer(d.clock.rounded || step.cutsText(out[len(buf):])), nil
		}
		c, isNumber := numbers.scan(trimSpace(text), kind)
		switch {
		case isNumber && numbers.unit == record.NoUnit:
			return buf, 0, needsUnit("interval", text)
		case isNumber && isInterval(c):
			return appendInterval(buf, c, step)
		case isNumber || kind == record.Time:
			return buf, 0, outOfRange(text, t)
		case !isFreeText(kind) || len(trimSpace(text)) == 0:
			return buf, 0, wrongKind("interval", text, kind)
		}
		if err := numbers.checkSeparator("interval", trimSpace(text), kind); err != nil {
			return buf, 0, err
		}
		out, refusal := appendIntervalText(buf, text, rules.DecimalComma)
		if refusal != "" {
			return buf, 0, invalid("interval", text, refusal)
		}
		return out, forServer(step.cutsText(out[len(buf):])), nil
	})
	return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
		if c := countOf(v.Int, v.Unit); v.Kind == record.Time && isInterval(c) {
			return appendInterval(buf, c, step)
		}
		return general(buf, v)
	}, nil
}

func isInterval(c count) bool {
	return c.seconds > -maxIntervalSeconds && c.seconds < maxIntervalSeconds
}

func forServer(altered bool) Outcome {
	if altered {
		return ForServer | Altered
	}
	return ForServer
}

func appendInterval(buf []byte, c count, step intervalStep) ([]byte, Outcome, error) {
	return appendClock(buf, c.seconds*microsPerSecond+int64(c.micros)), forServer(step.cuts(c, microsPerSecond)), nil
}

var (
	// leadingMinusOnly matches several fields of which only the first has a sign. IntervalStyle
	// decides whether that minus is for the first field or for all.
	leadingMinusOnly = regexp.MustCompile(`^[\s@]*-\s*[0-9.:]+(-[0-9]+)?[^-+0-9.:][^-+0-9]*[0-9][^-+]*$`)
	// pythonDays matches the start of Python's -1 day, 23:00:00, which is an hour before zero.
	pythonDays = regexp.MustCompile(`^\s*-[0-9]+ days?, `)
)

func appendIntervalText(buf, text []byte, decimalComma bool) (out []byte, refusal fault.Public) {
	start := len(buf)
	buf = append(buf, text...)
	for i := 1; i < len(text)-1; i++ {
		if text[i] != ',' || !isDigit(text[i-1]) || !isDigit(text[i+1]) {
			continue
		}
		if !decimalComma {
			return nil, "set decimal_separator=',' if the comma marks decimals"
		}
		buf[start+i] = '.'
	}
	if bytes.IndexByte(text, '-') < 0 || !leadingMinusOnly.Match(buf[start:]) {
		return buf, ""
	}
	if days := pythonDays.Find(text); days != nil {
		return slices.Insert(buf, start+len(days), '+'), ""
	}
	return nil, "the minus may be for the first field or for all; give each field its sign, as in -1 day -02:00"
}
