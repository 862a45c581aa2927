package envelope_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/internal/formattest"
	"github.com/vkconf/vkconf/parser/record"
)

type (
	ps       = formattest.Params
	outcomes = map[string][]string
)

// bound takes every table's events, unless the parameters name one.
func bound(t testing.TB, params ps, fields string) *formattest.Bound {
	t.Helper()
	if slices.Contains([]string{"canal", "maxwell", "goldengate", "dms"}, params["envelope"]) && params["source_table"] == "" {
		params["source_table"] = "*"
	}
	return formattest.Bind(t, "KafkaJSONParser", nil, params, formattest.Fields(fields))
}

func expect(t *testing.T, b *formattest.Bound, cases outcomes) {
	t.Helper()
	for message, want := range cases {
		b.Expect(t, message, want...)
	}
}

func canal(op, data, old string) string {
	return fmt.Sprintf(`{"data":%s,"database":"shop","es":1700000000001,"id":9,"isDdl":%t,"mysqlType":{"id":"int(11)","v":"varchar(9)"},`+
		`"old":%s,"pkNames":["id"],"sql":"","table":"t","ts":1,"type":%q}`, data, data == "null" && op != "INSERT" && op != "QUERY", old, op)
}

func maxwell(op, rest string) string {
	return fmt.Sprintf(`{"database":"shop","table":"t","type":%q,"ts":1700000000,%s}`, op, rest)
}

func goldenGate(op, rest string) string {
	return fmt.Sprintf(`{"table":"SHOP.T","op_type":%q,"op_ts":"2023-11-14 22:13:20.000002","current_ts":"2024-01-01T00:00:00.000000","pos":"0001"%s}`, op, rest)
}

func dms(kind, op, rest string) string {
	return fmt.Sprintf(`{%s,"metadata":{"timestamp":"2023-11-14T22:13:20.000003Z","record-type":%q,"operation":%q,"schema-name":"shop","table-name":"t"}}`, rest, kind, op)
}

func mongo(op, after, update string) string {
	if after != "null" {
		after = strconv.Quote(after)
	}
	return fmt.Sprintf(`{"before":null,"after":%s,"updateDescription":%s,"source":{"connector":"mongodb","ts_ms":1700000000004},"op":%q}`, after, update, op)
}

func cloudEvent(rest string) string {
	return `{"specversion":"1.0","id":"e1","source":"/shop","type":"sold","time":"2023-11-14T22:13:20.005Z",` + rest + `}`
}

func debeziumCloudEvent(op, data string) string {
	event := strings.Replace(cloudEvent(`"data":`+data), "sold", "io.debezium.connector.postgresql.DataChangeEvent", 1)
	if op == "" {
		return event
	}
	return `{"iodebeziumop":"` + op + `",` + event[1:]
}

func TestCanal(t *testing.T) {
	b := bound(t, ps{"envelope": "canal"}, "id v")
	two := `[{"id":"1","v":"007"},{"id":"2","v":null}]`
	expect(t, b, outcomes{
		canal("INSERT", two, "null"):                        {"number:1 string:007", "number:2 null"},
		canal("UPDATE", two, `[{"v":"a"},{"id":"3"}]`):      {"supersede number:1 string:a", "number:1 string:007", "supersede number:3 null", "number:2 null"},
		canal("UPDATE", two, `[{"other":"a"},{}]`):          {"number:1 string:007", "number:2 null"},
		canal("DELETE", two, "null"):                        {"delete number:1 string:007", "delete number:2 null"},
		canal("INSERT", `[{"x":"1"},7,{"id":"1"}]`, "null"): {"reject: matches no column", "reject: not a JSON object", "number:1 -"},
		canal("TRUNCATE", "null", "null"):                   {"truncate - -"},
		canal("ALTER", "null", "null"):                      nil,
		canal("QUERY", "null", "null"):                      nil,
		canal("INSERT", "null", "null"):                     {"reject: binlog_format=ROW"},
		canal("UPDATE", two, `[{}]`):                        {`reject: 2 rows under "data", and 1 under "old"`},
		canal("MERGE", two, "null"):                         {`reject: has type "MERGE"`},
		maxwell("insert", `"data":{"id":1}`):                {"reject: give envelope='maxwell'"},
		`{"id":1}`:                                          {"reject: not in Canal's envelope"},
	})
	b.ExpectNoAllocation(t, []byte(canal("UPDATE", `[{"id":"1","v":"a"}]`, `[{"id":"2"}]`)))
}

func TestCanalsTypes(t *testing.T) {
	b := bound(t, ps{"envelope": "canal"}, "v")
	for _, c := range [][3]string{
		{"bigint(20) unsigned", "18446744073709551615", "number:18446744073709551615"},
		{"DOUBLE", "1.0E-5", "number:1.0E-5"},
		{"bit(8)", "10", "number:10"},
		{"json", `{\"a\":1}`, `text:{"a":1}`},
		{"varbinary(4)", `\u0000ÿ\\`, "bytes:\x00\xff\\"},
		{"blob", "€", "reject: stands for no byte"},
		{"enum('2','it''s','a,b')", "2", "string:it's"},
		{"enum('a')", "0", "string:"},
		{"enum('a')", "2", "reject: no label"},
		{"enum('a')", "a", "string:a"},
		{"set('a','b','c')", "5", "string:a,c"},
		{"set('a','b')", "4", "reject: no label"},
		{"datetime(3)", "2024-01-02 03:04:05.600", "string:2024-01-02 03:04:05.600"},
	} {
		b.Expect(t, strings.Replace(canal("INSERT", `[{"v":"`+c[1]+`"}]`, "null"), "varchar(9)", c[0], 1), c[2])
	}
}

func TestMaxwell(t *testing.T) {
	b := bound(t, ps{"envelope": "maxwell"}, "a b v")
	row := `"data":{"a":1,"b":2,"v":"x"}`
	const loaded = "number:1 number:2 string:x"
	expect(t, b, outcomes{
		maxwell("insert", row):                                    {loaded},
		maxwell("bootstrap-insert", row):                          {loaded},
		maxwell("update", row+`,"old":{"b":3}`):                   {"supersede number:1 number:3 string:x", loaded},
		maxwell("update", `"data":{"a":1,"b":2},"old":{"v":"x"}`): {"supersede " + loaded, "number:1 number:2 null"},
		maxwell("update", `"data":{"a":1,"b":2}`):                 {"number:1 number:2 -"},
		maxwell("delete", row):                                    {"delete " + loaded},
		maxwell("bootstrap-start", `"data":{}`):                   nil,
		maxwell("bootstrap-complete", `"data":{}`):                nil,
		maxwell("table-alter", `"old":{},"def":{},"sql":"alter"`): nil,
		maxwell("insert", `"reason":"too large","data":{"a":1}`):  {"reject: dead_letter_topic"},
		maxwell("insert", `"encrypted":{}`):                       {"reject: encrypt=none"},
	})
	b.ExpectNoAllocation(t, []byte(maxwell("update", row+`,"old":{"b":3}`)))
}

func TestSourceTable(t *testing.T) {
	for pattern, wanted := range map[string]bool{"shop.t": true, "t": true, "sh*.*": true, "*": true, "hop.t": false, "shop": false, "shop.t*x": false} {
		for name, event := range map[string]string{
			"canal": canal("TRUNCATE", "null", "null"), "maxwell": maxwell("insert", `"data":{"id":1}`),
			"goldengate": strings.Replace(goldenGate("T", ""), "SHOP.T", "pdb.shop.t", 1), "dms": dms("control", "truncate-table", `"control":{}`),
		} {
			if got := bound(t, ps{"envelope": name, "source_table": pattern}, "id").Decode(t, []byte(event)); (len(got) == 1) != wanted {
				t.Errorf("%s with source_table=%s gave %v", name, pattern, got)
			}
		}
	}
}

func TestGoldenGate(t *testing.T) {
	b := bound(t, ps{"envelope": "goldengate"}, "id v")
	expect(t, b, outcomes{
		goldenGate("I", `,"after":{"ID":1,"V":"a"}`):                   {"number:1 string:a"},
		goldenGate("U", `,"before":{},"after":{"ID":1,"V":null}`):      {"number:1 null"},
		goldenGate("U", `,"before":{"ID":1,"V":"a"},"after":{"ID":2}`): {"supersede number:1 string:a", "number:2 string:a"},
		goldenGate("U", `,"before":{"ID":1},"after":{"V":"b"}`):        {"supersede number:1 string:b", "number:1 string:b"},
		goldenGate("D", `,"before":{"ID":1},"after":null`):             {"delete number:1 -"},
		goldenGate("T", ""): {"truncate - -"},
		goldenGate("U", `,"ID":1,"V":"a"`) + goldenGate("D", `,"ID":1`): {"number:1 string:a", "delete number:1 -"},
		goldenGate("X", `,"after":{"ID":1}`):                            {`reject: has op_type "X"`},
		goldenGate("U", `,"before":{"ID":1}`):                           {`reject: no row under "after"`},
	})
	if b.Load(t, []byte(goldenGate("U", `,"after":{"ID":1}`))); !b.Row.Values[1].Unavailable {
		t.Error("a compressed update could be inserted without its other columns")
	}
}

func TestDMS(t *testing.T) {
	short, prefixed := dms("data", "update", `"data":{"id":1}`), dms("data", "update", `"data":{"id":2,"v":"a","BI_id":1}`)
	expect(t, bound(t, ps{"envelope": "dms"}, "id v"), outcomes{
		dms("data", "load", `"data":{"id":1}`):                                                         {"number:1 null"},
		dms("data", "insert", `"data":{"id":1,"v":"a"}`):                                               {"number:1 string:a"},
		dms("data", "update", `"was":{"id":1},"data":{"id":2,"v":"a"}`):                                {"supersede number:1 string:a", "number:2 string:a"},
		dms("data", "update", `"data":{"id":1,"other":null}`):                                          {"number:1 -"},
		dms("data", "delete", `"data":{"id":1,"v":null}`):                                              {"delete number:1 null"},
		dms("control", "truncate-table", `"control":{}`):                                               {"truncate - -"},
		dms("control", "create-table", `"control":{"table-def":{}}`):                                   nil,
		strings.Replace(dms("control", "truncate-table", `"control":{}`), `"t"`, `"awsdms_status"`, 1): nil,
		short:    {"reject: omitted_columns='null'"},
		prefixed: {"reject: before_image_prefix='BI_'"},
	})
	expect(t, bound(t, ps{"envelope": "dms", "omitted_columns": "null", "before_image_prefix": "BI_"}, "id v"), outcomes{
		short: {"number:1 null"}, prefixed: {"supersede number:1 string:a", "number:2 string:a"},
	})
	expect(t, bound(t, ps{"envelope": "dms", "omitted_columns": "unchanged", "before_image_prefix": ""}, "id v"), outcomes{
		short: {"number:1 -"}, prefixed: {"number:2 string:a"},
	})
}

func TestMongoDB(t *testing.T) {
	params := ps{"envelope": "debezium-mongodb"}
	fields := formattest.Fields("_id v a.b at")
	fields[3].HasDefault = true
	b := formattest.Bind(t, "KafkaJSONParser", nil, params, fields)
	update := func(updated, removed string) string {
		return fmt.Sprintf(`{"removedFields":%s,"updatedFields":%q,"truncatedArrays":null}`, removed, updated)
	}
	document := `{"_id": {"$oid": "ab"},"v": {"$numberLong": "5"}}`
	typed := `{"schema":{"type":"struct","fields":[{"field":"after","type":"string","name":"io.debezium.data.Json"}]},"payload":` + mongo("r", document, "null") + `}`
	expect(t, b, outcomes{
		mongo("c", document, "null"): {"string:ab number:5 null -"},
		typed:                        {"string:ab number:5 null -"},
		mongo("u", document, update(`{}`, `["at"]`)):      {"string:ab number:5 null null"},
		mongo("u", "null", update(`{"a":{}}`, `["at"]`)):  {"- - null null"},
		mongo("u", "null", update(`{"v":1}`, "null")):     {"- number:1 - -"},
		mongo("u", "null", update(`{"other":1}`, "null")): nil,
		mongo("u", "null", update(`{"a.b":1}`, "null")):   {"reject: capture.mode"},
		mongo("u", "null", "null"):                        {`reject: no row under "after"`},
		mongo("c", `{"v": NaN}`, "null"):                  {"reject: json.serialization.mode"},
		mongo("d", "null", "null"):                        {"delete - - - -"},
		`{"ts_ms":1}`:                                     nil,
		`{"op":"c","source":{},"after":{"_id":1}}`:        {"reject: give envelope='debezium'"},
	})
	b.ExpectNoAllocation(t, []byte(typed), []byte(mongo("c", document, "null")))
	bound(t, params, "__raw__").Expect(t, mongo("u", "null", update(`{"v":1}`, "null")), "reject: takes the whole document")
	bound(t, ps{"envelope": "debezium"}, "_id").Expect(t, mongo("d", "null", "null"), "reject: envelope='debezium-mongodb'")

	p, err := parser.New(params.Call("KafkaJSONParser"), nil)
	if err != nil {
		t.Fatal(err)
	}
	keys, _ := p.BindKey(formattest.Fields("_id"))
	expect(t, &formattest.Bound{Decoder: keys, Row: record.Row{Values: make([]record.Value, 1)}}, outcomes{
		`{"id":"{\"$oid\": \"ab\"}"}`:            {"string:ab"},
		`{"schema":{},"payload":{"id":"\"7\""}}`: {"string:7"},
		`{"id":"7"}`:                             {"number:7"},
		`{"id":"{\"a\": {\"$date\": \"1970-01-01T00:00:00.010Z\"}}"}`: {`nested:{"a":"1970-01-01T00:00:00.01Z"}`},
		`{"_id":7}`: {"reject: it has no _id"},
	})
}

func TestCloudEvents(t *testing.T) {
	b := bound(t, ps{"envelope": "cloudevents"}, "id ce_id ce_type")
	const one, two = "number:1 string:e1 string:sold", "number:2 string:e1 string:sold"
	coded := func(data string) string {
		return cloudEvent(`"data_base64":"` + base64.StdEncoding.EncodeToString([]byte(data)) + `"`)
	}
	expect(t, b, outcomes{
		cloudEvent(`"data":{"id":1}`):                                       {one},
		cloudEvent(`"data":"{\"id\":1}"`):                                   {one},
		cloudEvent(`"data":[{"id":1},{"id":2}]`):                            {one, two},
		"[" + coded(`{"id":1}`) + "," + coded(`[{"id":1}, {"id":2}]`) + "]": {one, one, two},
		cloudEvent(`"data":{ }`) + cloudEvent(`"subject":"s"`):              {"- string:e1 string:sold", "- string:e1 string:sold"},
		cloudEvent(`"datacontenttype":"text/xml","data":"<a/>"`):            {`reject: datacontenttype is "text/xml"`},
		coded(`{"id":1}{`):                                                  {"reject: not a JSON object"},
		cloudEvent(`"data_base64":"!"`):                                     {"reject: not base64"},
		debeziumCloudEvent("c", `{"after":{"id":1}}`):                       {"reject: give envelope='debezium-cloudevents'"},
		`{"id":1}`: {"reject: ce_* headers"},
	})
	b.ExpectNoAllocation(t, []byte(coded(`{"id":1}`)))
}

func TestDebeziumInCloudEvents(t *testing.T) {
	typed := `{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","fields":[{"field":"id","type":"int32","name":"io.debezium.time.Date"}]}]},` +
		`"payload":{"before":null,"after":{"id":1}}}`
	b := bound(t, ps{"envelope": "debezium-cloudevents"}, "id")
	expect(t, b, outcomes{
		debeziumCloudEvent("r", typed):                                  {"date:1970-01-02"},
		debeziumCloudEvent("u", `{"before":{"id":1},"after":{"id":2}}`): {"supersede number:1", "number:2"},
		debeziumCloudEvent("d", `{"before":{"id":1},"after":null}`):     {"delete number:1"},
		debeziumCloudEvent("", `{"before":{"id":1},"after":null}`):      {"delete number:1"},
		debeziumCloudEvent("t", `{"before":null,"after":null}`):         {"truncate -"},
		debeziumCloudEvent("m", `{}`):                                   nil,
		debeziumCloudEvent("", `{"before":null,"after":null}`):          {"reject: extension.attributes.enable"},
		debeziumCloudEvent("c", `"AAAAAAE="`):                           {"reject: data.serializer.type"},
	})
	b.ExpectNoAllocation(t, []byte(debeziumCloudEvent("r", typed)))
}

// events has an insert of the row {"id":1,"v":"a"} in each envelope.
var events = map[string]string{
	"debezium":             `{"before":null,"after":{"id":1,"v":"a"},"source":{"lsn":5,"ts_ms":1,"ts_us":1700000000000006},"op":"c","ts_ms":1}`,
	"debezium-mongodb":     mongo("c", `{"id":1,"v":"a"}`, "null"),
	"debezium-cloudevents": debeziumCloudEvent("c", `{"before":null,"after":{"id":1,"v":"a"}}`),
	"cloudevents":          cloudEvent(`"data":{"id":1,"v":"a"}`),
	"canal":                canal("INSERT", `[{"id":"1","v":"a"}]`, "null"),
	"maxwell":              maxwell("insert", `"data":{"id":1,"v":"a"}`),
	"goldengate":           goldenGate("I", `,"after":{"id":1,"v":"a"}`),
	"dms":                  dms("data", "insert", `"data":{"id":1,"v":"a"}`),
}

func TestRowsCannotMultiplyAnEvent(t *testing.T) {
	event := cloudEvent(`"note":"` + strings.Repeat("a", 10000) + `","data":[` + strings.Repeat("{},", 10000) + `{}]`)
	bound(t, ps{"envelope": "cloudevents"}, "ce_id").Expect(t, event, "reject: over the limit")
}

func TestCommitTimes(t *testing.T) {
	for name, want := range map[string]int64{
		"debezium": 6, "debezium-mongodb": 4000, "debezium-cloudevents": 5000, "canal": 1000, "maxwell": 0, "goldengate": 2, "dms": 3,
	} {
		b := bound(t, ps{"envelope": name}, "id")
		if err := b.Begin(t.Context(), []byte(events[name])); err != nil || !b.Next(&b.Row) {
			t.Fatal(name, err)
		}
		if got, ok := b.Decoder.(record.CommitTimer).CommitTime(); !ok || got != 1700000000e6+want {
			t.Errorf("%s: %d, %v", name, got, ok)
		}
	}
}

func FuzzEnvelopes(f *testing.F) {
	for _, event := range events {
		f.Add([]byte(event))
	}
	f.Add([]byte(strings.Replace(canal("UPDATE", `[{"id":"1","v":"3"},{"id":"2"}]`, `[{"v":"1"},{}]`), "varchar(9)", "set('a','b')", 1)))
	f.Add([]byte(mongo("u", "null", `{"updatedFields":"{\"v\":{\"$binary\":\"AA==\",\"$type\":\"00\"}}","removedFields":["id"]}`)))
	f.Add([]byte(`{"v":{"$date":{"$numberLong":"1"}},"id":{"bytes":"a"}}`))
	f.Fuzz(func(t *testing.T, message []byte) {
		for name := range events {
			bound(t, ps{"envelope": name}, "id v").Decode(t, message)
		}
		for _, params := range []ps{nil, {"unwrap": "avro"}, {"unwrap": "mongodb"}} {
			formattest.Bind(t, "KafkaJSONParser", nil, params, []record.Field{{Name: "id", Holds: record.Scalar}, {Name: "v", Holds: record.Scalars}}).Decode(t, message)
		}
	})
}
