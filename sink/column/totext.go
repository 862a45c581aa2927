package column

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/parser/record"
)

// formatter appends the text of a binary form that this package made. The items of a
// literal go through it, so that the same rules apply to them as to a column.
type formatter func(buf, form []byte) []byte

// formatterOf returns nil for a type that has no binary form here.
func formatterOf(oid uint32, database record.Database) formatter {
	switch oid {
	case pgtype.BoolOID:
		return func(buf, form []byte) []byte { return strconv.AppendBool(buf, form[0] != 0) }
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID:
		return func(buf, form []byte) []byte { return strconv.AppendInt(buf, Signed(form), 10) }
	case pgtype.Float4OID, pgtype.Float8OID:
		return formatFloat
	case pgtype.NumericOID:
		return formatNumeric
	case moneyOID:
		return currencyOf(database).spell
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.JSONOID:
		return func(buf, form []byte) []byte { return append(buf, form...) }
	case pgtype.JSONBOID:
		return func(buf, form []byte) []byte { return append(buf, form[1:]...) }
	case pgtype.ByteaOID:
		return func(buf, form []byte) []byte { return hex.AppendEncode(append(buf, `\x`...), form) }
	case pgtype.UUIDOID:
		return hex.AppendEncode
	case pgtype.DateOID:
		return formatDate
	case pgtype.TimeOID:
		return func(buf, form []byte) []byte { return appendClock(buf, Signed(form)) }
	case pgtype.TimestampOID, pgtype.TimestamptzOID:
		return formatTimestamp
	default:
		return nil
	}
}

func formatFloat(buf, form []byte) []byte {
	v := record.Value{Kind: record.Float64, Int: Signed(form)}
	if len(form) == 4 {
		v = record.FloatValue(record.Float32, float64(math.Float32frombits(uint32(v.Int))))
	}
	return v.AppendText(buf)
}

func formatNumeric(buf, form []byte) []byte {
	weight, scale, groups := int(Signed(form[2:4])), int(Signed(form[6:8])), form[8:]
	switch binary.BigEndian.Uint16(form[4:]) {
	case signNaN:
		return append(buf, "NaN"...)
	case signPlusInfinity:
		return append(buf, "Infinity"...)
	case signMinusInfinity:
		return append(buf, "-Infinity"...)
	case signMinus:
		buf = append(buf, '-')
	}
	// An exponent keeps the text as short as the binary form, whatever the weight.
	buf = append(buf, '0')
	exponent := 4 * (weight + 1)
	if len(groups) == 0 {
		exponent = -scale
	}
	for ; len(groups) > 0; groups, exponent = groups[2:], exponent-4 {
		buf = appendPadded(buf, Signed(groups[:2]), 4)
	}
	if excess := -scale - exponent; excess > 0 {
		buf, exponent = buf[:len(buf)-excess], -scale
	}
	return strconv.AppendInt(append(buf, 'e'), int64(exponent), 10)
}

func formatDate(buf, form []byte) []byte {
	days := Signed(form)
	if days == math.MaxInt32 || days == math.MinInt32 {
		return appendInfinity(buf, days)
	}
	v := record.Value{Kind: record.Date, Int: days + postgresEpoch}
	return v.AppendText(buf)
}

// formatTimestamp always writes an offset of zero, which timestamp's input ignores.
func formatTimestamp(buf, form []byte) []byte {
	micros := Signed(form)
	if micros == math.MaxInt64 || micros == math.MinInt64 {
		return appendInfinity(buf, micros)
	}
	days, micros := floorDivide(micros, microsPerDay)
	v := record.Value{Kind: record.Date, Int: days + postgresEpoch}
	buf, bc := bytes.CutSuffix(v.AppendText(buf), []byte(" BC"))
	if buf = append(appendClock(append(buf, ' '), micros), "+00"...); bc {
		buf = append(buf, " BC"...)
	}
	return buf
}

func appendInfinity(buf []byte, sign int64) []byte {
	if sign < 0 {
		buf = append(buf, '-')
	}
	return append(buf, "infinity"...)
}
