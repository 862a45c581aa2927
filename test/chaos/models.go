package main

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

// This file has the loads: for each, its table, its messages, and the model of what they should come to.

// outcome is what a model makes of a load's messages.
type outcome struct {
	rows    expected
	rejects int64
}

const (
	unparsed       = ""
	checkViolation = "23514"
	divisionByZero = "22012"
)

func positionOf(m *kgo.Record) string { return fmt.Sprint(m.Partition, "/", m.Offset) }

func (o *outcome) reject(m *kgo.Record, sqlstate string) {
	o.rows[positionOf(m)] = []string{fmt.Sprintf("rejected %s %x", sqlstate, m.Value)}
	o.rejects++
}

// accept rejects a message unless its order is whole and has a quantity.
func (o *outcome) accept(m *kgo.Record, placed order, whole bool, sqlstate string) bool {
	if !whole {
		o.reject(m, unparsed)
	} else if placed.Quantity == 0 {
		o.reject(m, sqlstate)
	}
	return whole && placed.Quantity != 0
}

// appends have no unique key, so that a double would show.
func appends(name, options string, encode func(draw) []byte, decode func([]byte) (order, bool)) *load {
	return &load{
		name: name, options: options,
		columns: "n bigint, quantity bigint CHECK (quantity > 0), note text, kafka_partition integer, kafka_offset bigint",
		asRow:   "kafka_partition || '/' || kafka_offset, concat_ws(' ', n, quantity, note)",
		message: func(d draw) *kgo.Record { return &kgo.Record{Value: d.damage(encode(d))} },
		model: func(o *outcome, messages []*kgo.Record) {
			for _, m := range messages {
				if placed, whole := decode(m.Value); o.accept(m, placed, whole, checkViolation) {
					o.rows[positionOf(m)] = []string{placed.String()}
				}
			}
		},
	}
}

func jsonAppends(name, options string) *load {
	return appends(name, options, func(d draw) []byte { return encodeJSON(d.newOrder()) }, decodeJSON[order])
}

func avroAppends() *load {
	return appends("avro_orders", "parser => 'KafkaAvroParser', parser_parameters => $$schema_registry_url='REGISTRY'$$",
		func(d draw) []byte { return encodeAvro(d.newOrder(), d.load.registry.newest.Load()) }, decodeAvro)
}

// keyed is a table with one order for each n.
func keyed(name, options string, message func(draw) *kgo.Record, apply func(*outcome, map[int64]order, *kgo.Record)) *load {
	return &load{
		name: name, options: options, message: message,
		columns: "n bigint PRIMARY KEY, quantity bigint CHECK (quantity > 0), note text NOT NULL DEFAULT ''",
		asRow:   "'key ' || n, concat_ws(' ', n, quantity, note)",
		model: func(o *outcome, messages []*kgo.Record) {
			table := map[int64]order{}
			for _, m := range messages {
				apply(o, table, m)
			}
			for n, stored := range table {
				o.rows[fmt.Sprint("key ", n)] = []string{stored.String()}
			}
		},
	}
}

// upserts have tombstones, and updates that leave out the note.
func upserts() *load {
	return keyed("upserted_orders", "write_mode => 'upsert'", func(d draw) *kgo.Record {
		placed := d.order(d.key())
		m := &kgo.Record{Key: strconv.AppendInt(nil, placed.N, 10)}
		switch d.IntN(5) {
		case 0:
			return m
		case 1:
			placed.Note = ""
		}
		m.Value = d.damage(encodeJSON(placed))
		return m
	}, func(o *outcome, table map[int64]order, m *kgo.Record) {
		if m.Value == nil {
			n, _ := strconv.ParseInt(string(m.Key), 10, 64) // as it was written
			delete(table, n)
		} else if placed, whole := decodeJSON[order](m.Value); o.accept(m, placed, whole, checkViolation) {
			placed.Note = cmp.Or(placed.Note, table[placed.N].Note)
			table[placed.N] = placed
		}
	})
}

// change is an event of Debezium's.
type change struct {
	Op          string            `json:"op"`
	Before      *order            `json:"before"`
	After       *order            `json:"after"`
	Source      source            `json:"source"`
	Transaction *transactionPlace `json:"transaction,omitempty"`
}

type source struct {
	Connector string `json:"connector"`
	Name      string `json:"name"`
	Schema    string `json:"schema"`
	Table     string `json:"table"`
	Snapshot  string `json:"snapshot"`
	Sequence  string `json:"sequence,omitempty"`
	LSN       int64  `json:"lsn"`
	XID       int64  `json:"txId"`
	Micros    int64  `json:"ts_us,omitempty"`
}

func sourceOf(table string, xid, lsn int64) source {
	return source{Connector: "postgresql", Name: mirrorPrefix, Schema: "public", Table: table, Snapshot: "false", XID: xid, LSN: lsn}
}

func keyOf(n int64) []byte { return fmt.Appendf(nil, `{"n":%d}`, n) }

// unchanged stands for a TOASTed value that an update left alone.
const unchanged = "__debezium_unavailable_value"

// changeCapture has inserts, updates, deletions, changes of key and unchanged values.
func changeCapture() *load {
	return keyed("captured_orders", "parser_parameters => $$envelope='debezium'$$", func(d draw) *kgo.Record {
		placed := d.order(d.key())
		c := change{Op: "u", After: &placed, Source: sourceOf("orders", d.load.drawn, d.load.drawn)}
		switch d.IntN(12) {
		case 0, 1:
			c.Op, c.Before, c.After = "d", &order{N: placed.N}, nil
		case 2, 3, 4:
			c.Op = "c"
		case 5:
			c.Before, placed.Quantity = &order{N: d.key()}, 1+d.Int64N(100)
		case 6:
			placed.Note, placed.Quantity = unchanged, 1+d.Int64N(100)
		}
		return &kgo.Record{Key: keyOf(placed.N), Value: d.damage(encodeJSON(c))}
	}, applyChange)
}

func applyChange(o *outcome, table map[int64]order, m *kgo.Record) {
	switch c, whole := decodeJSON[change](m.Value); {
	case !whole:
		o.reject(m, unparsed)
	case c.Op == "d":
		delete(table, c.Before.N)
	case c.After.Quantity == 0:
		o.reject(m, checkViolation)
	case c.After.Note != unchanged:
		if c.Before != nil {
			delete(table, c.Before.N)
		}
		table[c.After.N] = *c.After
	case table[c.After.N] == order{}:
		o.reject(m, unparsed)
	default:
		c.After.Note = table[c.After.N].Note
		table[c.After.N] = *c.After
	}
}

// transforms add each order to one of a few totals.
func transforms() *load {
	const name, customers = "order_totals", 50
	return &load{
		name:    name,
		columns: "customer bigint PRIMARY KEY, orders bigint, amount bigint, letters bigint",
		asRow:   "'customer ' || customer, concat_ws(' ', orders, amount, letters)",
		options: fmt.Sprintf(`target_columns => 'n FILLER bigint, quantity FILLER bigint, note FILLER text', transform => $$
			INSERT INTO %s AS t SELECT n %% %d, count(*), sum(n / quantity), sum(length(note)) FROM batch GROUP BY 1 ORDER BY 1 ON CONFLICT (customer)
			DO UPDATE SET orders = t.orders + excluded.orders, amount = t.amount + excluded.amount, letters = t.letters + excluded.letters$$`, name, customers),
		message: func(d draw) *kgo.Record { return &kgo.Record{Value: d.damage(encodeJSON(d.newOrder()))} },
		model: func(o *outcome, messages []*kgo.Record) {
			var orders, amounts, letters [customers]int64
			for _, m := range messages {
				if placed, whole := decodeJSON[order](m.Value); o.accept(m, placed, whole, divisionByZero) {
					c := placed.N % customers
					orders[c], amounts[c], letters[c] = orders[c]+1, amounts[c]+placed.N/placed.Quantity, letters[c]+int64(len(placed.Note))
					o.rows[fmt.Sprint("customer ", c)] = []string{fmt.Sprint(orders[c], amounts[c], letters[c])}
				}
			}
		},
	}
}
