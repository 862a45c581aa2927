package record

import (
	"math"
	"reflect"
	"testing"
)

func TestSpelling(t *testing.T) {
	tests := []struct {
		name       string
		value      Value
		text, json string
	}{
		{"null", Value{Kind: Null}, "", "null"},
		{"string", Value{Kind: String, Bytes: []byte("a\"\\\n\xe9")}, "a\"\\\n\xe9", `"a\"\\\u000a` + "\xe9\""},
		{"bytes", Value{Kind: Bytes, Bytes: []byte("ab")}, "ab", `"\\x6162"`},
		{"float32", FloatValue(Float32, float64(float32(1.1))), "1.1", "1.1"},
		{"huge float", FloatValue(Float64, 1e300), "1e+300", "1e+300"},
		{"infinity", FloatValue(Float64, math.Inf(-1)), "-Infinity", `"-Infinity"`},
		{"decimal", Value{Kind: Decimal, Scale: 2, Bytes: []byte{0x07, 0xcf}}, "19.99", "19.99"},
		{"small decimal", Value{Kind: Decimal, Scale: 4, Bytes: []byte{0xff, 0x6a}}, "-0.0150", "-0.0150"},
		{"whole decimal", Value{Kind: Decimal, Bytes: []byte{5}}, "5", "5"},
		{"negative scale", Value{Kind: Decimal, Scale: -3, Bytes: []byte{5}}, "5e3", "5e3"},
		{
			"wide decimal", Value{Kind: Decimal, Scale: 1, Bytes: []byte{0xff, 0, 0, 0, 0, 0, 0, 0, 0}},
			"-1844674407370955161.6", "-1844674407370955161.6",
		},
		{"date", Value{Kind: Date, Int: -1}, "1969-12-31", `"1969-12-31"`},
		{"date before year 1", Value{Kind: Date, Int: -719163}, "0001-12-31 BC", `"0001-12-31 BC"`},
		{"time", Value{Kind: Time, Unit: Millis, Int: 3_600_500}, "01:00:00.5", `"01:00:00.5"`},
		{"time past a day", Value{Kind: Time, Unit: Seconds, Int: 90000}, "25:00:00", `"25:00:00"`},
		{"timestamp", Value{Kind: Timestamp, Unit: Millis, Int: -1}, "1969-12-31T23:59:59.999Z", `"1969-12-31T23:59:59.999Z"`},
		{"local timestamp", Value{Kind: LocalTimestamp, Unit: Seconds}, "1970-01-01T00:00:00", `"1970-01-01T00:00:00"`},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got := string(tt.value.AppendText(nil)); got != tt.text {
				t.Errorf("text = %q, want %q", got, tt.text)
			}
			if got := string(tt.value.AppendJSON(nil)); got != tt.json {
				t.Errorf("JSON = %q, want %q", got, tt.json)
			}
		})
	}
}

func TestHeadersKeepNullAndEmptyApart(t *testing.T) {
	var got [][]byte
	for key, value := range Headers("\x02a\x04xy\x02b\x01\x02c\x00").All() {
		got = append(got, key, value)
	}
	want := [][]byte{[]byte("a"), []byte("xy"), []byte("b"), nil, []byte("c"), {}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
