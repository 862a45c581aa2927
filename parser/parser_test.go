package parser_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/vkconf/vkconf/internal/registry"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/internal/formattest"
	"github.com/vkconf/vkconf/parser/record"
)

type ps = formattest.Params

func mustNew(t *testing.T, name string, params ps) *parser.Parser {
	t.Helper()
	required := map[string]ps{
		"FIXEDWIDTH": {"colsizes": "1"}, "FREGEXPARSER": {"pattern": "(?<a>.)"}, "KAFKAPROTOBUFPARSER": {"external_schema": "message A {}"},
	}
	call := params.Call(name)
	call.Params = append(call.Params, required[strings.ToUpper(name)].Call(name).Params...)
	p, err := parser.New(call, nil)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestEveryParserTakesTheRules(t *testing.T) {
	var names []string
	for _, f := range parser.Formats {
		names = append(names, f.Names()...)
	}
	for _, name := range names {
		isProtobuf := name == "KafkaProtobufParser"
		if got := mustNew(t, strings.ToLower(name), nil).Rules(); got != (record.Rules{Zone: time.UTC, LastKeyWins: isProtobuf}) {
			t.Errorf("%s: the default rules are %+v", name, got)
		}
		got := mustNew(t, name, ps{
			"epoch_unit": "MS", "timezone": "Asia/Tokyo", "date_order": "dmy", "decimal_separator": ",",
			"on_nul": "strip", "enforce_length": "False", "reject_on_materialized_type_error": "false",
		}).Rules()
		want := record.Rules{
			EpochUnit: record.Millis, Zone: got.Zone, ZoneGiven: true, LastKeyWins: isProtobuf, DateOrder: record.DayFirst,
			DecimalComma: true, StripNUL: true, CutLong: true, NullOnTypeError: true,
		}
		if got != want || got.Zone.String() != "Asia/Tokyo" {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestTraits(t *testing.T) {
	type traits struct {
		positional bool
		terminator string
	}
	want := map[string]traits{
		"DELIMITED": {true, "\n"}, "KafkaParser": {true, ""},
		"FIXEDWIDTH": {true, "\n"}, "FCSVPARSER": {true, "\n"}, "FDELIMITEDPARSER": {true, "\n"}, "FREGEXPARSER": {false, "\n"},
		"KafkaJSONParser": {}, "FJSONPARSER": {}, "KafkaAvroParser": {}, "FAVROPARSER": {},
	}
	got := map[string]traits{}
	for name := range want {
		p := mustNew(t, name, nil)
		got[name] = traits{p.Positional(), p.Terminator()}
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if mustNew(t, "FCSVPARSER", ps{"header": "true"}).Positional() || mustNew(t, "FCSVPARSER", ps{"header_names": "a"}).Positional() {
		t.Error("fields with names are taken by position")
	}
	if mustNew(t, "KafkaJSONParser", nil).Changes() || !mustNew(t, "KafkaAvroParser", ps{"envelope": "debezium"}).Changes() {
		t.Error("Changes does not follow the envelope")
	}
}

func TestRefusedCalls(t *testing.T) {
	tests := []struct {
		parser string
		params ps
		want   string
	}{
		{"delimted", nil, "did you mean DELIMITED?"},
		{"delimited", ps{"delimeter": ","}, `DELIMITED: unknown parameter "delimeter"; did you mean delimiter?`},
		{"DELIMITED", ps{"timezone": "Mars/Olympus"}, "IANA name"},
		{"DELIMITED", ps{"timezone": "Local"}, "IANA name"},
		{"DELIMITED", ps{"epoch_unit": "days"}, "'s', 'ms', 'us', 'ns'"},
		{"DELIMITED", ps{"delimiter": `\t`}, `write E'\t'`},
		{"DELIMITED", ps{"delimiter": "§"}, "one ASCII character"},
		{"DELIMITED", ps{"delimiter": ""}, "delimiter must not be empty"},
		{"DELIMITED", ps{"delimiter": `\`}, "NO ESCAPE"},
		{"DELIMITED", ps{"delimiter": "\n"}, "record_terminator must differ"},
		{"DELIMITED", ps{"record_terminator": ""}, "record_terminator must not be empty"},
		{"DELIMITED", ps{"null": "|"}, "null must not hold the delimiter"},
		{"KafkaJsonParsr", nil, "did you mean KafkaJSONParser?"},
		{"KafkaJSONParser", ps{"flatten_map": "true"}, "did you mean flatten_maps?"},
		{"KafkaJSONParser", ps{"start_point_occurrence": "1"}, "needs start_point"},
		{"KafkaJSONParser", ps{"start_point": "a", "envelope": "connect"}, "cannot be used with envelope"},
		{"KafkaJSONParser", ps{"key_separator": ""}, "key_separator must not be empty"},
		{"KafkaAvroParser", ps{"external_schema": `{"type":"table"}`}, "external_schema is not an Avro schema"},
		{"KafkaAvroParser", ps{"external_schema": "/tmp/a.avsc"}, "it is not JSON"},
		{"KafkaAvroParser", ps{"external_schema": `"int"`, "schema_registry_url": "127.0.0.1:1"}, "give one of the two"},
		{"KafkaAvroParser", ps{"schema_registry_subject": "s"}, "need schema_registry_url"},
		{"KafkaAvroParser", ps{"schema_registry_url": "127.0.0.1:1", "schema_registry_subject": "s"}, "go together"},
		{"KafkaAvroParser", ps{"schema-registry-url": "127.0.0.1:1"}, "did you mean schema_registry_url?"},
		{"KafkaJSONParser", ps{"key_format": "avro"}, "needs schema_registry_url"},
		{"KafkaJSONParser", ps{"key_format": "long"}, "'java_long'"},
		{"KafkaJSONParser", ps{"decimal_handling_mode": "string"}, "needs envelope='debezium'"},
		{"FIXEDWIDTH", nil, "COLSIZES (4, 10)"},
		{"FIXEDWIDTH", ps{"colsizes": "1", "delimiter": ","}, `unknown parameter "delimiter"`},
		{"FIXEDWIDTH", ps{"colsizes": "2", "null": "NA"}, "null must be one ASCII character"},
		{"FREGEXPARSER", ps{"pattern": "(a)"}, "must have a named group"},
		{"FREGEXPARSER", ps{"pattern": "(?<a>.)(?=b)"}, "no look-around"},
		{"FCSVPARSER", ps{"delimiter": `"`}, "delimiter must differ"},
		{"KafkaParser", ps{"delimiter": ","}, `unknown parameter "delimiter"`},
	}
	for _, tt := range tests {
		if _, err := parser.New(tt.params.Call(tt.parser), registry.Open); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s %v: got %v, want %q", tt.parser, tt.params, err, tt.want)
		}
	}
}

func TestRefusedFields(t *testing.T) {
	options := []record.Field{{Name: "a", Options: map[string]string{"delimiter": "ab"}}}
	tests := []struct {
		parser string
		fields []record.Field
		want   string
	}{
		{"DELIMITED", options, `column "a": delimiter must be one ASCII character`},
		{"KafkaParser", options, `column "a" has a DELIMITER`},
		{"KafkaParser", formattest.Fields("a b"), "but the load has 2"},
		{"FIXEDWIDTH", formattest.Fields("a b"), "COLSIZES gives 1 widths, and the load takes 2"},
		{"FIXEDWIDTH", options, `column "a" takes only a NULL`},
		{"FREGEXPARSER", formattest.Fields("b"), `its keys are "a", and the columns are "b"`},
	}
	for _, tt := range tests {
		if _, err := mustNew(t, tt.parser, nil).Bind(tt.fields); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s: got %v, want %q", tt.parser, err, tt.want)
		}
	}
}

func TestKafkaParserKeepsEveryByte(t *testing.T) {
	decoder, err := mustNew(t, "KafkaParser", nil).Bind(formattest.Fields("message"))
	if err != nil {
		t.Fatal(err)
	}
	b := formattest.Bound{Decoder: decoder, Row: record.Row{Values: make([]record.Value, 1)}}
	b.Expect(t, "\ufeffa|\\\x00\r\nb\n", "bytes:\ufeffa|\\\x00\r\nb\n")
	b.Expect(t, "")
	b.ExpectNoAllocation(t, []byte("a"))
}
