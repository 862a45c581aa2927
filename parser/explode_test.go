package parser_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hamba/avro/v2"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/internal/formattest"
	"github.com/vkconf/vkconf/parser/record"
)

// exploding binds a parser, whose Expect also checks that each element replays alone, at its own position.
func exploding(t *testing.T, name, fields string, parameters ...string) *formattest.Bound {
	t.Helper()
	ps := formattest.Params{"explode": "items"}
	for pair := range slices.Chunk(parameters, 2) {
		ps[pair[0]] = pair[1]
	}
	return formattest.Bind(t, name, nil, ps, formattest.Fields(fields))
}

func TestExplodeJSON(t *testing.T) {
	const json = "KafkaJSONParser"
	b := exploding(t, json, "id customer.id sku kafka_element")
	order := `{"items": [ {"sku":"a"} , {"sku":"b\n"} ], "id":7, "customer":{"id":3}}`
	outcomes := b.Expect(t, order, "number:7 number:3 string:a int:1", "number:7 number:3 string:b\n int:2")
	if got, want := string(outcomes[1].Alone), "explode=items\n"+`{"items": [{"sku":"b\n"}], "id":7, "customer":{"id":3}}`+"\nelement=2"; got != want {
		t.Errorf("the second element is kept as %s, want %s", got, want)
	}
	b.ExpectNoAllocation(t, []byte(order))
	b.Expect(t, `[{"id":1,"items":[]},{"id":2,"items":null},{"id":3},{"id":4,"items":{"sku":"a"}},{"id":5,"items":"a"},{"id":6,"items":[{"sku":"a"}]}]`,
		"skip - - - -", "skip - - - -", "reject: no field \"items\"", "reject: needs an array", "reject: needs an array", "number:6 - string:a int:1")
	b.Expect(t, `{"id":1,"items":[{"sku":"a","id":2},{"sku":"b","id":1},{"other":1},5,null,{"sku":"c"}]}`,
		"reject: load the element's as items.id", "number:1 - string:b int:2", "reject: element 3", "reject: has no fields", "reject: has no fields", "number:1 - string:c int:6")
	b.Expect(t, `{"id":1,"items":[{"sku":"a"},{"sku":}]}`, "reject: invalid JSON")

	exploding(t, json, "id items.id").Expect(t, `{"id":1,"items":[{"id":2},{"id":null}]} {"items":[{"id":3}]}`, "number:1 number:2", "number:1 null", "- number:3")
	exploding(t, json, "id items").Expect(t, `{"id":1,"items":["a",null,[1],{"k":2}]}`, "number:1 string:a", "number:1 null", "number:1 nested:[1]", `number:1 nested:{"k":2}`)
	exploding(t, json, "__raw__").Expect(t, `{"id":1,"items":[{"id":2},"a"],"z":0}`, `nested:{"id":1,"items":{"id":2},"z":0}`, `nested:{"id":1,"items":"a","z":0}`)
	exploding(t, json, "id sku kafka_element", "explode_empty", "keep").Expect(t, `{"id":1,"items":[]}{"id":2}`, "number:1 - null", "number:2 - null")
	exploding(t, json, "id", "explode_empty", "skip").Expect(t, `{"id":2}`, "skip -")
	exploding(t, json, "order.id size.w", "explode", "order.items").Expect(t, `{"order":{"items":[{"size":{"w":1}},{"size":null}],"id":7}}`, "number:7 number:1", "number:7 null")
	exploding(t, json, "id sku", "start_point", "orders").Expect(t, `{"orders":[{"id":1,"items":[{"sku":"a"},{"sku":"b"}]}]}`, "number:1 string:a", "number:1 string:b")
	exploding(t, json, "sku kafka_element", "unwrap", "avro").Expect(t, `{"items":{"array":[{"sku":{"string":"a"}},{"sku":null}]}}`, "string:a int:1", "null int:2")
	exploding(t, json, "ce_id sku", "envelope", "cloudevents").Expect(t,
		`{"specversion":"1.0","id":"e","source":"s","type":"t","data":{"items":[{"sku":"a"},{"sku":"b"}]}}`, "string:e string:a", "string:e string:b")
	exploding(t, json, "day", "envelope", "connect").Expect(t, `{"schema":{"type":"struct","fields":[{"field":"items","type":"array","items":{"type":"struct","fields":[
		{"field":"day","type":"int32","name":"org.apache.kafka.connect.data.Date"}]}}]},"payload":{"items":[{"day":1},{"day":"x"}]}}`, "date:1970-01-02", "reject: element 2")
}

func TestExplodeReportsTheKeysOfBoth(t *testing.T) {
	b := exploding(t, "KafkaJSONParser", "sku")
	unmatched := b.Unmatched()
	b.Decode(t, []byte(`{"id":1,"items":[{"sku":"a","id":2,"qty":3},"x"]}`))
	if want := []string{"id number:1", "items.id number:2", "qty number:3"}; !slices.Equal(*unmatched, want) {
		t.Errorf("got %q, want %q", *unmatched, want)
	}
}

func TestExplodeIsRefusedWhereItCannotBeRight(t *testing.T) {
	for _, ps := range []formattest.Params{{"explode": "items", "envelope": "debezium"}, {"explode_empty": "keep"}} {
		if _, err := parser.New(ps.Call("KafkaJSONParser"), nil); err == nil {
			t.Errorf("%v is accepted", ps)
		}
	}
}

func TestExplodeAvro(t *testing.T) {
	const schema = `{"type":"record","name":"Order","fields":[{"name":"id","type":"long"},
		{"name":"items","type":["null",{"type":"array","items":{"type":"record","name":"Line","fields":[
			{"name":"sku","type":"string"},{"name":"day","type":{"type":"int","logicalType":"date"}},{"name":"gift","type":"boolean"}]}}]},
		{"name":"tags","type":{"type":"array","items":["null","string"]}},{"name":"note","type":"string"}]}`
	line := func(sku string, gift byte) string { return fmt.Sprintf("\x02%s\x02%c", sku, gift) }
	// The items come in two blocks, of which the second gives its size.
	order := "\x0e\x02" + "\x04" + line("a", 0) + line("b", 7) + "\x01\x08" + line("c", 1) + "\x00" + "\x04\x02\x02x\x00\x00" + "\x02n"
	b := exploding(t, "KafkaAvroParser", "id note sku day gift kafka_element", "external_schema", schema)
	outcomes := b.Expect(t, order, "int:7 string:n string:a date:1970-01-02 bool:false int:1", "reject: element 2", "int:7 string:n string:c date:1970-01-02 bool:true int:3")
	var cut map[string]any
	if err := avro.Unmarshal(avro.MustParse(schema), outcomes[2].Alone[len("explode=items\n"):], &cut); err != nil || cut["note"] != "n" {
		t.Errorf("the third element is kept as %v: %v", cut, err)
	}
	b.Expect(t, "\x0e\x00\x00\x00", "skip - - - - - -")
	b.Expect(t, order[:9], "reject: cut off")
	b.ExpectNoAllocation(t, []byte(strings.Replace(order, "\x07", "\x01", 1)))

	if err := b.Begin(t.Context(), []byte(order)); err != nil || !b.Next(&b.Row) {
		t.Fatal(err)
	}
	var declared []string
	for d := range b.Decoder.(record.Declarer).Declared() {
		declared = append(declared, d.Name+" "+d.Type.String())
	}
	if got, want := strings.Join(declared, ", "), "id bigint, tags jsonb, note text, items.sku text, items.day date, items.gift boolean"; got != want {
		t.Errorf("it declares %s, want %s", got, want)
	}
	exploding(t, "KafkaAvroParser", "id tags", "external_schema", schema, "explode", "tags").Expect(t, order, "int:7 string:x", "int:7 null")
	exploding(t, "KafkaAvroParser", "id", "external_schema", schema, "explode", "note").Expect(t, order, "reject: needs an array")
}

func TestExplodeProtobuf(t *testing.T) {
	const schema = `syntax = "proto3";
		message Event { Order order = 1; string note = 2;
			message Order { int64 id = 1; repeated Line items = 2; repeated sint32 sizes = 3; }
			message Line { string sku = 1; int32 qty = 2; } }`
	field := func(number protowire.Number, parts ...string) string {
		return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), strings.Join(parts, "")))
	}
	bind := func(path, fields string) *formattest.Bound {
		return exploding(t, "KafkaProtobufParser", fields, "external_schema", schema, "message_type", "Event", "explode", path)
	}
	const id = "\x08\x07"
	first, last, note := field(2, field(1, "a"), "\x10\x02"), field(2, field(1, "c")), field(2, "n")
	event := field(1, id, first, field(2), field(2, "\x0a\x09"), last, field(3, "\x01\x80\x01"), "\x18\x04") + note

	b := bind("order.items", "order.id note sku qty kafka_element")
	outcomes := b.Expect(t, event, "int:7 string:n string:a int:2 int:1", "int:7 string:n string: int:0 int:2", "reject: element 3", "int:7 string:n string:c int:0 int:4")
	if got, want := string(outcomes[3].Alone), "explode=order.items\n"+field(1, id, last, field(3, "\x01\x80\x01"), "\x18\x04")+note+"\nelement=4"; got != want {
		t.Errorf("the last element is kept as %q, want %q", got, want)
	}
	b.Expect(t, field(1, first, id, last), "int:7 string: string:a int:2 int:1", "int:7 string: string:c int:0 int:2")
	b.Expect(t, field(1, first)+field(1, id, last), "int:7 string: string:a int:2 int:1", "int:7 string: string:c int:0 int:2")
	b.Expect(t, field(1, id), "skip - - - - -")
	b.ExpectNoAllocation(t, []byte(field(1, id, first, last)))

	sizes := bind("order.sizes", "order.sizes kafka_element")
	sizes.Expect(t, event, "int:-1 int:1", "int:64 int:2", "int:2 int:3")
	sizes.Expect(t, field(1, field(3, "\x01\x80")), "reject: damaged")
}
