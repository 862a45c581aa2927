package column

import "encoding/binary"

// These take eight bytes of text at a time, as one word.

const ones, highs = 0x0101010101010101, 0x8080808080808080

// isPlain reports whether text is ASCII without NUL. Subtracting one sets the
// high bit of a zero byte.
func isPlain(text []byte) bool {
	if len(text) < 8 {
		var seen byte
		for _, c := range text {
			seen |= c | (c - 1)
		}
		return seen < 0x80
	}
	word := binary.LittleEndian.Uint64(text[len(text)-8:])
	seen := word | (word - ones)
	for ; len(text) > 8; text = text[8:] {
		word = binary.LittleEndian.Uint64(text)
		seen |= word | (word - ones)
	}
	return seen&highs == 0
}

// digitPairs checks eight bytes against a layout, in which '0' stands for any digit.
// Byte i of the result is the number that the digits at i and i+1 make.
func digitPairs(text []byte, layout, separators uint64) (pairs uint64, ok bool) {
	values := binary.LittleEndian.Uint64(text) ^ layout
	return values*10 + values>>8, (values|(values+(0x80-10)*ones))&highs|values&separators == 0
}

// hexWord reads eight hex digits, the first in the word's highest byte.
// Adding 0x80-c to an ASCII byte sets its high bit if it is at least c.
func hexWord(word uint64) (value uint32, ok bool) {
	lower := word | 0x20*ones
	letters := (lower + (0x80-'a')*ones) &^ (lower + (0x80-'g')*ones) & highs
	n := word&(0x0f*ones) + letters>>7*9
	n = (n | n>>4) & 0x00ff00ff00ff00ff
	n = (n | n>>8) & 0x0000ffff0000ffff
	return uint32(n | n>>16), ((word+(0x80-'0')*ones)&^(word+(0x80-':')*ones)|letters)&^word&highs == highs
}
