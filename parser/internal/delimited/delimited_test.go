package delimited_test

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/parser/internal/delimited"
	"github.com/vkconf/vkconf/parser/internal/formattest"
	"github.com/vkconf/vkconf/parser/record"
)

type ps = formattest.Params

func bound(t testing.TB, params ps, names string) *formattest.Bound {
	return formattest.Bind(t, "DELIMITED", nil, params, formattest.Fields(names))
}

func TestRecords(t *testing.T) {
	quoted, csv := ps{"enclosed_by": `"`}, ps{"delimiter": ",", "enclosed_by": `"`, "escape": `"`}
	ab, cd := "text:a text:b", "text:c text:d"
	tests := []struct {
		name    string
		params  ps
		message string
		want    []string
	}{
		{"several records", nil, "a|b\nc|d", []string{ab, cd}},
		{"BOM, CRLF and empty records", nil, "\ufeffa|b\r\n\r\n\n\ufeffc|d\r", []string{ab, cd}},
		{"nothing but empty records", nil, "\ufeff\r\n\n", nil},
		{"spaces and an inner CR stay", nil, " a\r|b \r\r\n", []string{"text: a\r text:b \r"}},
		{"empty is null", nil, "|", []string{"null null"}},
		{"another null, in any case", ps{"null": "NULL", "escape": `\`}, "null|\n\\NULL|nul", []string{"null text:", "text:NULL text:nul"}},
		{"a null with a backslash", ps{"null": `\N`}, `\N|\\N`, []string{`null text:\N`}},
		{"an undeclared null", nil, `a|\N` + "\n" + `\No|\\N`, []string{`reject: NULL '\N'`, `text:\No text:\N`}},
		{"an undeclared null, with ESCAPE", ps{"escape": `\`}, `a|\N`, []string{`reject: NULL '\N'`}},
		{"no null, as told", ps{"null": ""}, `\N|`, []string{`text:\N null`}},
		{"escapes", nil, `a\\|a\|b\` + "\nc", []string{`text:a\ text:a|b` + "\nc"}},
		{"escapes, as told", ps{"escape": `\`}, `C:\new|\\server\share`, []string{`text:C:new text:\servershare`}},
		{"paths", nil, `C:\new\table|\\server\share`, []string{`text:C:\new\table text:\\server\share`}},
		{"paths that end in a backslash", nil, `C:\new\|\\host\dir\` + "\nc|D:\\\r\n", []string{`text:C:\new\ text:\\host\dir\`, `text:c text:D:\`}},
		{"paths in quotes", quoted, `"C:\new\"|"\\host\a|b"`, []string{`text:C:\new\ text:\\host\a|b`}},
		{"an escape and a backslash", nil, `a\|b\c|{"d":"\"\\"}`, []string{`text:a|b\c text:{"d":"\"\\"}`}},
		{"a drive before the last line break", nil, "a|C:\\\n", []string{"reject: NO ESCAPE"}},
		{"a drive in a short record", ps{"trailing_nullcols": "true"}, `C:\|b`, []string{"reject: NO ESCAPE"}},
		{"an escape that ends the message", nil, `a|\|b\`, []string{`text:a text:|b\`}},
		{"an escaped CR", ps{"escape": `\`}, "a|b\\\r\nc|d", []string{ab + "\r", cd}},
		{"no escape", ps{"escape": ""}, `C:\a\|b`, []string{`text:C:\a\ text:b`}},
		{"another escape", ps{"escape": "^"}, `a^|\|b`, []string{`text:a|\ text:b`}},
		{"quotes are data by default", nil, `"a"|"`, []string{`text:"a" text:"`}},
		{"quotes", quoted, `"a|\"b"|c"d`, []string{`text:a|"b text:c"d`}},
		{"quoted is never null", quoted, `""|`, []string{"text: null"}},
		{"spaces around quotes", quoted, ` "a" | b`, []string{"text:a text: b"}},
		{"a terminator ends quotes", quoted, "a|\"b\nc|d", []string{"reject: opens column 2 is never closed", cd}},
		{"unless it is escaped", quoted, "a|\"b\\\n\"", []string{ab + "\n"}},
		{"doubled quotes", quoted, `"a""b"|c` + "\nc|d", []string{`reject: ESCAPE AS '"'`, cd}},
		{"doubled quotes, as advised", csv, `"a"",\",""""` + "\n" + `"",a""`, []string{`text:a",\ text:"`, `text: text:a""`}},
		{"text after quotes", quoted, `"a"b|c`, []string{"reject: column 1 goes on after"}},
		{"trim", ps{"trim": " ", "enclosed_by": "'"}, "  a\\  |   \n ' b ' |c ", []string{"text:a  null", "text: b  text:c"}},
		{"one last delimiter", nil, "a|b|\na||\na|b||", []string{ab, "text:a null", "reject: Too many columns found"}},
		{"too many", nil, "a|b|c\\\nd|e\nc|d", []string{"reject: Too many columns found: the record has 4, the load takes 2", cd}},
		{"too few", nil, "a\nc|d", []string{"reject: Too few columns found: the record has 1, the load takes 2; TRAILING", cd}},
		{"trailing nulls", ps{"trailing_nullcols": "true", "null": "-"}, "a", []string{"text:a null"}},
		{"a NUL delimiter", ps{"delimiter": "\x00"}, "a\x00b", []string{ab}},
		{"a long terminator", ps{"record_terminator": "||"}, "a|b||c|\n\\||||\n", []string{ab, "text:c text:\n||"}},
		{"CRLF keeps an inner LF", ps{"record_terminator": "\r\n"}, "a|b\n\r\nc|d\n", []string{ab + "\n", cd}},
		{"commas", nil, "a,b", []string{"reject: DELIMITER ','"}},
		{"semicolons and decimal commas", ps{"delimiter": ","}, "1,5;2,5", []string{"reject: DELIMITER ';'"}},
		{"tabs", nil, "a,,\tb", []string{`reject: DELIMITER E'\t'`}},
		{"a path", nil, `C:\|b`, []string{"reject: NO ESCAPE"}},
		{"undeclared quotes", nil, `"a|b"|c`, []string{`reject: ENCLOSED BY '"'`}},
		{"CR alone", nil, "a|b\rc|d", []string{`reject: RECORD TERMINATOR E'\r'`}},
		{"JSON", nil, `{"a":1,"b":2}`, []string{"reject: KafkaJSONParser"}},
		{"Avro", nil, "\x00\x00\x00\x00\x01\x02", []string{"reject: KafkaAvroParser"}},
		{"gzip", nil, "\x1f\x8b\x08", []string{"reject: GZip()"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			bound(t, tt.params, "x y").Expect(t, tt.message, tt.want...)
		})
	}
}

func TestOptionsOfOneColumn(t *testing.T) {
	b := formattest.Bind(t, "DELIMITED", nil, nil, []record.Field{
		{Name: "a", Options: map[string]string{"delimiter": ":", "trim": "0"}},
		{Name: "b", Options: map[string]string{"enclosed_by": "'", "null": "?"}},
		{Name: "c", Options: map[string]string{"escape": ""}},
	})
	b.Expect(t, "01|20:'x|y'|z\\\n:?|'", `text:1|2 text:x|y text:z\`, "null null text:'")
}

func TestWholeRecord(t *testing.T) {
	bound(t, nil, "x __raw__ y").Expect(t, `"|`, `text:" nested:{"x":"\"","y":null} null`)
	bound(t, nil, "__raw__").Expect(t, "a||c\nd", `nested:["a",null,"c"]`, `nested:["d"]`)
	bound(t, nil, "").Expect(t, "a|b\nc", "", "")
}

const order = "1234567|2024-03-04T10:11:12.123456Z|48213|SKU-004821|3|1234.56|DE|true|" +
	"6f1d2c3a-4b5e-4f60-8a7b-9c0d1e2f3a4b|leave at the door"

func TestNoAllocation(t *testing.T) {
	bound(t, ps{"enclosed_by": `"`, "null": "n/a"}, formattest.OrderFields+" __raw__").
		ExpectNoAllocation(t, []byte(order), []byte(`"a\"b"|c\|d|N/A|||||||`+"\r\n"+order))
}

func BenchmarkOrders(b *testing.B) {
	for name, text := range map[string]string{"plain": order, "escaped": order + `\|`} {
		b.Run(name, func(b *testing.B) {
			decoder, message := bound(b, nil, formattest.OrderFields), []byte(text)
			for b.Loop() {
				decoder.Load(b, message)
			}
		})
	}
}

var dialects = []ps{
	nil,
	{"enclosed_by": `"`, "null": "n"},
	{"enclosed_by": `"`, "escape": `"`, "delimiter": ","},
	{"enclosed_by": `"`, "trim": " ", "trailing_nullcols": "true"},
	{"escape": "", "record_terminator": "\r\n"},
	{"record_terminator": "||"},
	{"delimiter": "\r"},
}

// splitBothWays checks that each record replays alone, that no data lies outside
// the records, and that the fast split agrees with the general one.
func splitBothWays(t *testing.T, params ps, message []byte) {
	fast, general := bound(t, params, "x y __raw__"), bound(t, params, "x y __raw__")
	delimited.DisableFastSplit(general.Decoder)
	got := fast.Decode(t, message)
	if want := general.Decode(t, message); !reflect.DeepEqual(got, want) {
		t.Fatalf("the fast split gave %+v, the general one %+v", got, want)
	}
	kept := 0
	for _, o := range got {
		kept += strings.Count(o.Raw, "a")
	}
	if sent := strings.Count(string(message), "a"); kept != sent {
		t.Fatalf("the records hold %d of %d letters", kept, sent)
	}
}

func TestTheFastSplitAgreesWithTheGeneralOne(t *testing.T) {
	const alphabet = "aaaaaaaaaaaaaaaaaa||,n }\xfc\x00\n"
	random := rand.New(rand.NewPCG(1, 2))
	for n := range 3000 {
		message := make([]byte, random.IntN(30))
		for i := range message {
			message[i] = alphabet[random.IntN(len(alphabet))]
		}
		splitBothWays(t, dialects[n%len(dialects)], message)
	}
}

func FuzzRecords(f *testing.F) {
	for i := range dialects {
		f.Add(uint8(i), []byte("\ufeffa|b\r\n\"c\\\"\" | n\n\n\"e\"\"\",f\\\ng||h|\\"))
	}
	f.Fuzz(func(t *testing.T, dialect uint8, message []byte) {
		splitBothWays(t, dialects[int(dialect)%len(dialects)], message)
	})
}

// FuzzValues writes any two values with escapes, and must read them back.
func FuzzValues(f *testing.F) {
	f.Add("a|\\\"\r", "\n b\r\n")
	escape := strings.NewReplacer(`\`, `\\`, "|", `\|`, `"`, `\"`, "\r", "\\\r", "\n", "\\\n")
	f.Fuzz(func(t *testing.T, x, y string) {
		message := `"` + escape.Replace(x) + `"|y` + escape.Replace(y)
		want := "text:" + x + " text:y" + y
		bound(t, ps{"enclosed_by": `"`, "escape": `\`}, "x y").Expect(t, message+"\n"+message, want, want)
	})
}
