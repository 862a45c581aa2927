// Package orders is the workload of the demo and the benchmark: the same made-up
// orders in each message format.
package orders

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Columns are those of a table of orders.
const Columns = `id bigint, ts timestamptz, customer_id int, sku text, qty int, price numeric(12,2),
	country text, paid bool, session uuid, note text`

// AvroSchema is that of an order.
const AvroSchema = `{"type":"record","name":"Order","fields":[` +
	`{"name":"id","type":"long"},` +
	`{"name":"ts","type":{"type":"long","logicalType":"timestamp-millis"}},` +
	`{"name":"customer_id","type":"int"},{"name":"sku","type":"string"},{"name":"qty","type":"int"},` +
	`{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":12,"scale":2}},` +
	`{"name":"country","type":"string"},{"name":"paid","type":"boolean"},` +
	`{"name":"session","type":{"type":"string","logicalType":"uuid"}},` +
	`{"name":"note","type":["null","string"]}]}`

// Order is one row.
type Order struct {
	ID                   int64
	Time                 time.Time
	Customer, Qty, Cents int
	SKU, Country, Note   string
	Paid                 bool
	Session              uuid.UUID
}

var (
	countries = []string{"US", "DE", "FR", "JP", "BR", "IN", "GB", "KE"}
	notes     = []string{"leave it at the door", "gift wrap, no receipt", "call before delivery", "second floor, ring twice", "près de la gare"}
)

// Numbered returns the order with that id, which is always the same one.
func Numbered(id int64) Order {
	random := rand.New(rand.NewPCG(uint64(id), 1))
	o := Order{
		ID: id, Time: time.UnixMilli(1_767_225_600_000 + 37*id).UTC(),
		Customer: random.IntN(1_000_000), Qty: 1 + random.IntN(20), Cents: random.IntN(1_000_000),
		SKU: fmt.Sprintf("SKU-%06d", random.IntN(1_000_000)), Paid: random.IntN(4) > 0,
		Country: countries[random.IntN(len(countries))], Note: notes[random.IntN(len(notes))],
	}
	binary.BigEndian.PutUint64(o.Session[:8], random.Uint64())
	binary.BigEndian.PutUint64(o.Session[8:], random.Uint64())
	return o
}

// Format is a way to write orders, and the load spec that reads it.
type Format struct {
	Name                     string
	Parser, ParserParameters string
	Encode                   func(Order) []byte
}

// JSON is the format that has a key for each column.
var JSON = Format{"json", "KafkaJSONParser", "", asJSON}

// Formats are the three that vkconf is measured on.
var Formats = []Format{
	{"delimited", "DELIMITED", "", Delimited},
	JSON,
	{"avro", "KafkaAvroParser", "external_schema='" + AvroSchema + "'", asAvro},
}

const isoMillis = "2006-01-02T15:04:05.000Z"

// Delimited writes an order with | between its fields.
func Delimited(o Order) []byte {
	return fmt.Appendf(nil, "%d|%s|%d|%s|%d|%d.%02d|%s|%t|%s|%s",
		o.ID, o.Time.Format(isoMillis), o.Customer, o.SKU, o.Qty, o.Cents/100, o.Cents%100, o.Country, o.Paid, o.Session, o.Note)
}

func asJSON(o Order) []byte {
	return fmt.Appendf(nil, `{"id":%d,"ts":"%s","customer_id":%d,"sku":"%s","qty":%d,"price":%d.%02d,"country":"%s","paid":%t,"session":"%s","note":"%s"}`,
		o.ID, o.Time.Format(isoMillis), o.Customer, o.SKU, o.Qty, o.Cents/100, o.Cents%100, o.Country, o.Paid, o.Session, o.Note)
}

func asAvro(o Order) []byte {
	var datum []byte
	long := func(n int64) { datum = binary.AppendVarint(datum, n) }
	text := func(s string) { long(int64(len(s))); datum = append(datum, s...) }
	long(o.ID)
	long(o.Time.UnixMilli())
	long(int64(o.Customer))
	text(o.SKU)
	long(int64(o.Qty))
	text(string(binary.BigEndian.AppendUint32(nil, uint32(o.Cents))))
	text(o.Country)
	if datum = append(datum, 0); o.Paid {
		datum[len(datum)-1] = 1
	}
	text(o.Session.String())
	long(1) // the union's second branch
	text(o.Note)
	return datum
}

// Produce makes a topic, and deals count messages over its partitions in lz4 batches of
// up to 128 KiB, or of one message if they are larger.
func Produce(ctx context.Context, brokers []string, topic string, partitions int32, count int64, message func(id int64) []byte) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.ProducerBatchMaxBytes(int32(max(128<<10, len(message(0))*5/4))), kgo.ProducerLinger(50*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := kadm.NewClient(client).CreateTopic(ctx, partitions, -1, nil, topic); err != nil {
		return fmt.Errorf("creating topic %s: %w", topic, err)
	}
	sent := kgo.AbortingFirstErrPromise(client)
	for id := int64(0); id < count && ctx.Err() == nil; id++ {
		client.Produce(ctx, &kgo.Record{Topic: topic, Partition: int32(id % int64(partitions)), Value: message(id)}, sent.Promise())
	}
	return cmp.Or(sent.Err(), ctx.Err())
}
