package filter

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loadspec"
)

const limit = 64

func delimiters(text string) loadspec.Call {
	return loadspec.Call{Name: "kafkainsertdelimiters", Params: []loadspec.Param{{Name: "delimiter", Value: text}}}
}

func from(encoding string) loadspec.Call {
	return loadspec.Call{Name: "Iconverter", Params: []loadspec.Param{{Name: "from_encoding", Value: encoding}}}
}

func named(name string) loadspec.Call { return loadspec.Call{Name: name} }

func packed(t *testing.T, text string) string {
	t.Helper()
	var buf bytes.Buffer
	w := gzip.NewWriter(&buf)
	if _, err := w.Write([]byte(text)); err != nil {
		t.Fatal(err)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return buf.String()
}

func chain(t *testing.T, terminator string, calls ...loadspec.Call) *Chain {
	t.Helper()
	c, err := New(calls, terminator, limit)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestFramingIsFree(t *testing.T) {
	for name, c := range map[string]*Chain{
		"no filter":      chain(t, "\n"),
		"lengths":        chain(t, "\n", named("KafkaInsertLengths")),
		"the terminator": chain(t, "$", delimiters("$")),
		"it twice":       chain(t, "$", delimiters("$$")),
		"a line break":   chain(t, "$", delimiters("\n")),
		"CRLF":           chain(t, "\n", delimiters("\r\n")),
		"no terminator":  chain(t, "", delimiters("$")),
	} {
		message := []byte(`a|b\`)
		allocations := testing.AllocsPerRun(10, func() {
			if got, err := c.Apply(message); err != nil || string(got) != `a|b\` {
				t.Errorf("%s: got %q, %v", name, got, err)
			}
		})
		if allocations != 0 {
			t.Errorf("%s: %v allocations", name, allocations)
		}
	}
}

func TestApply(t *testing.T) {
	type calls = []loadspec.Call
	gz, full := calls{named("GZIP")}, strings.Repeat("x", limit)
	damaged := []byte(packed(t, full))
	damaged[len(damaged)-6]++
	tests := []struct {
		name               string
		calls              calls
		in, want, rejected string
	}{
		{"data before the terminator", calls{delimiters("|x\n")}, "a", "a|x", ""},
		{"empty stays empty", calls{delimiters("|\n"), named("GZip")}, "", "", ""},
		{"gzip members", gz, packed(t, "a") + packed(t, "b"), "ab", ""},
		{"gzip at the limit", gz, packed(t, full), full, ""},
		{"gzip past the limit", gz, packed(t, full+"x"), "", "limit of 64 bytes"},
		{"not gzip", gz, "plain text here", "", "not gzip data"},
		{"gzip cut off", gz, packed(t, "abc")[:14], "", "unexpected EOF"},
		{"gzip damaged", gz, string(damaged), "", "checksum"},
		{"chained", calls{delimiters("\n"), named("GZip"), from("latin1")}, packed(t, "caf\xe9"), "café", ""},
		{"Latin-1 is not windows-1252", calls{from("ISO-8859-1")}, "\x80", "\u0080", ""},
		{"cp1252", calls{from("cp1252")}, "\x80", "€", ""},
		{"a byte that the encoding lacks", calls{from("windows-1252")}, "ab\x81", "", `not windows-1252, after "ab"`},
		{"not ASCII", calls{from("US-ASCII")}, "ab\xe9", "", "not US-ASCII"},
		{"Shift_JIS cut off", calls{from("shift_jis")}, "\x93\xfa\x96", "", `after "日"`},
		{"UTF-16 with a mark", calls{from("UTF-16")}, "\xff\xfea\x00", "a", ""},
		{"a true U+FFFD", calls{from("UTF-16")}, "\xff\xfea\x00\xfd\xff", "a\ufffd", ""},
		{"a true U+FFFD with no mark", calls{from("UTF-16")}, "\xff\xfd", "\ufffd", ""},
		{"a lone surrogate", calls{from("UTF-16LE")}, "\x00\xd8a\x00", "", "not UTF-16LE"},
		{"half a unit", calls{from("UTF-16")}, "\xff\xfea\x00\xfd", "", "not UTF-16"},
		{"bad UTF-8", calls{from("utf-8")}, "a\xbd", "", "not utf-8"},
		{"converted past the limit", calls{from("latin1")}, strings.Repeat("\xe9", limit), "", "limit of 64 bytes"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			buffer := []byte(tt.in + "next")
			got, err := chain(t, "\n", tt.calls...).Apply(buffer[:len(tt.in)])
			if string(got) != tt.want || (err != nil) != (tt.rejected != "") {
				t.Fatalf("got %q, %v; want %q, %q", got, err, tt.want, tt.rejected)
			}
			if err != nil && (!strings.Contains(err.Error(), tt.rejected) || fault.Of(err) != fault.Record || fault.CodeOf(err) == fault.InvalidRecord) {
				t.Errorf("got %v, want the row's fault and %q", err, tt.rejected)
			}
			if string(buffer) != tt.in+"next" {
				t.Errorf("the fetch buffer became %q", buffer)
			}
		})
	}
}

func TestResultsOutliveLaterCalls(t *testing.T) {
	c := chain(t, "\n", named("GZip"), from("latin1"))
	first, _ := c.Apply([]byte(packed(t, "one")))
	if _, err := c.Apply([]byte("broken")); err == nil {
		t.Error("a broken message passed")
	}
	second, _ := c.Apply([]byte(packed(t, "two")))
	if string(first) != "one" || string(second) != "two" {
		t.Errorf("got %q and %q", first, second)
	}
}

func TestRefusals(t *testing.T) {
	for want, calls := range map[string][]loadspec.Call{
		"did you mean KafkaInsertDelimiters?": {named("KafkaInsertDelimiter")},
		"RECORD TERMINATOR":                   {delimiters("$")},
		`write E'\n'`:                         {delimiters(`\n`)},
		"only one of":                         {delimiters("\n"), named("KafkaInsertLengths")},
		"must be the first filter":            {named("GZip"), delimiters("\n")},
		`not "klingon"`:                       {from("klingon")},
		"from_encoding must name":             {named("Iconverter")},
		`unknown parameter "level"`:           {{Name: "GZip", Params: []loadspec.Param{{Name: "level"}}}},
	} {
		if _, err := New(calls, "\n", limit); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
