package column

import (
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// guardChange makes a scalar column store a change event's value as its source has it, or refuse it.
func guardChange(encode Encoder, t *Type, rules record.Rules, format string) Encoder {
	interpret, exact := newInterpreter(t, rules, format), mayRound(t)
	if interpret == nil && !exact {
		return encode
	}
	return func(buf []byte, v *record.Value) (out []byte, outcome Outcome, err error) {
		if interpret != nil && (v.Untyped || v.Kind == record.String || v.Kind == record.Timestamp) {
			if v, err = interpret(v); err != nil {
				return buf, 0, err
			}
		}
		if out, outcome, err = encode(buf, v); exact && outcome&Altered != 0 {
			return buf, 0, refusef(fault.OutOfRange, "type %s would round the value %s, and the table would then differ from its source; "+
				"widen the column, and replay the rejects", fault.Public(t.Name), show(v.AppendText(nil)))
		}
		return out, outcome, err
	}
}

// mayRound reports whether a type drops digits that a wider one keeps. None keeps nanoseconds.
func mayRound(t *Type) bool {
	switch t.OID {
	case pgtype.NumericOID, pgtype.Float4OID, pgtype.Float8OID, moneyOID, pgtype.DateOID:
		return true
	case pgtype.TimeOID, pgtype.TimetzOID, pgtype.TimestampOID, pgtype.TimestamptzOID:
		return t.Modifier >= 0 && t.Modifier < 6
	case pgtype.IntervalOID:
		return intervalStepOf(t.Modifier) > 1
	default:
		return false
	}
}
