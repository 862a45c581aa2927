package column

import (
	"cmp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// neverNull is a refusal that is not about the value's type, so NullOnTypeError does not apply to it.
type neverNull struct{ error }

func (e neverNull) Unwrap() error { return e.error }

// refusef returns a [neverNull] error.
func refusef(code fault.Code, format string, args ...any) error {
	return neverNull{code.Errorf(format, args...)}
}

// invalid refuses text in Vertica's words. The advice may be empty.
func invalid(what fault.Public, text []byte, advice fault.Public) error {
	if len(trimSpace(text)) == 0 {
		advice = cmp.Or(advice, "the value is empty; send null for no value")
	}
	if advice != "" {
		advice = ": " + advice
	}
	return fault.InvalidValue.Errorf("invalid %s format %s%s", what, show(text), advice)
}

// invalidBecause is invalid with a cause that may quote the text.
func invalidBecause(what fault.Public, text []byte, cause error) error {
	return fault.InvalidValue.Default(fault.Errorf("invalid %s format %s: %w", what, show(text), cause))
}

// cannotLoad refuses a value that is well formed.
func cannotLoad(text []byte, cause error) error {
	return fault.InvalidValue.Default(fault.Errorf("the value %s cannot be loaded: %w", show(text), cause))
}

func outOfRange(text []byte, t *Type) error {
	return fault.OutOfRange.Errorf("the value %s is out of range for type %s", show(text), fault.Public(t.Name))
}

// wrongKind refuses a value whose kind has no meaning in the column.
func wrongKind(what fault.Public, text []byte, kind record.Kind) error {
	switch kind {
	case record.Nested:
		return invalid(what, text, "an object or array goes into a json, jsonb, text, array or composite column")
	case record.Date, record.Time, record.Timestamp, record.LocalTimestamp:
		return invalid(what, text, "the message's schema makes it a date or time, so it needs a column of that type")
	default:
		return invalid(what, text, "")
	}
}

// shownLength is how many characters of a value a reason shows.
const shownLength = 80

// show quotes the start of text, with escapes for what cannot be printed.
func show(text []byte) string {
	var out strings.Builder
	out.WriteByte('\'')
	for n := 0; len(text) > 0 && n < shownLength; n++ {
		r, size := utf8.DecodeRune(text)
		if r == utf8.RuneError || !strconv.IsPrint(r) {
			out.WriteString(strings.Trim(strconv.Quote(string(text[:size])), `"`))
		} else {
			out.WriteRune(r)
		}
		text = text[size:]
	}
	out.WriteByte('\'')
	if len(text) > 0 {
		out.WriteString("...")
	}
	return out.String()
}
