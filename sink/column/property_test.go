package column

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/parser/record"
)

// samples is how many spellings each property takes whole, and how many damaged.
const samples = 400

// property says that each spelling is stored as the type's input function
// stores it, or that both refuse it.
type property struct {
	types  []string
	rules  record.Rules
	usual  func(generator) string // none of these may be left to the server, if the type has a binary form
	damage string                 // the characters with which to damage the usual spellings
	// excused says whether a difference is one of the value rules.
	excused func(spelling string, got result) bool
}

func (p property) check(t *testing.T, s *server) {
	g := newGenerator()
	isVersion14 := s.Query("SELECT current_setting('server_version_num')::int < 150000") == "t"
	for _, sqlType := range p.types {
		spellings, values := make([]string, 2*samples), make([]record.Value, 2*samples)
		for i := range spellings {
			if spellings[i] = p.usual(g); i >= samples {
				spellings[i] = g.damage(spellings[i], p.damage)
			}
			values[i] = text(spellings[i])
		}
		results := s.load(t, sqlType, p.rules, "", values)
		_, described := s.column(t, sqlType)
		loaded := 0
		for i, want := range s.input(t, sqlType, spellings) {
			got := results[i]
			if isVersion14 && want == refused && emptyFraction.MatchString(spellings[i]) {
				continue
			}
			if odd := i >= samples && oddDate("", got) || spellings[i] == "+infinity"; got.stored != want && !odd && (p.excused == nil || !p.excused(spellings[i], got)) {
				t.Errorf("%s in %s: %q is stored as %.60q (%v), but the server makes it %.60q", sqlType, p.rules.Zone, spellings[i], got.stored, got.err, want)
			}
			if i < samples && want != refused && got.outcome&^Altered != Binary && HasBinary(described) {
				t.Errorf("%s: the usual spelling %q was left to the server", sqlType, spellings[i])
			}
			if got.stored != refused {
				loaded++
			}
		}
		if loaded < samples/20 {
			t.Errorf("%s: only %d spellings were good", sqlType, loaded)
		}
	}
}

// refusedFor excuses the refusals that give one of the reasons.
func refusedFor(reasons string) func(string, result) bool {
	pattern := regexp.MustCompile(reasons)
	return func(_ string, got result) bool { return got.err != nil && pattern.MatchString(got.err.Error()) }
}

// oddDate excuses a damaged date, of which the server makes what it can.
var oddDate = refusedFor("spelling is not known|zone is unknown|no such date or time$|which way GMT|it has no (date|time)")

// emptyFraction is seconds with a point and no digits, which servers take from version 15 on.
var emptyFraction = regexp.MustCompile(`:\d+\.(\D|$)`)

var clockChange = refusedFor("clocks skipped|that time twice")

// wholeNumber excuses 1.0 and 1e3, which the server does not take for integers.
func wholeNumber(spelling string, got result) bool {
	exact, ok := new(big.Rat).SetString(strings.TrimSpace(spelling))
	return ok && exact.RatString() == got.stored
}

func TestTextIsStoredAsTheServerStoresIt(t *testing.T) {
	const numeric, dated = "0159.,eE+-_x a", "0129-/.:+ TZ,a"
	// A date is not read by a guess at its order, nor a number without a unit.
	guesses := refusedFor("date_order='dmy' or|needs a unit|six digits|decimal_separator|clocks skipped|that time twice")
	dayFirst, monthFirst := in(t, "Europe/Berlin"), in(t, "America/New_York")
	dayFirst.DateOrder, monthFirst.DateOrder = record.DayFirst, record.MonthFirst
	properties := map[string]property{
		"bool":    {[]string{"bool"}, utc, generator.boolean, "toefn01 ", nil},
		"integer": {[]string{"int2", "int4", "int8"}, utc, generator.integer, numeric, wholeNumber},
		"float":   {[]string{"float4", "float8"}, utc, generator.decimal, numeric, nil},
		"numeric": {
			[]string{"numeric", "numeric(12,2)", "numeric(5)", "numeric(4,4)", "numeric(15,3)", "numeric(19,1)", "numeric(40,18)"},
			utc, generator.decimal, numeric, nil,
		},
		"text":  {[]string{"text", "varchar", "varchar(1)", "varchar(9)", "char(5)", "bpchar"}, utc, generator.text, " é", nil},
		"bytea": {[]string{"bytea"}, utc, generator.bytea, `\x08g `, nil},
		"uuid":  {[]string{"uuid"}, utc, generator.uuid, "0ag-{} ", nil},
		"json":  {[]string{"json", "jsonb"}, utc, generator.json, "\\\"u0e.,:[]{} \t\f", nil},
		"date":  {[]string{"date"}, dayFirst, generator.timestamp, dated, guesses},
		"time":  {[]string{"time", "time(1)", "timetz"}, utc, func(g generator) string { return g.clock() + g.pick("", " +02") }, dated, guesses},
		// An offset into timestamp is converted, which has its own test.
		"timestamp":   {[]string{"timestamp", "timestamp(0)", "timestamp(3)"}, monthFirst, generator.localTimestamp, "0129/.: ", guesses},
		"timestamptz": {[]string{"timestamptz", "timestamptz(0)", "timestamptz(2)"}, utc, generator.timestamp, dated, guesses},
		"day first":   {[]string{"date", "timestamptz"}, dayFirst, generator.orderedTimestamp, dated, guesses},
		"month first": {[]string{"date", "timestamptz"}, monthFirst, generator.orderedTimestamp, dated, guesses},
		// Servers before 17 take some ragged arrays, and some with text after a quote.
		"array":      {[]string{"text[]", "varchar(3)[]"}, utc, generator.array, `{}",\ a`, refusedFor("one length and depth")},
		"composite":  {[]string{"pair"}, utc, generator.composite, `()",\ a`, nil},
		"range":      {[]string{"words"}, utc, generator.textRange, `()[]",\ a`, nil},
		"multirange": {[]string{"words_multirange"}, utc, generator.multirange, `{}()[],a`, nil},
	}
	for _, zone := range []string{"America/New_York", "Europe/Dublin", "Australia/Lord_Howe", "Pacific/Apia"} {
		properties[zone] = property{[]string{"timestamptz"}, in(t, zone), generator.localTimestamp, dated, guesses}
	}
	s := newServer(t, "CREATE TYPE pair AS (a text, b text)", "CREATE TYPE words AS RANGE (subtype = text)")
	if s.Query("SELECT current_setting('server_version_num')::int >= 150000") == "t" {
		properties["numeric, odd scale"] = property{[]string{"numeric(5,-2)", "numeric(2,4)"}, utc, generator.decimal, numeric, nil}
	}
	for name, p := range properties {
		t.Run(name, func(t *testing.T) { p.check(t, s) })
	}
}

func TestAnOffsetIntoTimestampIsConverted(t *testing.T) {
	s, g := newServer(t), newGenerator()
	offset := regexp.MustCompile(`[+-][0-9:]+( BC)?$`)
	for _, zone := range []string{"UTC", "America/New_York", "Australia/Lord_Howe"} {
		spellings, values := make([]string, samples), make([]record.Value, samples)
		for i := range spellings {
			spellings[i] = g.zonedTimestamp()
			values[i] = text(spellings[i])
		}
		results := s.load(t, "timestamp", in(t, zone), "", values)
		for i, zoned := range s.input(t, "timestamptz", spellings) {
			if want := offset.ReplaceAllString(zoned, "$1"); results[i].stored != want {
				t.Errorf("in %s, %q is stored as %q, want %q", zone, spellings[i], results[i].stored, want)
			}
		}
	}
}

// A typed value's own spelling is exact, so the server's reading of it is the reference.
func TestTypedValuesAreStoredAsTheirSpellings(t *testing.T) {
	s, g := newServer(t), newGenerator()
	anySize := func() int64 { return int64(g.Uint64()) >> g.IntN(64) }
	decimal := func() record.Value {
		unscaled := make([]byte, g.IntN(1+g.IntN(14)))
		for i := range unscaled {
			unscaled[i] = byte(g.Uint32())
		}
		return scaled(string(unscaled), g.Int32N(24)-3)
	}
	integer := func() record.Value { return whole(anySize()) }
	float32s := func() record.Value { return record.FloatValue(record.Float32, float64(float32(g.NormFloat64()*1e3))) }
	float64s := func() record.Value { return record.Value{Kind: record.Float64, Int: int64(g.Uint64())} }
	times := func(kind record.Kind) func() record.Value {
		return func() record.Value { return timed(kind, anySize()>>g.IntN(2), record.Millis+record.Unit(g.IntN(3))) }
	}
	dates := func() record.Value { return timed(record.Date, anySize()>>31, record.NoUnit) }
	for sqlType, kinds := range map[string][]func() record.Value{
		"numeric": {decimal, integer, float32s}, "numeric(12,2)": {decimal, integer, float32s}, "numeric(22,3)": {decimal, integer},
		"int2": {integer}, "int4": {integer}, "int8": {integer},
		"float4": {decimal, integer, float32s, float64s}, "float8": {decimal, integer, float32s, float64s},
		"timestamptz": {times(record.Timestamp), times(record.LocalTimestamp), dates}, "timestamptz(2)": {times(record.Timestamp)},
		"timestamp": {times(record.LocalTimestamp), dates}, "date": {times(record.LocalTimestamp), dates}, "time": {times(record.Time)},
		"varchar(12)": {decimal, integer, float32s, dates},
	} {
		spellings, values := make([]string, samples), make([]record.Value, samples)
		for i := range values {
			values[i] = kinds[i%len(kinds)]()
			spellings[i] = string(values[i].AppendText(nil))
		}
		results := s.load(t, sqlType, in(t, "America/New_York"), "", values)
		for i, want := range s.input(t, sqlType, spellings) {
			if got := results[i]; !clockChange("", got) && (got.stored != want || got.outcome&^Altered != Binary) {
				t.Errorf("%s: %s is stored as %q (outcome %d, %v), want %q in binary", sqlType, spellings[i], got.stored, got.outcome, got.err, want)
			}
		}
	}
}

func TestAnElementIsStoredAsInAColumn(t *testing.T) {
	s, g := newServer(t), newGenerator()
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	for sqlType, usual := range map[string]func(generator) string{
		"bool": generator.boolean, "int2": generator.integer, "int8": generator.integer, "float4": generator.decimal, "float8": generator.decimal,
		"numeric": generator.decimal, "numeric(12,2)": generator.decimal, "char(5)": generator.text, "bytea": generator.bytea,
		"uuid": generator.uuid, "json": generator.json, "jsonb": generator.json, "date": generator.timestamp, "time(2)": generator.clock,
		"timestamp(3)": generator.timestamp, "timestamptz": generator.timestamp,
	} {
		alone, inside := make([]record.Value, samples/2), make([]record.Value, samples/2)
		for i := range alone {
			spelling := usual(g)
			alone[i], inside[i] = text(spelling), text(fmt.Sprintf(`{"%s"}`, escape.Replace(spelling)))
		}
		rules := in(t, "America/New_York")
		elements := s.load(t, sqlType+"[]", rules, "", inside)
		for i, want := range s.load(t, sqlType, rules, "", alone) {
			got := elements[i].stored
			if got != want.stored && got != "{"+want.stored+"}" && got != `{"`+escape.Replace(want.stored)+`"}` {
				t.Errorf("%s: %q is %.60q alone, but %.60q in an array", sqlType, alone[i].Bytes, want.stored, got)
			}
		}
	}
}

func TestPatternsReadAsToTimestampDoes(t *testing.T) {
	s, g := newServer(t), newGenerator()
	rules := in(t, "America/New_York")
	s.follow(rules)
	for _, format := range []string{
		"YYYY-MM-DD", "yyyymmdd", "YYYYMMDDHH24MISS", "YYYYMMDDHH24MISSMS", "DD/MM/YY HH24:MI", "FMMM/FMDD/YYYY FMHH12:MI AM", "YYYY-DDD",
		`YYYY-MM-DD"T"HH24:MI:SS.USTZH:TZM`, "Dy, DD Mon YYYY HH24:MI:SS TZHTZM", "Day, Month DD, YYYY HH:MI:SS p.m.", "DD-MON-YY",
		`DD.MM.YYYY "um" HH24.MI.SS,FF3`, "YYYY-MM-DD HH24:MI:SS.FF6 TZH", "MM/YYYY",
	} {
		instants := make([]string, samples/4)
		for i := range instants {
			instants[i] = fmt.Sprint(g.Int64N(4e9), ".", g.digits(6, 6))
		}
		spellings := s.each(t, "to_char(to_timestamp(s::float8), '"+format+"')", instants)
		values := make([]record.Value, len(spellings))
		for i, spelling := range spellings {
			values[i] = text(spelling)
		}
		results := s.load(t, "timestamptz", rules, format, values)
		for i, want := range s.each(t, "to_timestamp(s, '"+format+"')::text", spellings) {
			if got := results[i]; got.stored != want && !clockChange("", got) {
				t.Errorf("%s: %q is stored as %q (%v), want %q", format, spellings[i], got.stored, got.err, want)
			}
		}
	}
}
