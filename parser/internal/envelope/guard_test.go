package envelope_test

import (
	"testing"

	"github.com/hamba/avro/v2"

	"github.com/vkconf/vkconf/parser/internal/formattest"
)

func wrapped(payload string) string { return `{"schema":null,"payload":` + payload + `}` }

func TestAnEventIsNoRow(t *testing.T) {
	for name, event := range events {
		for _, fields := range []string{"id v", "id", "id v type ts time source"} {
			b := bound(t, nil, fields)
			b.Expect(t, `{"id":1}`, b.Decode(t, []byte(`{"id":1}`))[0].Shown)
			b.Expect(t, event, "reject: give envelope='"+name+"'")
			b.Expect(t, event, "reject: give envelope='"+name+"'")
		}
		bound(t, ps{"envelope": "connect"}, "id v source").Expect(t, wrapped(event), "reject: give envelope='"+name+"'")
		if name != "debezium" {
			bound(t, ps{"envelope": "debezium"}, "id v").Expect(t, event, "reject: give envelope='"+name+"'")
		}
	}
	expect(t, bound(t, nil, "id v"), outcomes{
		canal("ALTER", "null", "null"):          {"reject: envelope='canal'"},
		canal("DELETE", `[{"id":"1"}]`, "null"): {"reject: envelope='canal'"},
		goldenGate("D", `,"id":1`):              {"reject: envelope='goldengate'"},
		`{"id":1,"v":"a","__deleted":"true"}`:   {"reject: envelope='debezium'"},
	})
	bound(t, ps{"envelope": "connect"}, "id").Expect(t, wrapped(`{"id":1,"__deleted":"true"}`), "reject: envelope='debezium', or add a column __raw__")
	bound(t, nil, "id v").Expect(t, cloudEvent(`"data":{"n":1}`), "reject: envelope='cloudevents'")
	bound(t, nil, "id data").Expect(t, canal("INSERT", `[{"id":"1","data":"a"}]`, "null"), "reject: envelope='canal'")
}

func TestRawEventsStillLoad(t *testing.T) {
	for _, c := range []struct {
		params          ps
		fields, message string
	}{
		{ps{"envelope": "none"}, "id v", events["canal"]},
		{nil, "id __raw__", events["canal"]},
		{nil, "id data", events["canal"]},
		{nil, "id type ts", events["canal"]},
		{nil, "id database table type", canal("ALTER", "null", "null")},
		{nil, "type old", events["maxwell"]},
		{nil, "op before after", events["debezium"]},
		{nil, "id op", events["debezium"]},
		{nil, "id source.lsn", events["debezium"]},
		{nil, "after.id after.v", events["debezium"]},
		{ps{"key_separator": "_"}, "id after_v", events["debezium"]},
		{ps{"start_point": "after"}, "id v", events["debezium"]},
		{nil, "after", events["debezium-mongodb"]},
		{nil, "id type time loaded_at", events["cloudevents"]},
		{nil, "id type subject loaded_at", cloudEvent(`"data":{"n":1}`)},
		{ps{"envelope": "connect"}, "op after", wrapped(events["debezium"])},
		{ps{"envelope": "connect"}, "id __raw__", wrapped(events["debezium"])},
		{nil, "id source data", events["cloudevents"]},
		{nil, "data.id metadata.operation", events["dms"]},
		{nil, "id op_type", goldenGate("D", `,"id":1`)},
		{nil, "id v", goldenGate("I", `,"id":1`)},
		{nil, "id __deleted", `{"id":1,"__deleted":"true"}`},
		{nil, "id v", `{"id":1,"__deleted":"false"}`},

		// These only resemble events.
		{nil, "id v", `{"id":1,"op":"u","before":1,"after":2}`},
		{nil, "id v", `{"id":1,"__deleted":0}`},
		{nil, "id v", `{"id":1,"op":"rename","before":{"v":1},"after":{"v":2}}`},
		{nil, "id v", `{"id":1,"data":{"v":1},"metadata":{"operation":"insert"}}`},
		{nil, "id v", `{"id":1,"database":"a","table":"b","type":"slow","data":{"v":1}}`},
		{nil, "id v", `{"id":1,"op_type":"D","specversion":1}`},
	} {
		b := bound(t, c.params, c.fields)
		if got := b.Decode(t, []byte(c.message)); len(got) != 1 || got[0].Rejected {
			t.Fatalf("%s of %s: %+v", c.fields, c.message, got)
		}
		b.ExpectNoAllocation(t, []byte(c.message))
	}
}

func TestEventsInAvro(t *testing.T) {
	datum := func(schema string, value map[string]any) string {
		data, err := avro.Marshal(avro.MustParse(schema), value)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	bind := func(schema, envelope, fields string) *formattest.Bound {
		params := ps{"external_schema": schema}
		if envelope != "" {
			params["envelope"] = envelope
		}
		return formattest.Bind(t, "KafkaAvroParser", nil, params, formattest.Fields(fields))
	}
	schemaOf := func(after string) string {
		return `{"type":"record","name":"E","fields":[{"name":"after","type":` + after + `},{"name":"op","type":"string"},
			{"name":"source","type":{"type":"record","name":"S","fields":[{"name":"lsn","type":"int"}]}}]}`
	}
	source := map[string]any{"lsn": 5}

	schema := schemaOf(`{"type":"record","name":"V","fields":[{"name":"id","type":"int"}]}`)
	event := datum(schema, map[string]any{"after": map[string]any{"id": 1}, "op": "c", "source": source})
	bind(schema, "", "id source").Expect(t, event, "reject: give envelope='debezium'")
	bind(schema, "none", "id source").Expect(t, event, `- nested:{"lsn":5}`)
	bind(schema, "", "id op").Expect(t, event, "- string:c")
	bind(schema, "", "id source.lsn").Expect(t, event, "- int:5")

	schema = schemaOf(`{"type":"string","connect.name":"io.debezium.data.Json"}`)
	event = datum(schema, map[string]any{"after": `{"_id": {"$oid": "ab"}}`, "op": "c", "source": source})
	schema = schema[:len(schema)-2] + `,{"name":"updateDescription","type":"null"}]}`
	bind(schema, "debezium-mongodb", "_id").Expect(t, event, "string:ab")
	bind(schema, "", "_id source").Expect(t, event, "reject: give envelope='debezium-mongodb'")
}
