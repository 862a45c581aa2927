package column

import (
	"bytes"
	"encoding/base64"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// guardUntyped keeps the values of a change event that came without its schema
// from being loaded literally, where Debezium may have meant another.
func guardUntyped(encode Encoder, t *Type, rules record.Rules, format string) Encoder {
	if t.OID == pgtype.JSONOID || t.OID == pgtype.JSONBOID {
		var text record.Value
		return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
			if v.Untyped && v.Kind == record.String { // Debezium sends JSON in a string
				text = record.Value{Kind: record.Text, Bytes: v.Bytes}
				v = &text
			}
			return encode(buf, v)
		}
	}
	check := ambiguityCheckOf(t, rules, format)
	if check == nil {
		return encode
	}
	var reader jsonReader
	return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
		var err error
		if v.Untyped && v.Kind == record.Nested {
			err = check.within(&reader, v.Bytes)
		} else if v.Untyped {
			err = check(v.Kind, v.Bytes)
		}
		if err != nil {
			return buf, 0, err
		}
		return encode(buf, v)
	}
}

// ambiguityCheck refuses a string or a number that could mean two things in a column.
type ambiguityCheck func(kind record.Kind, text []byte) error

// ambiguityCheckOf returns nil if the type, or that of its elements, allows only one reading.
func ambiguityCheckOf(t *Type, rules record.Rules, format string) ambiguityCheck {
	const fix fault.Public = "the change event has no schema to say; set schemas.enable=true in its converter, or"
	switch {
	case t.Element != nil:
		return ambiguityCheckOf(t.Element, rules, format)
	case format != "":
		return nil
	case t.OID == pgtype.ByteaOID:
		return func(_ record.Kind, text []byte) error {
			return refusef(fault.AmbiguousValue, "the bytes %s may be in base64 or in hex, and %s give the column FORMAT 'base64' or 'hex'", show(text), fix)
		}
	case t.OID == pgtype.DateOID:
		return func(kind record.Kind, text []byte) error {
			if kind != record.Number {
				return nil
			}
			return refusef(fault.AmbiguousValue, "the number %s may count days, and %s give the column FORMAT 'epoch_days'", show(text), fix)
		}
	case isNumberType(t.OID) && !rules.DecimalStrings:
		return func(kind record.Kind, text []byte) error {
			if kind != record.String || !isBase64(text) {
				return nil
			}
			return refusef(fault.AmbiguousValue, "the string %s may be a decimal in base64, and %s set decimal.handling.mode=string "+
				"in the connector and decimal_handling_mode='string' here", show(text), fix)
		}
	default:
		return nil
	}
}

func isNumberType(oid uint32) bool {
	switch oid {
	case pgtype.NumericOID, pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID, moneyOID:
		return true
	default:
		return false
	}
}

func isBase64(text []byte) bool {
	var room [64]byte
	decoded, err := base64.StdEncoding.AppendDecode(room[:0], text)
	return err == nil && len(decoded) > 0 && specialOf(text) == finite
}

// within tries each element of an array.
func (check ambiguityCheck) within(reader *jsonReader, text []byte) (err error) {
	for reader.start(text); err == nil; {
		switch reader.PeekKind() {
		case '"':
			quoted, _ := reader.ReadValue()
			err = check(record.String, bytes.Trim(quoted, `"`))
		case '0':
			digits, _ := reader.ReadValue()
			err = check(record.Number, digits)
		case '[', ']', 'n':
			_, err = reader.ReadToken()
		default:
			return nil
		}
	}
	return err
}
