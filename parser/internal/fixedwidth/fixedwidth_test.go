package fixedwidth_test

import (
	"maps"
	"testing"

	"github.com/vkconf/vkconf/parser/internal/formattest"
	"github.com/vkconf/vkconf/parser/record"
)

type ps = formattest.Params

func bound(t testing.TB, params ps, fields []record.Field) *formattest.Bound {
	all := ps{"colsizes": "2,3"}
	maps.Copy(all, params)
	return formattest.Bind(t, "FIXEDWIDTH", nil, all, fields)
}

func TestRecords(t *testing.T) {
	const first, second = "text:12 text:abc", "text:34 text:def"
	for _, tt := range []struct {
		params  ps
		message string
		want    []string
	}{
		{nil, "\ufeff12abc\r\n\n34def", []string{first, second}},
		{nil, "  a  ", []string{"null text:a  "}},
		{ps{"trim": " ", "null": "-"}, "-- a \n  -- ", []string{"null text:a", "text: text:--"}},
		{nil, "12ab\n34def", []string{"reject: has 4 bytes, and COLSIZES adds up to 5; the last field must be padded", second}},
		{nil, "12äbc", []string{"reject: widths count bytes"}},
		{nil, "12abc34def", []string{"reject: RECORD TERMINATOR ''"}},
		{ps{"record_terminator": ""}, "12abc3\ndef", []string{first, "text:3\n text:def"}},
		{ps{"record_terminator": ""}, "12ab34def", []string{"reject: not a whole number of records"}},
		{ps{"record_terminator": ";"}, "12abc;34def;\n", []string{first, second}},
		{ps{"skip_bytes": "3"}, "HD\n12abc\n34def", []string{first, second}},
		{ps{"skip_bytes": "3"}, "HD", []string{"reject: SKIP BYTES"}},
	} {
		bound(t, tt.params, formattest.Fields("x y")).Expect(t, tt.message, tt.want...)
	}
}

func TestOptionsOfOneColumn(t *testing.T) {
	b := bound(t, nil, []record.Field{
		{Name: "x", Options: map[string]string{"null": "NA"}}, {Whole: true}, {Name: "y", Options: map[string]string{"trim": "*"}},
	})
	b.Expect(t, "NA*a*", `null nested:{"x":null,"y":"a"} text:a`)
	b.ExpectNoAllocation(t, []byte("NA*a*\n12abc"))
}

func FuzzRecords(f *testing.F) {
	f.Add([]byte("\ufeff12abc\r\n\n  ---;;34def"))
	f.Fuzz(func(t *testing.T, message []byte) {
		for _, params := range []ps{nil, {"record_terminator": "", "skip_bytes": "1"}, {"record_terminator": ";;", "trim": " "}} {
			bound(t, params, formattest.Fields("x y __raw__")).Decode(t, message)
		}
	})
}
