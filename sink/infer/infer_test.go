package infer

import (
	"testing"
	"time"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/parser/record/sqltype"
)

func TestDeclaredTypes(t *testing.T) {
	for _, tt := range []struct {
		declared      []string
		widest, exact string
	}{
		{[]string{"smallint"}, "bigint", "smallint"},
		{[]string{"numeric(6,2)", "unknown"}, "numeric", "numeric(6,2)"},
		{[]string{"numeric(6,2)", "integer"}, "numeric", "numeric(12,2)"},
		{[]string{"integer", "real"}, "numeric", "numeric"},
		{[]string{"real"}, "double precision", "real"},
		{[]string{"varchar(3)", "varchar(9)"}, "text", "varchar(9)"},
		{[]string{"timestamp(3)"}, "timestamp", "timestamp(3)"},
		{[]string{"timestamp(3)", "timestamptz"}, "timestamptz", "timestamptz"},
		{[]string{"interval"}, "interval", "interval"},
		{[]string{"uuid"}, "uuid", "uuid"},
		{[]string{"uuid", "boolean"}, "text", "text"},
		{[]string{"bytea"}, "bytea", "bytea"},
		{[]string{"integer[]"}, "jsonb", "integer[]"},
		{[]string{"integer[]", "text"}, "jsonb", "jsonb"},
		{[]string{"vector(3)"}, "vector", "vector(3)"},
		{[]string{"hstore"}, "jsonb", "jsonb"},
		{[]string{"ltree"}, "text", "text"},
	} {
		for exact, want := range map[bool]string{false: tt.widest, true: tt.exact} {
			f := Field{Options: Options{Exact: exact, Extensions: []sqltype.Type{sqltype.Vector}}}
			f.Add(&record.Value{Kind: record.Bool})
			for _, declared := range tt.declared {
				f.Declare(sqltype.Parse(declared))
			}
			if got := f.Type().String(); got != want {
				t.Errorf("%s, exact %t, gives %s, want %s", tt.declared, exact, got, want)
			}
		}
	}
}

func TestStrings(t *testing.T) {
	for _, tt := range []struct {
		name         string
		values       []string
		want, reason string
	}{
		{"n", []string{"1", "2.50"}, "numeric", "sent in strings; make it text if they are codes"},
		{"n", []string{"1", "2", "007"}, "text", `because of values such as "007"`},
		{"zip", []string{"10115"}, "text", ""},
		{"day", []string{"2024-01-02", "2024-02-30"}, "text", `because of values such as "2024-02-30"`},
		{"day", []string{"2024-01-02", "2024-01-02 10:00"}, "text", "dates, of which only some have a time of day"},
		{"at", []string{"2024-01-02 10:00"}, "timestamptz", "a time with no offset is read in timezone='UTC'"},
		{"nul", []string{"\x00"}, "text", "always null so far"},
	} {
		f := Field{Name: tt.name, Options: Options{Rules: record.Rules{Zone: time.UTC}}}
		for _, text := range tt.values {
			f.Add(&record.Value{Kind: record.String, Bytes: []byte(text)})
		}
		if f.Type().String() != tt.want || f.Reason() != tt.reason {
			t.Errorf("%q gives %s (%s), want %s (%s)", tt.values, f.Type(), f.Reason(), tt.want, tt.reason)
		}
	}
}

func TestWiden(t *testing.T) {
	for _, tt := range [][3]string{
		{"integer", "bigint", "bigint"},
		{"bigint", "integer", ""},
		{"bigint", "numeric(20,0)", "numeric(20,0)"},
		{"numeric(6,2)", "numeric(6,4)", "numeric(8,4)"},
		{"numeric(6,2)", "numeric(9,2)", "numeric(9,2)"},
		{"numeric(6,2)", "numeric", "numeric"},
		{"numeric", "numeric(6,2)", ""},
		{"varchar(3)[]", "varchar(9)[]", "varchar(9)[]"},
		{"varchar(3)", "text", "text"},
		{"text", "varchar(3)", ""},
		{"timestamp(0)", "timestamp(3)", "timestamp(3)"},
		{"bit(2)", "bit(3)", "varbit"},
		{"timestamp", "timestamptz", ""},
		{"integer", "text", ""},
		{"integer", "bigint[]", ""},
		{"unknown", "text", ""},
		{"varchar(3)", "unknown", ""},
	} {
		if got, grows := Widen(sqltype.Parse(tt[0]), sqltype.Parse(tt[1])); grows != (tt[2] != "") || grows && got.String() != tt[2] {
			t.Errorf("%s for %s gives %s, %t; want %q", tt[0], tt[1], got, grows, tt[2])
		}
	}
}
