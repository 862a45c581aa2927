package ingest

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/parser/record/sqltype"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/sink/column"
)

// The types that a value's spelling can call for.
const (
	text        = "text"
	bigint      = "bigint"
	numeric     = "numeric"
	boolean     = "boolean"
	date        = "date"
	timestamptz = "timestamptz"
	jsonb       = "jsonb"
)

var oids = map[string]uint32{
	bigint: pgtype.Int8OID, numeric: pgtype.NumericOID, boolean: pgtype.BoolOID,
	date: pgtype.DateOID, "timestamp": pgtype.TimestampOID, timestamptz: pgtype.TimestamptzOID, "time": pgtype.TimeOID,
}

var (
	// Neither has a plus sign or a leading zero, which a number would lose.
	whole    = regexp.MustCompile(`^-?(?:0|[1-9]\d*)$`)
	fraction = regexp.MustCompile(`^-?(?:(?:0|[1-9]\d*)?[.,]\d+(?:[eE][-+]?\d+)?|[1-9][eE][-+]\d+)$`)

	isoMoment = regexp.MustCompile(`^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?$`)
	anyMoment = regexp.MustCompile(`^(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})(?:[T ]\d\d?:\d\d.*)?$`)
	// codeName matches the fields whose later digits may have a leading zero.
	codeName = regexp.MustCompile(`(?i)phone|mobile|(?:^|[^a-z])(?:zip|plz|tel|fax|ean|upc|gtin|isbn|ssn)(?:$|[^a-z]|code)|(?:post|postal|bar).?code`)
)

// typeOf returns the type that holds all of a field's values under the rules.
func (f *field) typeOf(rules record.Rules) (sqlType string) {
	for _, declared := range f.declared {
		switch declared = declared.Unsized(); {
		case declared.IsArray():
			declared = sqltype.JSONB
		case declared == sqltype.Smallint, declared == sqltype.Integer:
			declared = sqltype.Bigint
		case declared == sqltype.Real:
			declared = sqltype.Double
		}
		sqlType = wider(sqlType, declared.String())
	}
	if sqlType == "time" && !f.fits(sqlType, rules) {
		return "interval"
	} else if sqlType != "" {
		return sqlType
	}
	for i := range f.values {
		sqlType = wider(sqlType, f.typeOfValue(&f.values[i], rules))
	}
	// Bytes with no schema are whole messages.
	readable := sqlType == "bytea" && !slices.ContainsFunc(f.values, func(v record.Value) bool { return !storable(v.Bytes) })
	if sqlType == "" || readable || !f.fits(sqlType, rules) {
		return text
	}
	return sqlType
}

// typeOfKind is the type that --evolve would choose.
func typeOfKind(kind record.Kind) string {
	c, _ := new(sink.Table).ColumnFor("any", &record.Value{Kind: kind})
	return c.Type
}

func (f *field) typeOfValue(v *record.Value, rules record.Rules) string {
	written, untyped := v.Bytes, v.Kind == record.Text
	moment := isoMoment
	if untyped || rules.DateOrder != record.NoDateOrder {
		moment = anyMoment
	}
	switch {
	case (v.Kind == record.Number || untyped) && whole.Match(written):
		if untyped && codeName.MatchString(f.name) {
			return text
		}
		// A number so near the limit may be a hash, and the next one past it.
		if _, err := strconv.ParseInt(string(written), 10, 63); err != nil {
			return numeric
		}
		return bigint
	case untyped && fraction.Match(written):
		return numeric
	case untyped && (strings.EqualFold(string(written), "true") || strings.EqualFold(string(written), "false")):
		return boolean
	case (untyped || v.Kind == record.String) && moment.Match(written):
		if !bytes.ContainsRune(written, ':') {
			return date
		}
		return timestamptz
	default:
		return typeOfKind(v.Kind)
	}
}

// wider returns a type for the values of both.
func wider(a, b string) string {
	both := func(among ...string) bool { return slices.Contains(among, a) && slices.Contains(among, b) }
	switch {
	case a == "" || a == b:
		return b
	case both(bigint, numeric, "double precision"):
		return numeric
	case both("timestamp", timestamptz):
		return timestamptz
	case (a == jsonb || b == jsonb) && a != "bytea" && b != "bytea":
		return jsonb
	default:
		return text
	}
}

// fits reports whether the type's own encoder takes every value, and leaves none to the server to guess at.
func (f *field) fits(sqlType string, rules record.Rules) bool {
	oid, judges := oids[sqlType]
	if !judges {
		return true
	}
	rules.NullOnTypeError, rules.Inferred = false, true
	encode, _ := column.New(&column.Type{OID: oid, Modifier: -1, Name: sqlType}, rules, "") // only a FORMAT can be wrong
	for i := range f.values {
		if _, outcome, err := encode(nil, &f.values[i]); err != nil || outcome != column.Binary {
			return false
		}
	}
	return true
}

// explain says why a field has a type that may surprise the user.
func (f *field) explain(rules record.Rules) string {
	switch {
	case len(f.declared) > 0:
		return ""
	case len(f.values) == 0:
		return "always null so far"
	case f.sqlType == timestamptz && slices.ContainsFunc(f.values, func(v record.Value) bool { return !hasOffset.Match(v.Bytes) }):
		return fmt.Sprintf("a time with no offset is read in timezone='%s'", rules.Zone)
	case f.sqlType != text:
		return ""
	}
	byType := map[string][]record.Value{}
	for _, v := range f.values {
		sqlType := f.typeOfValue(&v, rules)
		byType[sqlType] = append(byType[sqlType], v)
	}
	switch others := byType[text]; {
	case len(others) == 0 && byType[date] != nil && byType[timestamptz] != nil:
		return "dates, of which only some have a time of day"
	case len(others) > 0 && 2*len(others) <= len(f.values):
		return fmt.Sprintf("because of values such as %.30q", others[0].AppendText(nil))
	default:
		return ""
	}
}

var hasOffset = regexp.MustCompile(`(?i):\d\d.*(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?)$`)
