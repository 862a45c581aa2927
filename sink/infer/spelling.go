package infer

import (
	"bytes"
	"regexp"
	"strconv"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/parser/record/sqltype"
	"github.com/vkconf/vkconf/sink/column"
)

var (
	// Neither has a plus sign or a leading zero, which a number would lose.
	whole    = regexp.MustCompile(`^-?(?:0|[1-9]\d*)$`)
	fraction = regexp.MustCompile(`^-?(?:(?:0|[1-9]\d*)?[.,]\d+(?:[eE][-+]?\d+)?|[1-9][eE][-+]\d+)$`)

	isoMoment = regexp.MustCompile(`^\d{4}-\d\d-\d\d(?:[T :]\d\d:\d\d.*)?$`)
	anyMoment = regexp.MustCompile(`^(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})(?:[T :]\d\d?:\d\d.*)?$`)
	hasOffset = regexp.MustCompile(`(?i):\d\d.*(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?)$`)
	// codeName matches the fields whose later digits may have a leading zero.
	codeName = regexp.MustCompile(`(?i)phone|mobile|(?:^|[^a-z])(?:zip|plz|tel|fax|ean|upc|gtin|isbn|ssn)(?:$|[^a-z]|code)|(?:post|postal|bar).?code`)
)

// IsText reports whether a text column can store the bytes.
func IsText(b []byte) bool { return utf8.Valid(b) && bytes.IndexByte(b, 0) < 0 }

// typeOfSpelling returns the narrowest type that a value is written as, and that reads it with no guess.
func (f *Field) typeOfSpelling(v *record.Value) sqltype.Type {
	if t := f.looksLike(v); f.fits(t, v) {
		return t
	}
	return sqltype.Text
}

func (f *Field) looksLike(v *record.Value) sqltype.Type {
	// A change event's source had types, so its strings are strings, but for the dates that JSON cannot type.
	written, free := v.Bytes, v.Kind == record.Text || v.Kind == record.String && !v.Untyped && !f.Rules.Changes
	moment := isoMoment
	if free || f.Rules.DateOrder != record.NoDateOrder {
		moment = anyMoment
	}
	switch {
	case (v.Kind == record.Number || free) && whole.Match(written):
		if free && codeName.MatchString(f.Name) {
			return sqltype.Text
		}
		// A number so near the limit may be a hash, and the next one past it.
		if _, err := strconv.ParseInt(string(written), 10, 63); err != nil {
			return sqltype.Numeric
		}
		return sqltype.Bigint
	case free && fraction.Match(written):
		return sqltype.Numeric
	case free && (bytes.EqualFold(written, []byte("true")) || bytes.EqualFold(written, []byte("false"))):
		return sqltype.Boolean
	case (free || v.Kind == record.String) && moment.Match(written):
		if !bytes.ContainsRune(written, ':') {
			return sqltype.Date
		}
		return sqltype.Timestamptz
	default:
		return widest(v.Kind.Type())
	}
}

// oids has the types whose encoders may refuse a value that looks like theirs.
var oids = map[sqltype.Type]uint32{
	sqltype.Bigint: pgtype.Int8OID, sqltype.Numeric: pgtype.NumericOID, sqltype.Boolean: pgtype.BoolOID, sqltype.Date: pgtype.DateOID,
	sqltype.Time: pgtype.TimeOID, sqltype.Timestamp: pgtype.TimestampOID, sqltype.Timestamptz: pgtype.TimestamptzOID,
}

// fits reports whether the type's own encoder takes a value, and does not leave it to the server to guess at.
func (f *Field) fits(t sqltype.Type, v *record.Value) bool {
	oid, judges := oids[t]
	if !judges {
		return true
	}
	if f.encoders == nil {
		f.encoders = map[sqltype.Type]column.Encoder{}
	}
	if f.encoders[t] == nil {
		rules := f.Rules
		rules.NullOnTypeError, rules.Inferred = false, true
		f.encoders[t], _ = column.New(&column.Type{OID: oid, Modifier: -1, Name: t.String()}, rules, "") // only a FORMAT can be wrong
	}
	_, outcome, err := f.encoders[t](nil, v)
	return err == nil && outcome == column.Binary
}
