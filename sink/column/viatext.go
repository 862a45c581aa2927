package column

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// textEncoder encodes a value's text, which is valid UTF-8 without NUL.
type textEncoder func(buf, text []byte, kind record.Kind) ([]byte, Outcome, error)

// maxDecimalBytes is more bytes than the widest numeric needs. Formatting a
// decimal takes more than linear time, so a longer one is refused.
const maxDecimalBytes = 64 << 10

// viaText is the general path for any value: it is formatted as text, the rules on
// UTF-8 and NUL are applied, and the text is encoded.
func viaText(rules record.Rules, encode textEncoder) Encoder {
	var spelled, stripped []byte
	return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
		text := v.Bytes
		if !hasText(v.Kind) {
			if v.Kind == record.Decimal && len(v.Bytes) > maxDecimalBytes {
				return buf, 0, decimalTooLong(v.Bytes)
			}
			spelled = v.AppendText(spelled[:0])
			return encode(buf, spelled, v.Kind)
		}
		switch {
		case isPlain(text):
		case !utf8.Valid(text):
			return buf, 0, notUTF8(text)
		case bytes.IndexByte(text, 0) < 0:
		case !rules.StripNUL:
			return buf, 0, holdsNUL(text)
		default:
			stripped = copyWithout(stripped, text, 0)
			out, outcome, err := encode(buf, stripped, v.Kind)
			return out, outcome | Altered, err
		}
		return encode(buf, text, v.Kind)
	}
}

// copyWithout reuses buf for a copy of text that lacks one character.
func copyWithout(buf, text []byte, unwanted byte) []byte {
	return slices.DeleteFunc(append(buf[:0], text...), func(c byte) bool { return c == unwanted })
}

func decimalTooLong(unscaled []byte) error {
	return refusef(fault.OutOfRange, "the %d-byte decimal has more digits than PostgreSQL can store", len(unscaled))
}

func notUTF8(text []byte) error {
	at := 0
	for {
		r, size := utf8.DecodeRune(text[at:])
		if r == utf8.RuneError && size <= 1 {
			return refusef(fault.InvalidText, "invalid UTF-8 at byte %d of %s: convert another encoding with the Iconverter filter", at+1, show(text))
		}
		at += size
	}
}

func holdsNUL(text []byte) error {
	return refusef(fault.InvalidText, "the value %s holds a NUL character, which PostgreSQL cannot store: on_nul='strip' removes it", show(text))
}

// hasText reports whether a value's Bytes are its text.
func hasText(kind record.Kind) bool {
	const kinds uint32 = 1<<record.Text | 1<<record.String | 1<<record.Number | 1<<record.Bytes | 1<<record.Nested
	return kinds>>(kind&31)&1 != 0
}

// isFreeText reports whether the sender chose the value's spelling, and not its format.
func isFreeText(kind record.Kind) bool {
	return kind == record.Text || kind == record.String || kind == record.Bytes
}

// isSpace knows the same spaces as PostgreSQL's input functions.
func isSpace(c byte) bool { return c == ' ' || c-'\t' <= '\r'-'\t' }

func isDigit(c byte) bool { return c-'0' <= 9 }

func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }

func skipSpace(text []byte) []byte {
	for len(text) > 0 && isSpace(text[0]) {
		text = text[1:]
	}
	return text
}

func trimSpace(text []byte) []byte {
	text = skipSpace(text)
	for len(text) > 0 && isSpace(text[len(text)-1]) {
		text = text[:len(text)-1]
	}
	return text
}

// hasWord reports whether text starts with a lower-case word, in any letter case.
func hasWord(text []byte, word string) bool {
	if len(text) < len(word) {
		return false
	}
	for i := range len(word) {
		if c := text[i]; c != word[i] && (!isLetter(c) || c|0x20 != word[i]) {
			return false
		}
	}
	return true
}

// isWord reports whether text is a lower-case word, in any letter case.
func isWord(text []byte, word string) bool {
	return len(text) == len(word) && hasWord(text, word)
}
