package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/vkconf/vkconf/internal/sandbox/orders"
)

// linesPerOrder is how many rows an exploded message has. They share the customer and the country.
const linesPerOrder = 5

const allLines = `SELECT r.id, r.ts, head.customer_id, r.sku, r.qty, r.price, head.country, r.paid, r.session, r.note
	FROM reference r JOIN reference head ON head.id = r.id / 5 * 5`

// nesting writes rows in one format, both flat and as the elements of a message.
type nesting struct {
	name, parser string
	// flat and nested are the parser's parameters.
	flat, nested string
	// shared and own write the fields of the message and of an element.
	shared, own func(orders.Order) []byte
	// join makes a flat message, and nest one of several rows.
	join func(shared, own []byte) []byte
	nest func(shared []byte, elements [][]byte) []byte
}

func concatenated(shared, own []byte) []byte { return slices.Concat(shared, own) }

func isoTime(o orders.Order) string { return o.Time.Format("2006-01-02T15:04:05.000Z") }

var jsonNesting = nesting{
	name: "json", parser: "KafkaJSONParser", flat: "flatten_maps=true", nested: "flatten_maps=true",
	shared: func(o orders.Order) []byte {
		return fmt.Appendf(nil, `"customer_id":%d,"country":"%s"`, o.Customer, o.Country)
	},
	own: func(o orders.Order) []byte {
		return fmt.Appendf(nil, `"id":%d,"ts":"%s","sku":"%s","qty":%d,"price":%d.%02d,"paid":%t,"session":"%s","note":"%s"`,
			o.ID, isoTime(o), o.SKU, o.Qty, o.Cents/100, o.Cents%100, o.Paid, o.Session, o.Note)
	},
	join: func(shared, own []byte) []byte { return fmt.Appendf(nil, "{%s,%s}", shared, own) },
	nest: func(shared []byte, elements [][]byte) []byte {
		return fmt.Appendf(nil, `{%s,"items":[{%s}]}`, shared, bytes.Join(elements, []byte("},{")))
	},
}

const (
	avroRecord = `{"type":"record","name":"%s","fields":[%s]}`
	avroShared = `{"name":"customer_id","type":"int"},{"name":"country","type":"string"},`
	avroOwn    = `{"name":"id","type":"long"},{"name":"ts","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"sku","type":"string"},` +
		`{"name":"qty","type":"int"},{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":12,"scale":2}},` +
		`{"name":"paid","type":"boolean"},{"name":"session","type":"string"},{"name":"note","type":"string"}`
)

func avroText(b []byte, text string) []byte {
	return append(binary.AppendVarint(b, int64(len(text))), text...)
}

var avroNesting = nesting{
	name: "avro", parser: "KafkaAvroParser",
	flat: "external_schema='" + fmt.Sprintf(avroRecord, "Row", avroShared+avroOwn) + "'",
	nested: "external_schema='" + fmt.Sprintf(avroRecord, "Order",
		avroShared+`{"name":"items","type":{"type":"array","items":`+fmt.Sprintf(avroRecord, "Line", avroOwn)+"}}") + "'",
	shared: func(o orders.Order) []byte { return avroText(binary.AppendVarint(nil, int64(o.Customer)), o.Country) },
	own: func(o orders.Order) []byte {
		b := avroText(binary.AppendVarint(binary.AppendVarint(nil, o.ID), o.Time.UnixMilli()), o.SKU)
		b = avroText(binary.AppendVarint(b, int64(o.Qty)), string(binary.BigEndian.AppendUint32(nil, uint32(o.Cents))))
		return avroText(avroText(append(b, byte(protowire.EncodeBool(o.Paid))), o.Session.String()), o.Note)
	},
	join: concatenated,
	nest: func(shared []byte, elements [][]byte) []byte {
		return slices.Concat(binary.AppendVarint(shared, int64(len(elements))), bytes.Join(elements, nil), []byte{0})
	},
}

const (
	protoShared = "int32 customer_id = 9; string country = 10;"
	protoOwn    = "int64 id = 1; string ts = 2; string sku = 3; int32 qty = 4; string price = 5; bool paid = 6; string session = 7; string note = 8;"
)

func protoNumber(number protowire.Number, n int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), uint64(n))
}

func protoText(number protowire.Number, text string) []byte {
	return protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), text)
}

var protobufNesting = nesting{
	name: "protobuf", parser: "KafkaProtobufParser",
	flat:   `external_schema='syntax = "proto3"; message Row {` + protoShared + protoOwn + "}'",
	nested: `message_type='Order', external_schema='syntax = "proto3"; message Order {` + protoShared + "repeated Line items = 11;} message Line {" + protoOwn + "}'",
	shared: func(o orders.Order) []byte {
		return slices.Concat(protoNumber(9, int64(o.Customer)), protoText(10, o.Country))
	},
	own: func(o orders.Order) []byte {
		return slices.Concat(protoNumber(1, o.ID), protoText(2, isoTime(o)), protoText(3, o.SKU), protoNumber(4, int64(o.Qty)),
			protoText(5, fmt.Sprintf("%d.%02d", o.Cents/100, o.Cents%100)), protoNumber(6, int64(protowire.EncodeBool(o.Paid))),
			protoText(7, o.Session.String()), protoText(8, o.Note))
	},
	join: concatenated,
	nest: func(shared []byte, elements [][]byte) []byte {
		for _, element := range elements {
			shared = append(shared, protoText(11, string(element))...)
		}
		return shared
	},
}

func (b *bench) explodeWays() (ways []*way) {
	for _, n := range []nesting{jsonNesting, avroNesting, protobufNesting} {
		flat := topic{name: "flat_" + n.name, format: orders.Format{Parser: n.parser, ParserParameters: n.flat}, messages: b.rows}
		flat.message = func(id int64) []byte {
			return n.join(n.shared(orders.Numbered(id/linesPerOrder*linesPerOrder)), n.own(orders.Numbered(id)))
		}
		nested := topic{name: "nested_" + n.name, format: orders.Format{Parser: n.parser, ParserParameters: "explode='items', " + n.nested}}
		nested.messages = (b.rows + linesPerOrder - 1) / linesPerOrder
		nested.message = func(number int64) []byte {
			var elements [][]byte
			for id := number * linesPerOrder; id < min(b.rows, (number+1)*linesPerOrder); id++ {
				elements = append(elements, n.own(orders.Numbered(id)))
			}
			return n.nest(n.shared(orders.Numbered(number*linesPerOrder)), elements)
		}
		exploded := b.byVkconf(n.name+", exploded", nested, table{after: allLines}, 0)
		exploded.records = b.rows
		ways = append(ways, against(b.byVkconf(n.name+", flat", flat, table{after: allLines}, 0), exploded)...)
	}
	return ways
}

func (b *bench) dedupeWays() []*way {
	// Each hundredth message is a retry of one from about a thousand messages before.
	retried := jsonTopic("retried", b.rows+b.rows/99, func(number int64) []byte {
		if id := number - number/100; number%100 < 99 {
			return asJSON(id)
		}
		return asJSON(max(0, number-number/100-1000))
	})
	deduped := func(name string, from topic, column string) *way {
		w := b.byVkconf(name, from, plain, 0, `options => '{"dedupe_by": "`+column+`"}'`)
		w.records = b.rows
		return w
	}
	unique := func(column string) *way {
		return b.clean("a unique index on "+column, table{columns: orders.Columns + ", UNIQUE (" + column + ")", after: allOrders})
	}
	clean := b.ordersIn(orders.JSON)
	return slices.Concat(
		against(unique("id"), deduped("--dedupe-by id", clean, "id"), deduped("the same, 1% retried", retried, "id")),
		against(unique("session"), deduped("--dedupe-by session, a random uuid", clean, "session")))
}
