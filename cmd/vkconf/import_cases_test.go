//go:build apache

package main

import (
	"fmt"
	"slices"
	"strings"
)

var logicalTypes = map[string]string{
	"timestamp": `"int64", "name": "org.apache.kafka.connect.data.Timestamp"`,
	"date":      `"int32", "name": "org.apache.kafka.connect.data.Date"`,
	"decimal":   `"bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}`,
	"address":   `"struct", "fields": [{"field": "city", "type": "string", "optional": true}]`,
}

// structOf writes the members of a schema whose fields are given as "name type, ...".
func structOf(fields string) string {
	var list []string
	for field := range strings.SplitSeq(fields, ", ") {
		name, kind, _ := strings.Cut(field, " ")
		if kind = `"` + kind + `"`; logicalTypes[strings.Trim(kind, `"`)] != "" {
			kind = logicalTypes[strings.Trim(kind, `"`)]
		}
		list = append(list, fmt.Sprintf(`{"field": %q, "type": %s, "optional": %t}`, name, kind, name != "id"))
	}
	return `"type": "struct", "optional": true, "fields": [` + strings.Join(list, ", ") + "]"
}

func withSchema(fields, payload string) string {
	return fmt.Sprintf(`{"schema": {%s}, "payload": %s}`, structOf(fields), payload)
}

func idKey(id int) string { return withSchema("id int32", fmt.Sprintf(`{"id": %d}`, id)) }

func named(id int, name string) string {
	return withSchema("id int32, name string", fmt.Sprintf(`{"id": %d, "name": %q}`, id, name))
}

// changeEvent is one of Debezium's, for a row with an id and a name.
func changeEvent(op string, id int, name string) message {
	before, after, row := "null", fmt.Sprintf(`{"id": %d, "name": %q}`, id, name), structOf("id int32, name string")
	switch op {
	case "d":
		before, after = after, before
	case "t":
		after = "null"
	}
	return message{key: idKey(id), value: fmt.Sprintf(`{"schema": {"type": "struct", "name": "shop.Envelope", "fields": [{"field": "op", "type": "string"},
		{"field": "before", %[1]s}, {"field": "after", %[1]s}, {"field": "source", %[2]s}]},
		"payload": {"op": %[3]q, "before": %[4]s, "after": %[5]s, "source": {"table": "t"}}}`, row, structOf("table string"), op, before, after)}
}

const (
	upsertByKey = "insert.mode=upsert\nprimary.key.mode=record_key\nprimary.key.fields=id"
	typedFields = "id int32, unitPrice decimal, placed timestamp, due date, ratio double, paid boolean, image bytes, secret string"
	rawFields   = "id int32, mail string, card string, ms int64, us int64, text string, amount double, address address"
)

var (
	eventsBefore = []message{changeEvent("r", 1, "a"), changeEvent("c", 2, "b"), changeEvent("c", 3, "c")}
	eventsAfter  = []message{
		changeEvent("t", 0, ""), changeEvent("c", 4, "d"), changeEvent("u", 1, "e"), changeEvent("c", 5, "f"),
		changeEvent("d", 4, "d"), {key: idKey(4)}, changeEvent("c", 6, "g"),
	}
	typedBefore = []message{{value: withSchema(typedFields, `{"id": 1}`)}}
	typedAfter  = []message{{value: withSchema(typedFields,
		`{"id": 2, "unitPrice": "BNI=", "placed": 1709546400123, "due": 19783, "ratio": 0.1, "paid": true, "image": "AP8=", "secret": "s"}`)}, typedBefore[0]}
	rawBefore = []message{{value: withSchema(rawFields, `{"id": 1, "mail": "a@example.com", "card": "1234", "address": {"city": "Rome"}}`)}}
	rawAfter  = []message{{value: withSchema(rawFields, `{"id": 2, "mail": "b@example.com", "card": "5678", "ms": 1709546400123, "us": 1709546400123999,
		"text": "04/03/2024T10:00:00.250", "amount": -2.7, "address": {"city": "Oslo"}}`)}, {value: withSchema(rawFields,
		`{"id": 1, "mail": null, "card": null, "ms": null, "us": null, "text": null, "amount": 3, "address": null}`)}}
)

const (
	shapedColumns = `id integer PRIMARY KEY, email text, card text, ms timestamp, us timestamp, text timestamp, amount integer,
		address_city text, origin text, at timestamp, position bigint, topic text`
	shaping = `transforms=flat,key,rename,mask,ms,us,text,cast,insert
		transforms.flat.type=SMT.Flatten$Value
		transforms.flat.delimiter=_
		transforms.key.type=SMT.ValueToKey
		transforms.key.fields=id
		transforms.rename.type=SMT.ReplaceField$Value
		transforms.rename.renames=mail:email
		transforms.mask.type=SMT.MaskField$Value
		transforms.mask.fields=card
		transforms.mask.replacement=it's hidden
		transforms.ms.type=SMT.TimestampConverter$Value
		transforms.ms.field=ms
		transforms.ms.target.type=Timestamp
		transforms.us.type=SMT.TimestampConverter$Value
		transforms.us.field=us
		transforms.us.target.type=Timestamp
		transforms.us.unix.precision=microseconds
		transforms.text.type=SMT.TimestampConverter$Value
		transforms.text.field=text
		transforms.text.target.type=Timestamp
		transforms.text.format=dd/MM/yyyy'T'HH:mm:ss.SSS
		transforms.cast.type=SMT.Cast$Value
		transforms.cast.spec=amount:int32
		transforms.insert.type=SMT.InsertField$Value
		transforms.insert.static.field=origin
		transforms.insert.static.value=web
		transforms.insert.timestamp.field=at
		transforms.insert.offset.field=position
		transforms.insert.topic.field=topic!`
)

var sinkCases = []sinkCase{
	{
		name: "Appended", table: "kafka_appended", before: typedBefore, after: slices.Concat(typedAfter, []message{
			{key: idKey(1)}, {value: withSchema("id int32, note string, secret string", `{"id": 3, "note": "new", "secret": "s"}`)},
		}),
		settings: `schema.evolution=basic
			field.exclude.list=secret
			table.name.format=kafka_${topic}
			transforms=route
			transforms.route.type=SMT.RegexRouter
			transforms.route.regex=[^.]+\.(.*)
			transforms.route.replacement=$1`,
	},
	{
		name: "events", columns: "id integer PRIMARY KEY, name text", before: eventsBefore, after: eventsAfter,
		settings: "insert.mode=upsert\nprimary.key.mode=record_key\ndelete.enabled=true\ntruncate.enabled=true",
	},
	{
		name: "kept", columns: "id integer PRIMARY KEY, name text, __deleted text", before: eventsBefore, settings: upsertByKey,
		after: slices.Concat(eventsAfter, []message{{key: idKey(2), value: withSchema("id int32, name string, __deleted string", `{"id": 2, "name": null, "__deleted": "true"}`)}}),
	},
	{
		name: "unwrapped", columns: "id integer PRIMARY KEY, title text", before: eventsBefore, after: eventsAfter,
		settings: upsertByKey + `
			delete.enabled=true
			transforms=unwrap,rename
			transforms.unwrap.type=io.debezium.transforms.ExtractNewRecordState
			transforms.unwrap.delete.tombstone.handling.mode=delete-to-tombstone
			transforms.rename.type=SMT.ReplaceField$Value
			transforms.rename.renames=name:title`,
	},
	{name: "shaped", columns: shapedColumns, before: rawBefore, after: rawAfter, settings: "insert.mode=upsert\nprimary.key.mode=record_key\n" + shaping},
	{
		name: "hoisted", columns: "code text PRIMARY KEY, id integer, name text",
		before: []message{{key: "a", value: named(1, "a")}, {key: "b", value: named(2, "b"), partition: 1}},
		after:  []message{{key: "a"}, {key: "b", value: named(3, "c"), partition: 1}, {key: "c", value: named(4, "d")}},
		settings: `insert.mode=upsert
			primary.key.mode=record_key
			delete.enabled=true
			key.converter=org.apache.kafka.connect.storage.StringConverter
			transforms=hoist
			transforms.hoist.type=SMT.HoistField$Key
			transforms.hoist.field=code`,
	},
	{
		name: "positions", before: []message{{value: named(1, "a")}}, after: []message{{value: named(1, "a")}},
		settings: "insert.mode=upsert\nprimary.key.mode=kafka\nschema.evolution=basic",
	},
}
