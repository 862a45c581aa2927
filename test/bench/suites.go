package main

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/sandbox/orders"
)

var plain = table{after: allOrders}

func asJSON(id int64) []byte { return orders.JSON.Encode(orders.Numbered(id)) }

func jsonTopic(name string, messages int64, message func(int64) []byte) topic {
	return topic{name: name, format: orders.JSON, messages: messages, message: message}
}

func (b *bench) clean(name string, into table) *way {
	return b.byVkconf(name, b.ordersIn(orders.JSON), into, 0)
}

func (b *bench) ordersWays() []*way {
	ways := []*way{{name: `psql, text`, table: plain, records: b.rows, ready: func(_ context.Context, table string) (runner, error) {
		return b.running(b.copyText(table)), nil
	}}}
	for _, format := range orders.Formats {
		ways = append(ways, b.byVkconf("vkconf, "+format.Name, b.ordersIn(format), plain, 0))
	}
	return against(b.floor("floor", plain, b.rows), ways...)
}

func (b *bench) upsertWays() []*way {
	halfFull := table{
		columns: orders.Columns + ", PRIMARY KEY (id)",
		before:  "SELECT id, ts, 0, 'old', 0, 0, 'old', false, session, 'old' FROM reference WHERE id / 4 % 2 = 0",
		after:   allOrders,
	}
	byPsql := &way{name: "psql, ON CONFLICT", table: halfFull, records: b.rows, ready: func(ctx context.Context, table string) (runner, error) {
		file, err := b.dump(ctx, allOrders)
		var set []string
		for _, definition := range columnDefinitions[1:] {
			name, _, _ := strings.Cut(definition, " ")
			set = append(set, name+" = excluded."+name)
		}
		return b.running(b.psql(
			"CREATE TEMPORARY TABLE staged (LIKE reference)",
			fmt.Sprintf(`\copy staged FROM '%s' (FORMAT binary)`, file),
			fmt.Sprintf("INSERT INTO %s TABLE staged ON CONFLICT (id) DO UPDATE SET %s", table, strings.Join(set, ", ")),
		)), err
	}}
	return against(byPsql, b.byVkconf("vkconf, upsert", b.ordersIn(orders.JSON), halfFull, 0, "write_mode => 'upsert'"))
}

// spoilt loads the first of the orders, of which every nth in each partition is bad.
func (b *bench) spoilt(name, columns string, count, nth int64, bad func(id int64) []byte, kind string) *way {
	isBad := func(id int64) bool { return id/4%nth == nth-1 }
	var rejects int64
	for id := range count {
		if isBad(id) {
			rejects++
		}
	}
	from := jsonTopic(fmt.Sprint(kind, "_", nth, "_", count), count, func(id int64) []byte {
		if isBad(id) {
			return bad(id)
		}
		return asJSON(id)
	})
	return b.byVkconf(name, from, table{columns: columns, after: fmt.Sprintf("SELECT * FROM reference WHERE id < %d AND id / 4 %% %d <> %[2]d - 1", count, nth)}, rejects)
}

func (b *bench) rejectsWays() []*way {
	cutOff := func(id int64) []byte { return asJSON(id)[:100] }
	refused := func(id int64) []byte {
		order := orders.Numbered(id)
		order.ID, order.Qty, order.Country = id-4, 0, "XX"
		return orders.JSON.Encode(order)
	}
	ways := against(b.clean("clean", plain), b.spoilt("1% unparsable", "", b.rows, 100, cutOff, "cut"))
	for _, rule := range [][2]string{
		{"check", "CHECK (qty > 0)"}, {"unique", "UNIQUE (id)"}, {"foreign key", "FOREIGN KEY (country) REFERENCES countries"},
	} {
		name, columns := rule[0], orders.Columns+", "+rule[1]
		ways = slices.Concat(ways,
			against(b.clean(name+", clean", table{columns: columns, after: allOrders}), b.spoilt(name+", 1% refused", columns, b.rows, 100, refused, "refused")),
			against(b.spoilt(name+", half of a fortieth refused", columns, b.rows/40, 2, refused, "refused"),
				b.spoilt(name+", half of a tenth refused", columns, b.rows/10, 2, refused, "refused")))
	}
	return ways
}

func (b *bench) columnsWays() []*way {
	converted := table{
		columns: strings.Replace(orders.Columns, "sku text", "sku citext", 1),
		after:   "SELECT id, ts, customer_id, sku::citext, qty, price, country, paid, session, note FROM reference",
	}
	halfAbsent := jsonTopic("absent", b.rows, func(id int64) []byte {
		message := asJSON(id)
		if rest, _, _ := bytes.Cut(message, []byte(`,"note"`)); id/4%2 == 1 {
			return append(rest, '}')
		}
		return message
	})
	defaulted := func(name, expression string) *way {
		return b.byVkconf(name, halfAbsent, table{
			columns: orders.Columns + " DEFAULT " + expression,
			after:   "SELECT id, ts, customer_id, sku, qty, price, country, paid, session, CASE id / 4 % 2 WHEN 1 THEN " + expression + " ELSE note END FROM reference",
		}, 0)
	}
	return against(b.clean("clean", plain), b.clean("a citext column", converted),
		defaulted("half absent, constant default", "'none'"), defaulted("half absent, computed default", "current_setting('port')"))
}

func (b *bench) shapesWays() []*way {
	members := func(id int64) [][]byte { // each begins with its key's quote
		message := asJSON(id)
		return bytes.Split(bytes.ReplaceAll(message[1:len(message)-1], []byte(`,"`), []byte("\n\"")), []byte("\n"))
	}
	object := func(members [][]byte) []byte {
		return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}"))
	}

	shuffled := jsonTopic("shuffled", b.rows, func(id int64) []byte {
		m := members(id)
		rand.New(rand.NewPCG(uint64(id), 2)).Shuffle(len(m), func(i, j int) { m[i], m[j] = m[j], m[i] })
		return object(m)
	})

	const depth = 10
	nested := jsonTopic("nested", b.rows, func(id int64) []byte {
		return slices.Concat(bytes.Repeat([]byte(`{"v":1,"in":`), depth), asJSON(id), bytes.Repeat([]byte("}"), depth))
	})
	flattened := table{columns: renamed(strings.Repeat("in.", depth)), after: allOrders}

	const copies = 10
	var wideColumns []string
	for i := range copies {
		wideColumns = append(wideColumns, renamed(fmt.Sprint("c", i, "_")))
	}
	wide := table{
		columns: strings.Join(wideColumns, ", "),
		after:   fmt.Sprintf("SELECT r.*%s FROM reference r WHERE id < %d", strings.Repeat(", r.*", copies-1), b.rows/copies),
	}
	wideMessages := jsonTopic("wide", b.rows/copies, func(id int64) []byte {
		var all [][]byte
		for i, m := 0, members(id); i < copies; i++ {
			for _, member := range m {
				all = append(all, fmt.Appendf(nil, `"c%d_%s`, i, member[1:]))
			}
		}
		return object(all)
	})
	protobuf := topic{name: "protobuf", format: orders.Format{Parser: protobufNesting.parser, ParserParameters: protobufNesting.flat}, messages: b.rows}
	protobuf.message = func(id int64) []byte {
		return slices.Concat(protobufNesting.own(orders.Numbered(id)), protobufNesting.shared(orders.Numbered(id)))
	}
	return slices.Concat(
		against(b.floor("floor", plain, b.rows), b.clean("keys in order", plain), b.byVkconf("keys shuffled", shuffled, plain, 0),
			b.byVkconf("nested 11 deep", nested, flattened, 0), b.byVkconf("Protobuf", protobuf, plain, 0)),
		against(b.floor("floor, 100 columns", wide, wideMessages.messages), b.byVkconf("100 columns", wideMessages, wide, 0)))
}

func (b *bench) scaleWays() []*way {
	tenfold := jsonTopic("tenfold", 10*b.rows, func(number int64) []byte { return asJSON(number % b.rows) })
	spread := jsonTopic("spread", b.rows, asJSON)
	spread.partitions = 256

	const perMiB = 5000
	packed := b.byVkconf("1 MiB messages of many rows", jsonTopic("packed", (b.rows+perMiB-1)/perMiB, func(number int64) (message []byte) {
		for id := number * perMiB; id < min(b.rows, (number+1)*perMiB); id++ {
			message = append(append(message, asJSON(id)...), '\n')
		}
		return message
	}), plain, 0)
	packed.records = b.rows

	const noteRepeats = (1 << 20) / 36
	large := func(count int64) *way {
		from := jsonTopic(fmt.Sprint("large_", count), count, func(id int64) []byte {
			order := orders.Numbered(id)
			order.Note = strings.Repeat(order.Session.String(), noteRepeats)
			return orders.JSON.Encode(order)
		})
		return b.byVkconf(fmt.Sprint(count, " rows of 1 MiB"), from, table{after: fmt.Sprintf(
			"SELECT id, ts, customer_id, sku, qty, price, country, paid, session, repeat(session::text, %d) FROM reference WHERE id < %d", noteRepeats, count)}, 0)
	}
	return slices.Concat(
		against(b.clean("the backlog", plain),
			b.byVkconf("ten times the backlog", tenfold, table{after: "SELECT r.* FROM reference r, generate_series(1, 10)"}, 0),
			b.byVkconf("256 partitions", spread, plain, 0), packed),
		against(large(b.rows/10_000), large(b.rows/2_500)))
}

var columnDefinitions = strings.Split(strings.Join(strings.Fields(orders.Columns), " "), ", ")

// renamed returns the columns of orders, each with a prefix to its name.
func renamed(prefix string) string {
	var definitions []string
	for _, definition := range columnDefinitions {
		name, typ, _ := strings.Cut(definition, " ")
		definitions = append(definitions, fmt.Sprintf(`"%s%s" %s`, prefix, name, typ))
	}
	return strings.Join(definitions, ", ")
}
