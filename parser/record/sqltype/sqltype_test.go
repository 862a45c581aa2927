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
