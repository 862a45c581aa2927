package sqltype

import "testing"

func TestString(t *testing.T) {
	for _, tt := range []struct {
		typ  Type
		want string
	}{
		{Numeric.Scaled(6, 2).Array(), "numeric(6,2)[]"},
		{Numeric.Scaled(2, 6), "numeric"},
		{Numeric.Scaled(6, -2), "numeric"},
		{Numeric.Sized(131089), "numeric"},
		{Timestamp.Sized(0), "timestamp(0)"},
		{Varchar.Sized(0), "varchar"},
		{Varchar.Sized(1<<31 - 1), "varchar"},
		{Integer.Sized(10), "integer"},
		{Bit, "varbit"},
		{Bit.Sized(3), "bit(3)"},
		{Named("_INT4"), "integer[]"},
		{Named("_mood").Sized(0), ""},
		{Named("text; DROP TABLE t"), ""},
	} {
		if got := tt.typ.String(); got != tt.want {
			t.Errorf("%#v is %q, want %q", tt.typ, got, tt.want)
		}
	}
}

func TestParse(t *testing.T) {
	for sql, want := range map[string]Type{
		"numeric(6,2)[]": Numeric.Scaled(6, 2).Array(), "character varying(20)": Varchar.Sized(20), "bigint": Bigint,
		"timestamp(0) with time zone": Timestamptz.Sized(0), "numeric(2,6)": {}, "numeric(6,-2)": {}, "interval day": {}, `"char"`: {},
	} {
		if got := Parse(sql); got != want {
			t.Errorf("%s is %#v, want %#v", sql, got, want)
		}
	}
}
