package column

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// bytesDecoder appends the bytes that text spells, and reports whether it spells any.
type bytesDecoder func(buf, text []byte) ([]byte, bool)

func newBytea(format string) (Encoder, error) {
	var decode bytesDecoder
	what, advice := fault.Public(strings.ToLower(format)), fault.Public("")
	switch what {
	case "":
		what, decode = "bytea", decodeByteaInput
		advice = `write \x and pairs of hex digits, or UTF-8 with \\ and \ooo escapes, or give the column a FORMAT`
	case "hex":
		decode, advice = decodeHex, "it takes only hex digits, after an optional 0x"
	case "octal":
		decode, advice = decodeOctal, "it takes three digits for each byte, from 000 to 377"
	case "bitstream":
		decode, advice = decodeBitstream, "it takes only 0 and 1"
	case "base64":
		decode = decodeBase64
	default:
		return nil, fmt.Errorf("unknown FORMAT %s for bytea: use hex, octal, bitstream or base64", show([]byte(format)))
	}
	// Text does not go by way of viaText, since on_nul must not take zeros out of binary data.
	var spelled []byte
	return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
		text := v.Bytes
		switch {
		case v.Kind == record.Bytes && format == "", v.Kind == record.Bits:
			return append(buf, text...), Binary, nil
		case v.Kind == record.Nested:
			return buf, 0, wrongKind(what, text, v.Kind)
		case v.Kind == record.Decimal && len(text) > maxDecimalBytes:
			return buf, 0, decimalTooLong(text)
		case !hasText(v.Kind):
			spelled = v.AppendText(spelled[:0])
			text = spelled
		}
		if out, ok := decode(buf, text); ok {
			return out, Binary, nil
		}
		return buf, 0, invalid(what, text, advice)
	}, nil
}

// decodeByteaInput reads PostgreSQL's own two spellings.
func decodeByteaInput(buf, text []byte) ([]byte, bool) {
	if digits, ok := bytes.CutPrefix(text, []byte(`\x`)); ok {
		return decodeSpacedHex(buf, digits)
	}
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return buf, false
	}
	for {
		plain, rest, escaped := bytes.Cut(text, []byte{'\\'})
		buf = append(buf, plain...)
		switch {
		case !escaped:
			return buf, true
		case len(rest) > 0 && rest[0] == '\\':
			buf, text = append(buf, '\\'), rest[1:]
		case len(rest) < 3:
			return buf, false
		default:
			var ok bool
			if buf, ok = decodeOctal(buf, rest[:3]); !ok {
				return buf, false
			}
			text = rest[3:]
		}
	}
}

func decodeSpacedHex(buf, text []byte) ([]byte, bool) {
	for len(text) > 0 {
		switch c := text[0]; {
		case len(text) > 1 && nibbles[c]|nibbles[text[1]] <= 0xf:
			buf, text = append(buf, nibbles[c]<<4|nibbles[text[1]]), text[2:]
		case c == ' ' || c == '\t' || c == '\n' || c == '\r':
			text = text[1:]
		default:
			return buf, false
		}
	}
	return buf, true
}

func decodeHex(buf, text []byte) ([]byte, bool) {
	if text = trimSpace(text); hasWord(text, "0x") || hasWord(text, `\x`) {
		text = text[2:]
	}
	return decodeDigits(buf, text, 4, 2)
}

func decodeOctal(buf, text []byte) ([]byte, bool) {
	if len(text)%3 != 0 {
		return buf, false
	}
	return decodeDigits(buf, text, 3, 3)
}

func decodeBitstream(buf, text []byte) ([]byte, bool) {
	return decodeDigits(buf, trimSpace(text), 1, 8)
}

// decodeDigits reads digits of so many bits each. As in Vertica, the first
// byte is the short one when the digits do not come out even.
func decodeDigits(buf, text []byte, bits, perByte int) ([]byte, bool) {
	value, left := 0, (len(text)+perByte-1)%perByte+1
	for _, c := range text {
		if value = value<<bits | int(nibbles[c]); nibbles[c]>>bits != 0 || value > 0xff {
			return buf, false
		}
		if left--; left == 0 {
			buf, value, left = append(buf, byte(value)), 0, perByte
		}
	}
	return buf, true
}

// decodeBase64 takes either alphabet, with or without padding.
func decodeBase64(buf, text []byte) ([]byte, bool) {
	encoding := base64.RawStdEncoding
	if bytes.ContainsAny(text, "-_") {
		encoding = base64.RawURLEncoding
	}
	buf, err := encoding.AppendDecode(buf, bytes.TrimRight(trimSpace(text), "="))
	return buf, err == nil
}
