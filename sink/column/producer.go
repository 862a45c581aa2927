package column

import (
	"math/bits"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// forProducer has an encoder read values as [record.Producer] says that they are spelt.
func forProducer(encode Encoder, t *Type, producer record.Producer, format string) Encoder {
	var meant record.Value
	var spelled []byte
	switch {
	case t.OID == pgtype.ByteaOID && format == "" && producer.Bytes != record.PostgresBytes:
		return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
			if v.Kind != record.String {
				return encode(buf, v)
			}
			if producer.Bytes == record.UnknownBytes {
				return buf, 0, refusef(fault.AmbiguousValue, "the bytes %s may be in base64 or in hex; give the column FORMAT 'base64' or 'hex'", show(v.Bytes))
			}
			if out, ok := decodeBase64(buf, v.Bytes); ok {
				return out, Binary, nil
			}
			return buf, 0, invalid("base64", v.Bytes, "for another spelling, give the column a FORMAT")
		}
	case (t.OID == pgtype.JSONOID || t.OID == pgtype.JSONBOID) && producer.JSONInStrings:
		return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
			if meant = *v; v.Kind == record.String {
				meant.Kind = record.Text
			}
			return encode(buf, &meant)
		}
	case (t.OID == pgtype.BitOID || t.OID == pgtype.VarbitOID) && producer.BitsAsNumbers:
		return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
			if v.Kind != record.Number {
				return encode(buf, v)
			}
			n, err := strconv.ParseUint(string(v.Bytes), 10, 64)
			if err != nil {
				return buf, 0, invalid("bit string", v.Bytes, "as a number it must be whole, and not negative")
			}
			spelled = spelled[:0]
			for width := max(1, bits.Len64(n)); t.OID == pgtype.BitOID && width < int(t.Modifier); width++ {
				spelled = append(spelled, '0')
			}
			spelled = strconv.AppendUint(spelled, n, 2)
			meant = record.Value{Kind: record.Text, Bytes: spelled}
			return encode(buf, &meant)
		}
	default:
		return encode
	}
}
