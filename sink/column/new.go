package column

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/parser/record"
)

// The built-in types that pgtype has no name for.
const (
	int2vectorOID = 22
	oidvectorOID  = 30
	moneyOID      = 790
)

// modifierBase is what the catalog adds to a length or to a numeric's precision and scale.
const modifierBase = 4

// New returns the encoder of a column. Format is the column's FORMAT, or "".
// When the encoder refuses a value, it returns buf as it came.
//
// A time's precision and the padding of character(n) are left to the type's
// receive function, which COPY calls with the column's modifier.
func New(t *Type, rules record.Rules, format string) (Encoder, error) {
	return newReporting(t, rules, format, nil)
}

func newReporting(t *Type, rules record.Rules, format string, leftOut func(path string)) (Encoder, error) {
	encode, err := build(t, rules, format, leftOut)
	if err == nil {
		encode = forProducer(encode, t, rules.Producer, format)
	}
	if err != nil || !rules.NullOnTypeError {
		return encode, err
	}
	return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
		out, outcome, err := encode(buf, v)
		if err == nil {
			return out, outcome, nil
		}
		if _, final := errors.AsType[neverNull](err); final {
			return buf, 0, err
		}
		return buf, Null | Altered, nil
	}, nil
}

// HasBinary reports whether the type's encoder ever returns [Binary].
func HasBinary(t *Type) bool {
	return formatterOf(t.OID, record.Database{}) != nil
}

// build makes an encoder that knows nothing of NullOnTypeError.
func build(t *Type, rules record.Rules, format string, leftOut keyReporter) (Encoder, error) {
	encode, err := newEncoder(t, rules, format, leftOut)
	if err == nil && rules.Changes {
		encode = guardChange(encode, t, rules, format)
	}
	return encode, err
}

func newEncoder(t *Type, rules record.Rules, format string, leftOut keyReporter) (Encoder, error) {
	switch t.OID {
	case pgtype.DateOID, pgtype.TimeOID, pgtype.TimetzOID, pgtype.TimestampOID, pgtype.TimestamptzOID:
		if strings.EqualFold(format, "epoch_days") {
			return newDays(t, rules)
		}
		return newTemporal(t, rules, format)
	case pgtype.IntervalOID:
		return newInterval(t, rules, format)
	case pgtype.ByteaOID:
		return newBytea(format)
	}
	switch {
	case t.Element != nil && t.OID != int2vectorOID && t.OID != oidvectorOID:
		return newArray(t, rules, format, leftOut)
	case t.Bound != nil:
		return newRange(t, rules, format, leftOut)
	case format != "":
		return nil, fmt.Errorf("type %s takes no FORMAT: it is for date, time and bytea columns", t.Name)
	case t.Fields != nil:
		return newComposite(t, rules, leftOut)
	case rules.Inferred:
		return guardInferred(newScalar(t, rules), t), nil
	}
	return newScalar(t, rules), nil
}

// The constructors of the hottest encoders are marked noinline: the compiler
// copies an inlined one's closure, and then inlines nothing in the copy.
func newScalar(t *Type, rules record.Rules) Encoder {
	switch t.OID {
	case pgtype.BoolOID:
		return newBool(rules)
	case pgtype.Int2OID:
		return newInteger(t, rules, 16)
	case pgtype.Int4OID:
		return newInteger(t, rules, 32)
	case pgtype.Int8OID:
		return newInteger(t, rules, 64)
	case pgtype.Float4OID:
		return newFloat(t, rules, 32)
	case pgtype.Float8OID:
		return newFloat(t, rules, 64)
	case pgtype.NumericOID:
		return newNumeric(t, rules)
	case moneyOID:
		return newMoney(t, rules)
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID:
		return newText(t, rules)
	case pgtype.NameOID:
		return newShortText(t, rules, 63)
	case pgtype.QCharOID:
		return newShortText(t, rules, 1)
	case pgtype.UUIDOID:
		return newUUID(rules)
	case pgtype.JSONOID, pgtype.JSONBOID:
		return newJSON(t, rules)
	case pgtype.BitOID, pgtype.VarbitOID:
		return newBits(t, rules)
	}
	if bareName(t) == "hstore" {
		return newHstore(rules)
	}
	return newOther(t, rules)
}
