package ingest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// partitionBy has a new table partitioned by a column, or else by the messages' timestamps, if its load creates partitions.
func (d *design) partitionBy(g *guess, name string) error {
	unit := g.spec.Write.Partitions.Unit
	if unit == "" {
		return nil
	}
	if name == "" && len(d.key) > 0 {
		return fmt.Errorf("a partitioned table's key must include the partition key; name a date or a time among (%s) with --partition-by", strings.Join(d.key, ", "))
	}
	name = cmp.Or(name, "kafka_timestamp")
	if len(g.spec.Columns) == 0 {
		d.addFilled(name)
	}
	i := d.find(name)
	if i < 0 {
		return fmt.Errorf("the new table has no column %.64q to be partitioned by; name a date or a time with --partition-by", name)
	}
	column := d.columns[i]
	switch sqlType, _, _ := strings.Cut(column.sqlType, "("); {
	case !slices.Contains([]string{"date", "timestamp", "timestamptz"}, sqlType) || strings.HasSuffix(column.sqlType, "[]"):
		return fmt.Errorf("--partition-by needs a date or a time, and the sample makes %s a column of type %s; name another, or create the table yourself", column.name, column.sqlType)
	case len(d.key) > 0 && !slices.Contains(d.key, column.name):
		return fmt.Errorf("a partitioned table's key must include the partition key, and (%s) lacks %s; if a row never changes it, add it with --key-columns",
			strings.Join(d.key, ", "), column.name)
	}
	d.partitionKey = column.name
	return nil
}
