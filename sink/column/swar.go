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

// shortNatural reads 1 to 16 digits with no leading zero. It needs a capacity of a word, and ignores what follows the text.
func shortNatural(text []byte) (n int64, ok bool) {
	size := len(text)
	if size == 0 || size > 16 || cap(text) < 8 || size > 1 && text[0] == '0' {
		return 0, false
	}
	n, ok = digitWord((binary.LittleEndian.Uint64(text[:8]) ^ '0'*ones) << (8 * (-size & 7)))
	if size <= 8 {
		return n, ok
	}
	low, lowOK := digitWord(binary.LittleEndian.Uint64(text[size-8:]) ^ '0'*ones)
	return n*1e8 + low, ok && lowOK
}

// digitWord reads the values of eight digits, the first in the word's lowest byte.
func digitWord(values uint64) (n int64, ok bool) {
	pairs := (values*10 + values>>8) & 0x00ff00ff00ff00ff
	fours := (pairs*100 + pairs>>16) & 0x0000ffff0000ffff
	return int64(uint32(fours*10000 + fours>>32)), (values|(values+(0x80-10)*ones))&highs == 0
}
