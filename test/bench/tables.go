package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/vkconf/vkconf/internal/sandbox/orders"
)

// indexesWays load tables with a primary key and two more indexes. The keys of one index are random in the first, and of two in the second.
func (b *bench) indexesWays() (ways []*way) {
	for _, t := range [][]string{{"id", "customer_id", "ts"}, {"session", "sku", "ts"}} {
		into := table{columns: orders.Columns + ", PRIMARY KEY (" + t[0] + ")", indexes: t[1:], after: allOrders}
		ways = slices.Concat(ways, against(b.floor("floor, keyed by "+t[0], into, b.rows), b.clean("vkconf, keyed by "+t[0], into)))
	}
	return ways
}

// dailyWays load 30 daily partitions that exist, one after another and all at once.
func (b *bench) dailyWays() []*way {
	const days = 30
	into := func(name, daySQL string, day func(orders.Order) int64) (table, topic) {
		stored := fmt.Sprintf(`SELECT id, date_trunc('day', first, 'UTC') + (ts AT TIME ZONE 'UTC')::time::interval + (%s) * interval '24 h' AS ts,
			customer_id, sku, qty, price, country, paid, session, note FROM reference, (SELECT min(ts) FROM reference) AS earliest (first)`, daySQL)
		return table{daily: true, after: stored}, jsonTopic(name, b.rows, func(id int64) []byte {
			order, first := orders.Numbered(id), orders.Numbered(0).Time
			order.Time = first.Add(order.Time.Sub(first)%(24*time.Hour)).AddDate(0, 0, int(day(order)))
			return orders.JSON.Encode(order)
		})
	}
	inOrder, orderedTopic := into("days_in_order", fmt.Sprintf("id * %d / %d", days, b.rows), func(o orders.Order) int64 { return o.ID * days / b.rows })
	mixed, mixedTopic := into("days_mixed", fmt.Sprint("customer_id % ", days), func(o orders.Order) int64 { return int64(o.Customer % days) })
	return slices.Concat(
		against(b.floor("floor, in order", inOrder, b.rows), b.byVkconf("vkconf, in order", orderedTopic, inOrder, 0),
			b.byVkconf("vkconf, --create-partitions day", orderedTopic, inOrder, 0, `options => '{"create_partitions": "day"}'`)),
		against(b.floor("floor, mixed", mixed, b.rows), b.byVkconf("vkconf, mixed", mixedTopic, mixed, 0)))
}
