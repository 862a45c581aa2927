package sink

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/vkconf/vkconf/internal/pg"
)

// partitionMark is the comment of a partition that retention may drop.
const partitionMark = "Created by vkconf, which drops it after any --partition-retention."

//go:embed partitions_create.sql
var createPartitionBlock string

var nameFormats = map[string]string{"hour": "_YYYY_MM_DD_HH24", "day": "_YYYY_MM_DD", "week": "_YYYY_MM_DD", "month": "_YYYY_MM"}

// Where the clocks go back at midnight, the server takes the second midnight, and a time just after the first is in the day before.
const selectPeriod = `
SELECT %[1]s, %[2]s, to_char(start, $3)
FROM (SELECT $1::text::%[3]s, ('1 ' || $2)::interval) AS given (key, step),
     LATERAL (SELECT date_trunc($2, %[4]s)) AS cut (start_of_unit),
     LATERAL (SELECT CASE WHEN %[5]s > key THEN start_of_unit - step ELSE start_of_unit END) AS period (start)`

// selectFreeName cuts the table's name, and never the suffix, to the 63 bytes of a name.
const selectFreeName = `
SELECT format('%s.%I', parent.relnamespace::regnamespace, name)
FROM pg_catalog.pg_class parent, generate_series(1, 99) AS n, concat($2::text, '_' || nullif(n, 1)) AS suffix,
     LATERAL (SELECT left(parent.relname, size) || suffix FROM generate_series(1, 63) AS size
              WHERE octet_length(left(parent.relname, size) || suffix) <= 63 ORDER BY size DESC LIMIT 1) AS fitting (name)
WHERE parent.oid = $1 AND to_regclass(format('%s.%I', parent.relnamespace::regnamespace, name)) IS NULL
  AND to_regtype(format('%s.%I', parent.relnamespace::regnamespace, name)) IS NULL
LIMIT 1`

// createPartition creates the partition of a key's hour, day, week or month, less what its neighbours take of that.
func (w *Writer) createPartition(ctx context.Context, key moment, before, after ranges) (r partitionRange, err error) {
	unit, keyType := w.method.Partitions.Unit, w.partitioned.keyType
	toLocal, toKey := "key::timestamp", func(local string) string { return "(" + local + ")::" + keyType }
	if unit == "hour" && keyType == "timestamptz" { // a local hour may come twice
		toLocal, toKey = "key AT TIME ZONE 'UTC'", func(local string) string { return "((" + local + ") AT TIME ZONE 'UTC')" }
	}
	var suffix string
	period := fmt.Sprintf(selectPeriod, momentOf(toKey("start")), momentOf(toKey("start + step")), keyType, toLocal, toKey("start_of_unit"))
	if err := w.tx.QueryRow(ctx, period, key.String(), unit, nameFormats[unit]).Scan(&r.From, &r.To, &suffix); err != nil {
		return r, err
	}
	if len(before) > 0 {
		r.From = max(r.From, before[len(before)-1].To)
	}
	if len(after) > 0 {
		r.To = min(r.To, after[0].From)
	}
	if err := w.tx.QueryRow(ctx, selectFreeName, w.table.oid, suffix).Scan(&r.Name); err != nil {
		return r, err
	}
	declarations := fmt.Sprintf("DECLARE parent_oid oid = %d; child text = %s; bounds text = %s; mark text = %s;\n",
		w.table.oid, pg.Literal(r.Name), pg.Literal(fmt.Sprintf("FROM ('%s') TO ('%s')", r.From, r.To)), pg.Literal(partitionMark))
	return r, w.exec(ctx, "DO "+pg.Literal(declarations+createPartitionBlock))
}
