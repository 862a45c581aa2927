package json

import (
	"encoding/binary"
	"math/bits"

	"github.com/vkconf/vkconf/parser/record"
)

// The scanner is our own because a general tokenizer alone would take most of
// the time that a row may cost. It accepts exactly what jsontext accepts when
// that is told to let repeated names and invalid UTF-8 pass; tests hold it to that.
//
// Each function takes the text and a place in it, and returns the place after
// what it read, or broken. Each also passes broken on, so only loops need check.
const broken = -1

// at returns the byte at i, or 0 if there is none.
func at(b []byte, i int) byte {
	if uint(i) < uint(len(b)) {
		return b[i]
	}
	return 0
}

func skipSpace(b []byte, i int) int {
	for uint(i) < uint(len(b)) && b[i] <= ' ' && (b[i] == ' ' || b[i] == '\n' || b[i] == '\r' || b[i] == '\t') {
		i++
	}
	return i
}

const ones, highs = 0x0101010101010101, 0x8080808080808080

// scanString reads the string whose opening quote is at i.
func scanString(b []byte, i int) (end int, escaped bool) {
	for i++; i < len(b); {
		for ; i <= len(b)-8 && i >= 0; i += 8 {
			// A subtraction sets a byte's high bit where there is a backslash, or a quote or a control character,
			// which are those below ! once bit 1 is flipped. It can err only above a true find.
			w := binary.LittleEndian.Uint64(b[i:])
			if found := (((w ^ '\\'*ones) - ones) | ((w ^ 2*ones) - '!'*ones)) &^ w & highs; found != 0 {
				i += bits.TrailingZeros64(found) / 8
				break
			}
		}
		switch c := at(b, i); {
		case c == '"':
			return i + 1, escaped
		case c == '\\':
			if i, escaped = scanEscape(b, i), true; i == broken {
				return broken, false
			}
		case c < ' ':
			return broken, false
		default:
			i++
		}
	}
	return broken, false
}

func scanEscape(b []byte, i int) int {
	switch at(b, i+1) {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return i + 2
	case 'u':
		for digit := i + 2; digit < i+6; digit++ {
			if c := at(b, digit); c-'0' > 9 && (c|0x20)-'a' > 5 {
				return broken
			}
		}
		return i + 6
	default:
		return broken
	}
}

func scanNumber(b []byte, i int) int {
	if i <= len(b)-8 && i >= 0 { // most are a few digits before a comma, which one word shows
		w := binary.LittleEndian.Uint64(b[i:])
		values := w ^ '0'*ones
		size := bits.TrailingZeros64((values|(values+(0x80-10)*ones))&highs) / 8
		if size > 0 && byte(w) != '0' && byte(w>>(8*size)) == ',' {
			return i + size
		}
	}
	if at(b, i) == '-' {
		i++
	}
	if at(b, i) == '0' {
		i++
	} else {
		i = scanDigits(b, i)
	}
	if at(b, i) == '.' {
		i = scanDigits(b, i+1)
	}
	if at(b, i)|0x20 == 'e' {
		if i++; at(b, i) == '+' || at(b, i) == '-' {
			i++
		}
		i = scanDigits(b, i)
	}
	return i
}

func scanDigits(b []byte, start int) int {
	i := start
	for uint(i) < uint(len(b)) && b[i]-'0' <= 9 {
		i++
	}
	if i == start {
		return broken
	}
	return i
}

func scanWord(b []byte, i int, word string) int {
	if len(b)-i < len(word) || string(b[i:i+len(word)]) != word {
		return broken
	}
	return i + len(word)
}

// enter skips the bracket at i, and reports whether anything comes before the closing one.
func enter(b []byte, i int, closing byte) (next int, more bool) {
	if i = skipSpace(b, i+1); at(b, i) == closing {
		return i + 1, false
	}
	return i, true
}

// advance skips what follows a member or an element: a comma, or the closing bracket.
func advance(b []byte, i int, closing byte) (next int, more bool) {
	switch i = skipSpace(b, i); at(b, i) {
	case ',':
		return skipSpace(b, i+1), true
	case closing:
		return i + 1, false
	default:
		return broken, false
	}
}

// scanKey reads a member's key, and returns it with its quotes.
func scanKey(b []byte, i int) (quoted []byte, escaped bool, value int) {
	if at(b, i) != '"' {
		return nil, false, broken
	}
	end, escaped := scanString(b, i)
	colon := skipSpace(b, end)
	if at(b, colon) != ':' {
		return nil, false, broken
	}
	return b[i:end], escaped, skipSpace(b, colon+1)
}

// skipValue checks the value at i, which stands within depth objects and arrays.
func skipValue(b []byte, i, depth int) int {
	switch c := at(b, i); c {
	case '"':
		i, _ = scanString(b, i)
		return i
	case '{', '[':
		if depth >= record.MaxDepth {
			return broken
		}
		closing := c + ']' - '['
		var more bool
		for i, more = enter(b, i, closing); more; i, more = advance(b, i, closing) {
			if c == '{' {
				_, _, i = scanKey(b, i)
			}
			i = skipValue(b, i, depth+1)
		}
		return i
	case 't':
		return scanWord(b, i, "true")
	case 'f':
		return scanWord(b, i, "false")
	case 'n':
		return scanWord(b, i, "null")
	default:
		return scanNumber(b, i)
	}
}
