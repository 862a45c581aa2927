package main

import (
	"context"
	"fmt"

	"github.com/vkconf/vkconf/internal/sandbox/orders"
)

// rangesWays load a table whose daily partitions exist, with and without --create-partitions.
func (b *bench) rangesWays() []*way {
	const daily = `
		DROP TABLE %[1]s; CREATE TABLE %[1]s (%[2]s) PARTITION BY RANGE (ts);
		DO $$DECLARE day date; BEGIN FOR day IN SELECT DISTINCT ts::date FROM reference LOOP
			EXECUTE format('CREATE TABLE %%I PARTITION OF %[1]s FOR VALUES FROM (%%L) TO (%%L)', '%[1]s_' || day, day, day + 1);
		END LOOP; END$$`
	into := func(name string, settings ...string) *way {
		w := b.byVkconf(name, b.ordersIn(orders.JSON), plain, 0, settings...)
		ready := w.ready
		w.ready = func(ctx context.Context, table string) (runner, error) {
			if err := b.exec(ctx, fmt.Sprintf(daily, table, orders.Columns)); err != nil {
				return nil, err
			}
			return ready(ctx, table)
		}
		return w
	}
	return against(into("partitioned"), into("--create-partitions day", `options => '{"create_partitions": "day"}'`))
}
