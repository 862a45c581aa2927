package format

import "encoding/binary"

// Literal is a text that is looked for at one place, a word at a time.
type Literal struct {
	// head is its first bytes, and mask says how many of them it has.
	head, mask [2]uint64
	text       string
}

// NewLiteral returns the literal of a text.
func NewLiteral(text string) Literal {
	var head, mask [16]byte
	for i := range copy(head[:], text) {
		mask[i] = 0xff
	}
	return Literal{head: words(&head), mask: words(&mask), text: text}
}

func words(b *[16]byte) [2]uint64 {
	return [2]uint64{binary.LittleEndian.Uint64(b[:8]), binary.LittleEndian.Uint64(b[8:])}
}

// Len returns its length in bytes.
func (l *Literal) Len() int { return len(l.text) }

// Begins reports whether b begins with it.
func (l *Literal) Begins(b []byte) bool {
	if len(b) < 16 || len(l.text) > 16 {
		return len(b) >= len(l.text) && string(b[:len(l.text)]) == l.text
	}
	return (binary.LittleEndian.Uint64(b)^l.head[0])&l.mask[0]|(binary.LittleEndian.Uint64(b[8:])^l.head[1])&l.mask[1] == 0
}
