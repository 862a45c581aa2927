package column

import (
	"bytes"
	"encoding/base64"
	"math"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// interpreter returns what Debezium meant by a string or a [record.Value.Untyped] value, going by
// the column's type and the connector's settings. The result lasts until the next call.
type interpreter func(v *record.Value) (*record.Value, error)

const noSchema fault.Public = "the change event has no schema to say; set schemas.enable=true in its converter, or"

// newInterpreter returns nil if Debezium sends a type's values as they are.
func newInterpreter(t *Type, rules record.Rules, format string) interpreter {
	switch t.OID {
	case pgtype.JSONOID, pgtype.JSONBOID:
		return interpretJSON(rules)
	case pgtype.BitOID, pgtype.VarbitOID:
		return interpretBits()
	case pgtype.ByteaOID:
		if format != "" || !rules.Debezium.Events {
			return nil
		}
		return interpretBytes(rules.Debezium.Binary)
	case pgtype.DateOID, pgtype.TimeOID, pgtype.TimetzOID, pgtype.TimestampOID, pgtype.TimestamptzOID, pgtype.IntervalOID:
		return newUntypedTimes(t, rules, format).interpret
	}
	if isNumberType(t.OID) {
		return newUntypedNumbers(t, rules).interpret
	}
	return nil
}

// interpretJSON also parses an object or array whose schema says string, as it does for MariaDB's JSON.
func interpretJSON(rules record.Rules) interpreter {
	var text record.Value
	var reader jsonReader
	isNested := func(text []byte) bool {
		return (hasWord(skipSpace(text), "{") || hasWord(skipSpace(text), "[")) && reader.check(text) == nil
	}
	return func(v *record.Value) (*record.Value, error) {
		if v.Kind != record.String || !v.Untyped && (!rules.Debezium.Events || !isNested(v.Bytes)) {
			return v, nil
		}
		text = record.Value{Kind: record.Text, Bytes: v.Bytes}
		return &text, nil
	}
}

// interpretBits needs no setting, since binary.handling.mode does not apply to bits.
func interpretBits() interpreter {
	bits := record.Value{Kind: record.Bits}
	return func(v *record.Value) (_ *record.Value, err error) {
		if !v.Untyped || v.Kind != record.String {
			return v, nil
		}
		if bits.Bytes, err = base64.StdEncoding.AppendDecode(bits.Bytes[:0], v.Bytes); err != nil {
			return nil, invalid("bit string", v.Bytes, "Debezium sends bits in base64")
		}
		return &bits, nil
	}
}

// interpretBytes also checks a string that has a schema, which does not tell encoded bytes from text.
func interpretBytes(mode record.BinaryMode) interpreter {
	decode := decodeBase64
	if mode == record.BinaryHex {
		decode = decodeHex
	}
	decoded := record.Value{Kind: record.Bytes}
	return func(v *record.Value) (*record.Value, error) {
		switch {
		case !v.Untyped && (mode == record.BinaryBytes || bytes.HasPrefix(v.Bytes, []byte(`\x`))): // as in an array of bytes
			return v, nil
		case mode == "":
			return nil, refusef(fault.AmbiguousValue, "the bytes %s may be in base64 or in hex; give the connector's binary.handling.mode "+
				"as binary_handling_mode, or give the column FORMAT 'base64' or 'hex'", show(v.AppendText(nil)))
		}
		var ok bool
		if decoded.Bytes, ok = decode(decoded.Bytes[:0], v.Bytes); !ok || v.Kind != record.String {
			return nil, invalid("bytea", v.AppendText(nil), "it does not fit binary_handling_mode='"+fault.Public(mode)+"'")
		}
		return &decoded, nil
	}
}

// untypedNumbers reads Connect's decimals, which are base64 with the scale in the schema.
type untypedNumbers struct {
	mode record.DecimalMode
	// scale is the column's, which stands in for the schema's, if it has one.
	scale   int
	scaled  bool
	decimal record.Value
	reader  jsonReader
}

func newUntypedNumbers(t *Type, rules record.Rules) *untypedNumbers {
	u := &untypedNumbers{mode: rules.Debezium.Decimals}
	switch t.OID {
	case pgtype.NumericOID:
		_, u.scale, u.scaled = numericLimits(t)
	case moneyOID:
		u.scale, u.scaled = currencyOf(rules.Database).scale, true
	}
	return u
}

func (u *untypedNumbers) interpret(v *record.Value) (*record.Value, error) {
	switch {
	case !v.Untyped:
		return v, nil
	case v.Kind == record.Nested:
		return u.variableScale(v), nil
	case v.Kind != record.String || u.mode == record.DecimalsString || u.mode == record.DecimalsDouble:
		return v, nil
	case u.mode == record.DecimalsPrecise && u.scaled && u.decode(v.Bytes, u.scale):
		return &u.decimal, nil
	case !u.decode(v.Bytes, 0) || specialOf(v.Bytes) != finite:
		return v, nil
	case u.mode == record.DecimalsPrecise:
		return nil, refusef(fault.AmbiguousValue, "the decimal %s has no scale, and %s make the column a numeric with the source's scale", show(v.Bytes), noSchema)
	default:
		return nil, refusef(fault.AmbiguousValue, "the string %s may be a decimal in base64, and %s give the connector's "+
			"decimal.handling.mode as decimal_handling_mode", show(v.Bytes), noSchema)
	}
}

func (u *untypedNumbers) decode(text []byte, scale int) bool {
	unscaled, err := base64.StdEncoding.AppendDecode(u.decimal.Bytes[:0], text)
	u.decimal = record.Value{Kind: record.Decimal, Scale: int32(scale), Bytes: unscaled}
	return err == nil && len(unscaled) > 0
}

var variableScaleKeys = []string{"scale", "value"}

// variableScale reads the struct that stands for a numeric with no fixed scale.
func (u *untypedNumbers) variableScale(v *record.Value) *record.Value {
	var parts [2]rawJSON
	if u.reader.members(v.Bytes, variableScaleKeys, parts[:]) {
		if scale, ok := plainInteger(parts[0]); ok && scale >= -math.MaxInt32 && scale <= math.MaxInt32 && parts[1].isString() && u.decode(parts[1].text(), int(scale)) {
			return &u.decimal
		}
	}
	return v
}

func isNumberType(oid uint32) bool {
	switch oid {
	case pgtype.NumericOID, pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID, moneyOID:
		return true
	default:
		return false
	}
}
