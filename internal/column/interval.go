package column

import (
	"fmt"
	"math"

	"github.com/vkconf/vkconf/parser/record"
)

// longestInterval is the most seconds that every version reads as hours, minutes and seconds.
const longestInterval = math.MaxInt32 * 3600

// newInterval guards an input function that takes a bare number for seconds,
// and "1,5 hours" for a day and five hours.
func newInterval(rules record.Rules, format string) (Encoder, error) {
	numbers, isEpoch := newCounter(rules, format)
	if format != "" && !isEpoch {
		return nil, fmt.Errorf("unknown FORMAT %s for interval: use epoch_s, epoch_ms, epoch_us or epoch_ns", show([]byte(format)))
	}
	general := viaText(rules, func(buf, text []byte, kind record.Kind) ([]byte, Outcome, error) {
		c, isNumber := numbers.scan(trimSpace(text), kind)
		switch {
		case isNumber && numbers.unit == record.NoUnit:
			return buf, 0, needsUnit("interval", text)
		case isNumber && isInterval(c):
			return appendInterval(buf, c), ForServer, nil
		case isNumber || kind == record.Time:
			return buf, 0, outOfRange(text, &Type{Name: "interval"})
		case !isFreeText(kind) || len(trimSpace(text)) == 0:
			return buf, 0, misplaced("interval", text, kind)
		}
		if err := numbers.checkSeparator("interval", trimSpace(text), kind); err != nil {
			return buf, 0, err
		}
		return appendIntervalText(buf, text, rules.DecimalComma)
	})
	return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
		if c := countOf(v.Int, v.Unit); v.Kind == record.Time && isInterval(c) {
			return appendInterval(buf, c), ForServer, nil
		}
		return general(buf, v)
	}, nil
}

func isInterval(c count) bool { return c.seconds > -longestInterval && c.seconds < longestInterval }

func appendInterval(buf []byte, c count) []byte {
	return appendClock(buf, c.seconds*microsPerSecond+int64(c.micros))
}

func appendIntervalText(buf, text []byte, decimalComma bool) ([]byte, Outcome, error) {
	start := len(buf)
	buf = append(buf, text...)
	for i := 1; i < len(text)-1; i++ {
		if text[i] != ',' || !isDigit(text[i-1]) || !isDigit(text[i+1]) {
			continue
		}
		if !decimalComma {
			return buf[:start], 0, invalid("interval", text, "set decimal_separator=',' if the comma marks decimals")
		}
		buf[start+i] = '.'
	}
	return buf, ForServer, nil
}
