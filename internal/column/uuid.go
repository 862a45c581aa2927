package column

import "github.com/vkconf/vkconf/parser/record"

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

func newUUID(rules record.Rules) Encoder {
	general := viaText(rules, encodeUUID)
	return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
		s := v.Bytes
		if len(s) != 36 || !isFreeText(v.Kind) || s[8] != '-' || s[13] != '-' || s[18] != '-' || s[23] != '-' {
			return general(buf, v)
		}
		var seen byte
		pair := func(high, low byte) byte {
			high, low = nibbles[high], nibbles[low]
			seen |= high | low
			return high<<4 | low
		}
		buf = append(buf,
			pair(s[0], s[1]), pair(s[2], s[3]), pair(s[4], s[5]), pair(s[6], s[7]),
			pair(s[9], s[10]), pair(s[11], s[12]), pair(s[14], s[15]), pair(s[16], s[17]),
			pair(s[19], s[20]), pair(s[21], s[22]), pair(s[24], s[25]), pair(s[26], s[27]),
			pair(s[28], s[29]), pair(s[30], s[31]), pair(s[32], s[33]), pair(s[34], s[35]))
		if seen > 0xf {
			return general(buf[:len(buf)-16], v)
		}
		return buf, Binary, nil
	}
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
