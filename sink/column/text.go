package column

import (
	"bytes"
	"math"
	"unicode/utf8"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// lengthLimit returns how many characters a text type takes.
func lengthLimit(t *Type) int {
	if t.Modifier < modifierBase {
		return math.MaxInt
	}
	return int(t.Modifier - modifierBase)
}

func newText(t *Type, rules record.Rules) Encoder {
	limit := lengthLimit(t)
	general := viaText(rules, func(buf, text []byte, _ record.Kind) ([]byte, Outcome, error) {
		end := endOfCharacters(text, limit)
		switch {
		case len(bytes.TrimLeft(text[end:], " ")) == 0: // SQL drops excess spaces
			return append(buf, text[:end]...), Binary, nil
		case rules.CutLong:
			return append(buf, text[:end]...), Binary | Altered, nil
		default:
			return buf, 0, tooLong(text, utf8.RuneCount(text), "character", t)
		}
	})
	return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
		if hasText(v.Kind) && len(v.Bytes) <= limit && isPlain(v.Bytes) {
			return append(buf, v.Bytes...), Binary, nil
		}
		return general(buf, v)
	}
}

// endOfCharacters returns how many bytes the first n characters of text take.
func endOfCharacters(text []byte, n int) int {
	if len(text) <= n {
		return len(text)
	}
	for i, c := range text {
		if utf8.RuneStart(c) {
			if n == 0 {
				return i
			}
			n--
		}
	}
	return len(text)
}

// newShortText is for name and "char", whose input functions truncate silently.
func newShortText(t *Type, rules record.Rules, limit int) Encoder {
	return viaText(rules, func(buf, text []byte, _ record.Kind) ([]byte, Outcome, error) {
		if len(text) <= limit {
			return append(buf, text...), ForServer, nil
		}
		if !rules.CutLong {
			return buf, 0, tooLong(text, len(text), "byte", t)
		}
		end := limit
		for !utf8.RuneStart(text[end]) {
			end--
		}
		return append(buf, text[:end]...), ForServer | Altered, nil
	})
}

func tooLong(text []byte, length int, unit fault.Public, t *Type) error {
	return refusef(fault.ValueTooLong, "the %d-%s value is too long for type %s: %s; widen the column, or cut values with enforce_length=false",
		length, unit, fault.Public(t.Name), show(text))
}
