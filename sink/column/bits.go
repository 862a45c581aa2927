package column

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/parser/record"
)

// newBits is for bit and varbit. It takes a boolean, which is how producers send bit(1).
func newBits(t *Type, rules record.Rules) Encoder {
	general := newOther(t, rules)
	return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
		switch v.Kind {
		case record.Bool:
			return append(buf, '0'+byte(v.Int)), ForServer, nil
		case record.Bits:
			sized := *v
			sized.Scale = widthIn(t, v)
			return sized.AppendText(buf), ForServer, nil
		default:
			return general(buf, v)
		}
	}
}

// widthIn returns how many bits to store. Debezium does not send the length of a
// varbit(n), only its limit. Such a value is as long as its bytes, within that limit.
func widthIn(t *Type, v *record.Value) int32 {
	switch {
	case t.Modifier < 0 || v.Scale != 0 && v.Scale != t.Modifier:
		return v.Scale
	case t.OID == pgtype.BitOID || 8*len(v.Bytes) > int(t.Modifier):
		return t.Modifier
	default:
		return 0
	}
}

// numberViaText is [viaText] for a number, which takes bits for the number that they spell.
func numberViaText(rules record.Rules, encode textEncoder) Encoder {
	general, number := viaText(rules, encode), record.Value{Kind: record.Decimal}
	return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
		if v.Kind == record.Bits {
			number.Bytes = append(append(number.Bytes[:0], v.Bytes...), 0)
			slices.Reverse(number.Bytes)
			v = &number
		}
		return general(buf, v)
	}
}
