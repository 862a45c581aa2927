package parser_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/internal/formattest"
	"github.com/vkconf/vkconf/parser/record"
)

func bound(t *testing.T, name string, params ps, names string) *formattest.Bound {
	t.Helper()
	p, err := parser.New(params.Call(name), nil)
	if err != nil {
		t.Fatal(err)
	}
	fields := formattest.Fields(names)
	decoder, err := p.Bind(fields)
	if err != nil {
		t.Fatal(err)
	}
	return &formattest.Bound{Decoder: decoder, Row: record.Row{Values: make([]record.Value, len(fields))}}
}

const (
	jsonParser, avroParser, protobufParser = "KafkaJSONParser", "KafkaAvroParser", "KafkaProtobufParser"

	avroPerson     = `{"type":"record","name":"r","fields":[{"name":"id","type":"int"},{"name":"home","type":{"type":"map","values":"int"}}]}`
	protobufPerson = `syntax = "proto3"; message M { int32 id = 1; map<string, int32> home = 2; }`
)

// avroHome and protobufHome are a person of id 1 whose home has two entries, of the values 1 and 2.
func avroHome(first, second string) string {
	return "\x02\x04\x02" + first + "\x02\x02" + second + "\x04\x00"
}

func protobufHome(first, second string) string {
	return "\x08\x01\x12\x05\x0a\x01" + first + "\x10\x01\x12\x05\x0a\x01" + second + "\x10\x02"
}

func TestAColumnsKeyWithTwoValues(t *testing.T) {
	const twice = "reject: reject_on_duplicate=false takes the last"
	for _, tt := range []struct {
		parser                           string
		params                           ps
		fields, message, byDefault, last string
	}{
		{jsonParser, ps{}, "a", `{"a":1,"a":2}`, twice, "number:2"},
		{jsonParser, ps{}, "a", `{"a":1,"a":2,"a":1}`, twice, "number:1"},
		{jsonParser, ps{}, "a", `{"A":1,"A":null}`, twice, "null"},
		{jsonParser, ps{}, "a", `{"a":1,"a":1,"b":2,"b":3}`, "number:1", "number:1"},
		{jsonParser, ps{"omit_empty_keys": "true"}, "a", `{"a":1,"a":null}`, twice, "-"},
		{jsonParser, ps{}, "a.b", `{"a":{"b":1,"b":2}}`, twice, "number:2"},
		{jsonParser, ps{}, "a.b", `{"a.b":1,"a":{"b":2}}`, twice, "number:2"},
		{jsonParser, ps{}, "a.b a.c", `{"a":{"b":1},"a":{"c":2}}`, twice, "- number:2"},
		{jsonParser, ps{}, "a.b", `{"a":{"b":1},"a":null}`, twice, "null"},
		{jsonParser, ps{}, "a.b.c", `{"a":{"b":{"c":1}},"a":{"b":{"c":1}}}`, "number:1", "number:1"},
		{jsonParser, ps{"suppress_nonalphanumeric_key_chars": "true"}, "a_b", `{"a-b":1,"a b":2}`, twice, "number:2"},
		{jsonParser, ps{"envelope": "debezium"}, "a", `{"op":"c","after":{"a":1},"after":{"a":2}}`, twice, "number:2"},
		{avroParser, ps{"external_schema": avroPerson}, "home.a", avroHome("a", "a"), twice, "int:2"},
	} {
		bound(t, tt.parser, tt.params, tt.fields).Expect(t, tt.message, tt.byDefault)
		tt.params["reject_on_duplicate"] = "false"
		bound(t, tt.parser, tt.params, tt.fields).Expect(t, tt.message, tt.last)
	}
	bound(t, protobufParser, ps{"external_schema": protobufPerson}, "home.a").Expect(t, protobufHome("a", "a"), "int:2")
}

func TestEveryFieldLeftOutIsReportedOrRejects(t *testing.T) {
	avro, protobuf := ps{"external_schema": avroPerson}, ps{"external_schema": protobufPerson}
	for _, tt := range []struct {
		parser                              string
		params                              ps
		fields, message, unmatched, leftOut string
	}{
		{jsonParser, nil, "id", `{"id":1,"x":2,"y":null}`, "x number:2", ""},
		{jsonParser, nil, "a.b.c", `{"a":{"b":{"c":1,"d":2},"e":{"f":3},"g":null}}`, "", "a.b.d a.e"},
		{jsonParser, nil, "id a.b c.d", `{"id":1,"a":"x","c":[1]}`, "", "a c"},
		{jsonParser, ps{"flatten_arrays": "true"}, "a.0", `{"a":[1,2]}`, "", "a.1"},
		{jsonParser, nil, "id", `{"ID":2,"id":1,"Id":3,"iD":null}`, "", "ID Id"},
		{jsonParser, nil, "a a.b", `{"a":{"b":1,"c":{"d":2}}}`, "", ""},
		{jsonParser, nil, "a.b __raw__", `{"a":{"b":1,"c":2}}`, "", ""},
		{jsonParser, ps{"envelope": "debezium"}, "id", `{"id":1,"__deleted":"false"}`, "", ""},
		{avroParser, avro, "id home.a", avroHome("a", "b"), "", "home.b"},
		{avroParser, avro, "id.x home", avroHome("a", "b"), "", "id"},
		{protobufParser, protobuf, "id home.a", protobufHome("a", "b"), "", "home.b"},
		{protobufParser, protobuf, "id home", "\x08\x01\x18\x07", "", "M.3"},
		{protobufParser, protobuf, "__raw__", "\x08\x01\x18\x07", "id int:1", "M.3"},
	} {
		for _, strict := range []bool{false, true} {
			b := bound(t, tt.parser, tt.params, tt.fields)
			unmatched, leftOut := b.Unmatched(), b.LeftOut()
			if strict {
				b.Decoder.(record.Noticer).RejectLeftOut()
			}
			for range 3 {
				got := b.Decode(t, []byte(tt.message))[0]
				if got.Rejected != (strict && tt.unmatched+tt.leftOut != "") {
					t.Errorf("%q into %s, strict %v: %s", tt.message, tt.fields, strict, got.Shown)
				}
			}
			if first := strings.Join((*unmatched)[:min(len(*unmatched), 1)], ""); first != tt.unmatched || !slices.Equal(*leftOut, strings.Fields(tt.leftOut)) {
				t.Errorf("%q into %s: told of %q and %q, want %q and %q", tt.message, tt.fields, *unmatched, *leftOut, tt.unmatched, tt.leftOut)
			}
		}
	}
}

func TestNoLimitLetsALeftOutFieldPass(t *testing.T) {
	b := bound(t, jsonParser, nil, "id")
	b.Unmatched()
	b.Decoder.(record.Noticer).RejectLeftOut()
	for n := range 10_000 {
		b.Expect(t, fmt.Sprintf(`{"id":1,"k%d":1}`, n), "reject: no column for the field")
	}
	b.Expect(t, `{"id":1,"`+strings.Repeat("k", 300)+`":1}`, "reject: no column for the field")
	b.Expect(t, `{"id":1,"":1}`, "reject: no column for the field")
	b.Expect(t, `{"id":1,"bad":"\ud83d"}`, "reject: no column for the field")
	b.Expect(t, `{"id":1,"new":null}`, "number:1")
}

func TestAnEmptyProtobufMessageIsARecordOfZeroValues(t *testing.T) {
	params := ps{"external_schema": protobufPerson}
	if p, err := parser.New(params.Call(protobufParser), nil); err != nil || !p.EmptyIsRecord() || mustNew(t, jsonParser, nil).EmptyIsRecord() {
		t.Fatal("only Protobuf has empty records", err)
	}
	b := bound(t, protobufParser, params, "id home")
	b.Expect(t, "", "int:0 nested:{}")
	if got := b.Decode(t, nil); len(got) > 0 {
		t.Errorf("a null message gave %+v", got)
	}
}

func TestARedactedReasonHasTheCauseAndNoData(t *testing.T) {
	for _, tt := range []struct {
		parser         string
		params         ps
		message, cause string
	}{
		{jsonParser, nil, `{"id":secret}`, "invalid JSON"},
		{jsonParser, nil, `{"id":"secret`, "it is cut off"},
		{jsonParser, nil, `{"id":"secret\ud83d"}`, `key "id" is not Unicode`},
		{jsonParser, nil, `["secret"]`, "not a JSON object"},
		{jsonParser, nil, `{"secret":1}`, `the columns are "id"`},
		{jsonParser, ps{"envelope": "debezium"}, `{"op":"secret","after":{}}`, "Debezium's are"},
		{jsonParser, ps{"envelope": "connect"}, `{"schema":"secret","payload":{}}`, "not one of Kafka Connect's"},
		{avroParser, ps{"external_schema": avroPerson}, "secret", "does not fit external_schema"},
		{protobufParser, ps{"external_schema": protobufPerson}, "secret", "does not fit the type M"},
		{"FREGEXPARSER", ps{"pattern": `(?<id>\d+)`}, "secret", "does not match the pattern"},
		{"FIXEDWIDTH", ps{"colsizes": "2"}, "secret", "has 6 bytes"},
	} {
		b := bound(t, tt.parser, tt.params, "id")
		if err := b.Begin(t.Context(), []byte(tt.message)); err != nil || !b.Next(&b.Row) {
			t.Fatal(tt.message, err)
		}
		if got := fault.Redacted(b.Row.Err); !strings.Contains(got, tt.cause) || strings.Contains(got, "secret") {
			t.Errorf("%v is redacted as %q, want %q in it", b.Row.Err, got, tt.cause)
		}
	}
}
