package column

import (
	"bytes"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// A type that vkconf inferred from a sample is a guess, which a later value may
// prove wrong. A user's type is a decision, and takes whatever COPY would take.

// changesMeaning refuses a value that an inferred column would store as something else.
func changesMeaning(t *Type, change, wider fault.Public) error {
	return refusef(fault.AmbiguousValue, "the column's type, %s, was inferred and would %s; widen the column to %s, and replay the rejects",
		fault.Public(t.Name), change, wider)
}

// inexact returns an encoder's result for a number that it had to round.
func inexact(buf, rounded, text []byte, t *Type, rules *record.Rules) ([]byte, Outcome, error) {
	if rules.Inferred {
		return buf, 0, cannotLoad(text, changesMeaning(t, "round it", "numeric"))
	}
	return rounded, Binary | Altered, nil
}

// guardInferred refuses the spellings that a boolean or number would not keep.
//
//go:noinline
func guardInferred(encode Encoder, t *Type) Encoder {
	if t.OID == pgtype.BoolOID {
		return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
			if word := trimSpace(v.Bytes); v.Kind == record.Bool || isFreeText(v.Kind) && (isWord(word, "true") || isWord(word, "false")) {
				return encode(buf, v)
			}
			return refuseIfStored(buf, v, encode, changesMeaning(t, "turn it into true or false", "text"))
		}
	}
	if !isNumberType(t.OID) {
		return encode
	}
	isInteger := t.OID == pgtype.Int2OID || t.OID == pgtype.Int4OID || t.OID == pgtype.Int8OID
	return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
		if isFreeText(v.Kind) && mayBeCode(trimSpace(v.Bytes), isInteger && v.Kind == record.String) {
			return refuseIfStored(buf, v, encode, changesMeaning(t, "lose its spelling", "text"))
		}
		return encode(buf, v)
	}
}

// refuseIfStored prefers the type's own refusal, if it has one.
func refuseIfStored(buf []byte, v *record.Value, encode Encoder, cause error) ([]byte, Outcome, error) {
	if _, _, err := encode(buf, v); err != nil {
		return buf, 0, err
	}
	return buf, 0, cannotLoad(v.AppendText(nil), cause)
}

// mayBeCode reports whether text is spelt as identifiers and phone numbers are,
// and quantities are not: 007, +7, 0x1F, 1_000 or 12e3. OnlyDigits adds 1.0.
func mayBeCode(text []byte, onlyDigits bool) bool {
	rest := cursor(text)
	if rest.take('+') {
		return specialOf(text) == finite
	}
	rest.take('-')
	digits := rest.takeWhile(isDigit)
	switch {
	case len(digits) > 1 && digits[0] == '0':
		return true
	case len(rest) == 0:
		return false
	case onlyDigits || bytes.IndexByte(rest, '_') >= 0:
		return specialOf(text) == finite
	default:
		isSignedExponent := rest[0]|0x20 == 'e' && len(rest) > 1 && !isDigit(rest[1])
		return len(digits) > 0 && isLetter(rest[0]) && !isSignedExponent
	}
}
