package column

import (
	"encoding/binary"

	"github.com/vkconf/vkconf/parser/record"
)

// nibbles holds the value of each hex digit, and 0xff for any other byte.
var nibbles = func() (table [256]byte) {
	for i := range table {
		table[i] = 0xff
	}
	for i := range byte(16) {
		table["0123456789abcdef"[i]], table["0123456789ABCDEF"[i]] = i, i
	}
	return table
}()

//go:noinline
func newUUID(rules record.Rules) Encoder {
	general := viaText(rules, encodeUUID)
	return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
		if high, low, ok := canonicalUUID(v); ok {
			return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(buf, high), low), Binary, nil
		}
		return general(buf, v)
	}
}

// canonicalUUID reads groups of 8, 4, 4, 4 and 12 digits.
func canonicalUUID(v *record.Value) (high, low uint64, ok bool) {
	s, order := v.Bytes, binary.BigEndian
	if len(s) != 36 || !isFreeText(v.Kind) || s[8] != '-' || s[13] != '-' || s[18] != '-' || s[23] != '-' {
		return 0, 0, false
	}
	a, okA := hexWord(order.Uint64(s))
	b, okB := hexWord(uint64(order.Uint32(s[9:]))<<32 | uint64(order.Uint32(s[14:])))
	c, okC := hexWord(uint64(order.Uint32(s[19:]))<<32 | uint64(order.Uint32(s[24:])))
	d, okD := hexWord(order.Uint64(s[28:]))
	return uint64(a)<<32 | uint64(b), uint64(c)<<32 | uint64(d), okA && okB && okC && okD
}

// encodeUUID takes what uuid_in takes: braces or none, and a hyphen or none
// after any group of four digits.
func encodeUUID(buf, text []byte, _ record.Kind) ([]byte, Outcome, error) {
	rest := text
	if len(rest) > 1 && rest[0] == '{' && rest[len(rest)-1] == '}' {
		rest = rest[1 : len(rest)-1]
	}
	var id [16]byte
	n := 0
	for ; n < len(id) && len(rest) >= 2 && nibbles[rest[0]]|nibbles[rest[1]] <= 0xf; n++ {
		id[n], rest = nibbles[rest[0]]<<4|nibbles[rest[1]], rest[2:]
		if n%2 == 1 && n < len(id)-1 && len(rest) > 0 && rest[0] == '-' {
			rest = rest[1:]
		}
	}
	if n < len(id) || len(rest) > 0 {
		return buf, 0, invalid("uuid", text, "a uuid is 32 hex digits, with or without hyphens, and no spaces")
	}
	return append(buf, id[:]...), Binary, nil
}
