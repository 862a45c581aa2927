package json_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/parser/internal/formattest"
)

type ps = formattest.Params

func bound(t testing.TB, params ps, names string) *formattest.Bound {
	return formattest.Bind(t, "KafkaJSONParser", nil, params, formattest.Fields(names))
}

type example struct {
	name            string
	params          ps
	fields, message string
	want            []string
}

func run(t *testing.T, examples []example) {
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) {
			bound(t, e.params, e.fields).Expect(t, e.message, e.want...)
		})
	}
}

func rows(want ...string) []string { return want }

func TestValues(t *testing.T) {
	run(t, []example{
		{"each kind", nil, "a b c d e f g", `{"a":"x","b":-1.50e+3,"c":true,"d":false,"e":null,"f":[1, {}]}`,
			rows("string:x number:-1.50e+3 bool:true bool:false null nested:[1, {}] -")},
		{"escapes", nil, "a é", `{"a":"\"\u0000\ud83d\ude00","\u00e9":"\n"}`, rows("string:\"\x00😀 string:\n")},
		{"invalid UTF-8 is the encoder's to refuse", nil, "a", "{\"a\":\"caf\xe9\"}", rows("string:caf\xe9")},
		{"invalid UTF-8 beside an escape", nil, "a", "{\"a\":\"\\n\xe9\"}", rows(`reject: key "a" is not Unicode`)},
		{"a lone surrogate", nil, "a", `{"a":"\ud83d"}{"a":"\ude00x"}{"a":1,"b":"\ud83d"}`,
			rows("reject: surrogate", "reject: surrogate", "number:1")},
		{"a lone surrogate as a key", nil, "\ufffd", `{"\ud83d":1}`, rows("reject: matches no column")},
		{"the whole record", nil, "__raw__ a", ` {"a": 1} {"b":2}`, rows(`nested:{"a": 1} number:1`, `nested:{"b":2} -`)},
		{"no fields", nil, "", `{"a":1}`, rows("")},
	})
}

func TestNames(t *testing.T) {
	const nested = `{"a":{"B":{"c":1}},"l":[7,{"x":8}]}`
	run(t, []example{
		{"letter case", nil, "itemId qty größe", `{"itemId":1,"QTY":2,"GRÖßE":3}`, rows("number:1 number:2 number:3")},
		{"exact wins wherever it stands", nil, "id", `{"ID":1,"Id":2,"id":3}{"id":3,"ID":1}`, rows("number:3", "number:3")},
		{"two keys in doubt", nil, "id", `{"ID":1,"Id":2}{"Id":2}`, rows(`reject: keys "ID" and "Id" both match column "id"`, "number:2")},
		{"two columns in doubt", nil, "Id ID", `{"id":1}{"ID":1}{"id":0,"ID":1,"Id":2}`,
			rows(`reject: key "id" matches both`, "- number:1", "number:2 number:1")},
		{"whole and flattened", nil, "a a.b.c l.0", nested, rows(`nested:{"B":{"c":1}} number:1 -`)},
		{"a key with a dot", nil, "a.b", `{"a.b":1}`, rows("number:1")},
		{"arrays", ps{"flatten_arrays": "true", "key_separator": "_"}, "l_0 l_1_x l_2", nested, rows("number:7 number:8 -")},
		{"no flattening", ps{"flatten_maps": "false"}, "l a.b.c", nested, rows(`nested:[7,{"x":8}] -`)},
		{"within null is null", nil, "a.b a.c", `{"a":null,"a.c":1}{"a.c":1,"a":null}`, rows("null number:1", "null number:1")},
		{"other characters", ps{"suppress_nonalphanumeric_key_chars": "true"}, "a_b.é_", `{"a-b":{"é€":1}}`, rows("number:1")},
		{"omitted nulls", ps{"omit_empty_keys": "true"}, "a b", `{"a":null,"b":""}{"a":null}`, rows("- string:", "- -")},
		{"rejected nulls", ps{"reject_on_empty_key": "true"}, "a", `{"a":1,"x":[{"y":null}]}{"a":[null]}`,
			rows(`reject: key "y" is null`, "nested:[null]")},
		{"rejected repeats", ps{"reject_on_duplicate": "true"}, "a", `{"a":1,"x":{"k":1,"j":{},"\u004b":2}}{"a":1,"x":[{"a":1},{"a":2}]}`,
			rows(`reject: key "k" is repeated`, "number:1")},
		{"no match", nil, "a b", `{"x":1,"y":2}{}`, rows(`reject: its keys are "x", "y", and the columns are "a", "b"`, "reject: no keys")},
		{"an envelope", nil, "a", `{"schema":{},"payload":{"a":1}}`, rows("reject: envelope='connect'")},
		{"a wrapper", nil, "a", `{"n":1,"items":[{"a":1}]}`, rows(`reject: under "items", give that as start_point`)},
		{"a guess that is only a beginning", nil, "a ab", `{"a":1}{"ab":2}{"a\"":3,"a":4}{"a"":5}`,
			rows("number:1 -", "- number:2", "number:4 -", "reject: invalid JSON")},
	})
}

func TestMessages(t *testing.T) {
	one, two, lines := "number:1", "number:2", ps{"record_terminator": "\n"}
	run(t, []example{
		{"several", nil, "a", "\ufeff{\"a\":1}\r\n\r\n{ \"a\" :\n2 }\r\n", rows(one, two)},
		{"arrays", nil, "a", `[] [{"a":1} , [{"a":3}], 4, {"a":2}]`, rows(one, "reject: not a JSON object", "reject: not a JSON object", two)},
		{"no records", nil, "a", " [ ]\n", nil},
		{"a schema id", nil, "a", "\x00\x00\x00\x00\x01{\"a\":1}", rows(one)},
		{"a stub of one", nil, "a", "\x00\x00", rows("reject: invalid JSON")},
		{"only a schema id", nil, "a", "\x00\x00\x00\x00\x01", rows("reject: invalid JSON")},
		{"Avro", nil, "a", "\x00\x00\x00\x00\x01\x02\x04", rows("reject: KafkaAvroParser")},
		{"gzip", nil, "a", "\x1f\x8b\x08", rows("reject: GZip()")},
		{"UTF-16", nil, "a", "\xff\xfe{\x00", rows("reject: Iconverter")},
		{"CSV", nil, "a", "1,2,3", rows("reject: must begin with {")},
		{"encoded twice", nil, "a", `"{\"a\":1}"`, rows("reject: twice")},
		{"cut off", nil, "a", `{"a":1,"b":"x`, rows("reject: cut off")},
		{"a brace too many", nil, "a", `{"a":1},"b":2}`, rows("reject: stray text")},
		{"a broken line", lines, "a", "{\"a\":\n{\"a\":1}\nnonsense\n{\"a\":2}", rows("reject: cut off", one, "reject: invalid JSON", two)},
		{"another terminator", ps{"record_terminator": "$"}, "a", `{"a":1,"b":"$"}${a}${"a":2}$`, rows(one, "reject: invalid JSON", two)},
	})
}

func TestReasonsNameHabitsThatAreNotJSON(t *testing.T) {
	b := bound(t, nil, "a")
	b.Expect(t, "{\"a\":1,\n}", "reject: no comma before")
	b.Expect(t, `{"a":NaN}`, "reject: must be in quotes")
	b.Expect(t, `{"a":-Infinity}`, "reject: must be in quotes")
	b.Expect(t, "// note", "reject: no comments")
	b.Expect(t, `{'a':1}`, "reject: double quotes")
}

func TestWhatFollowsABrokenRecordIsKept(t *testing.T) {
	for message, want := range map[string][2]string{
		"{\"a\":1}\n{\"a\":NaN}\n{\"a\":3}": {"{\"a\":NaN}\n{\"a\":3}", "record_terminator"},
		`[{"a":1},{"a":02},{"a":3}]`:        {`{"a":02},{"a":3}]`, "from this element on"},
		`[{"a":1},{"a":2} {"a":3}]`:         {`{"a":2} {"a":3}]`, "invalid JSON"},
		`[{"a":1},{"a":2},]`:                {`{"a":2},]`, "invalid JSON"},
		`[{"a":1},{"a":2},`:                 {`{"a":2},`, "cut off"},
	} {
		if got := bound(t, nil, "a").Expect(t, message, "number:1", "reject: "+want[1]); got[1].Raw != want[0] {
			t.Errorf("the reject of %q keeps %q, want %q", message, got[1].Raw, want[0])
		}
	}
}

func TestStartPoint(t *testing.T) {
	const message = `{"n":0,"x":[{"d":{"a":1,"d":{"a":9}}},{"d":[{"a":2},{"a":3}]}],"d":null}`
	start := func(occurrence string) ps { return ps{"start_point": "d", "start_point_occurrence": occurrence} }
	run(t, []example{
		{"every occurrence", start("0"), "a", message, rows("number:1", "number:2", "number:3", "reject: not a JSON object")},
		{"from the second", start("1"), "a", message, rows("number:2", "number:3", "reject: not a JSON object")},
		{"too few", start("3"), "a", message, rows("reject: has only 3")},
		{"none", start("0"), "a", `{"a":1}`, rows(`reject: no key "d"`)},
		{"nothing under it", start("0"), "a", `{"d":[]}`, nil},
		{"broken later", start("0"), "a", `{"d":{"a":1},`, rows("reject: cut off")},
	})
}

func TestNestingLimit(t *testing.T) {
	nest := func(depth int) string {
		return `{"a":1,"b":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
	}
	b := bound(t, nil, "a")
	b.Expect(t, nest(200), "number:1")
	b.Expect(t, nest(201), "reject: limit of 200")
	b.Expect(t, nest(1_000_000), "reject: limit of 200")
}

const order = `{"id":1234567,"ts":"2024-03-04T10:11:12.123456Z","customer_id":48213,"sku":"SKU-004821","qty":3,` +
	`"price":1234.56,"country":"DE","paid":true,"session":"6f1d2c3a-4b5e-4f60-8a7b-9c0d1e2f3a4b","note":"leave at the door"}`

func TestNoAllocation(t *testing.T) {
	all := ps{"flatten_arrays": "true", "reject_on_duplicate": "true", "reject_on_empty_key": "true"}
	bound(t, all, formattest.OrderFields+" a.0.b __raw__").
		ExpectNoAllocation(t, []byte(order), []byte(`[{"NOTE":"\"\u00e9","\u0069d":1,"a":[{"b":{}}],"x":[]},`+order+"]"))
	bound(t, ps{"start_point": "d"}, "id").ExpectNoAllocation(t, []byte(`{"d":[`+order+"]}"))
}

func TestKeysThatAreDataCostNoMemory(t *testing.T) {
	b, next := bound(t, nil, "m.a m.z"), 0
	var message []byte
	load := func() {
		message = append(message[:0], `{"m":{"a":1`...)
		for range 1000 {
			next++
			message = append(strconv.AppendInt(append(message, `,"`...), int64(next), 10), `":0`...)
		}
		message = append(message, "}}"...)
		b.Load(t, message)
	}
	for range 20 {
		load()
	}
	if n := testing.AllocsPerRun(10, load); n != 0 {
		t.Errorf("%v allocations for 1000 new keys", n)
	}
	b.Expect(t, `{"m":{"new":0,"z":2,"":0,"A":1}}`, "number:1 number:2")
}

func TestReasonsStayShort(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	for _, message := range []string{fmt.Sprintf(`{%q:{}}`, long), fmt.Sprintf(`{%q:?}`, long), fmt.Sprintf(`%q`, long), long} {
		if got := bound(t, nil, "a").Expect(t, message, "reject: "); len(got[0].Shown) > 400 {
			t.Errorf("a reason of %d bytes", len(got[0].Shown))
		}
	}
}
