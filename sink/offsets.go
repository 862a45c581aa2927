package sink

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
)

// OffsetComparison is a unique key or a version that holds the messages' offsets.
type OffsetComparison struct {
	// Topic and Partition are the columns that it includes for those, or "".
	Topic, Partition string
	// Offset is the column, or "" if an expression makes something else of the offset.
	Offset string
	// OnlyPosition is true of a key that has no other columns.
	OnlyPosition bool

	table *Table
}

// OffsetComparison looks at the columns that the values of the given names fill. In an append
// it heeds only a key that is the position alone: any other collision is a reject, and is kept.
func (l *Layout) OffsetComparison(topic, partition, offset string) *OffsetComparison {
	c := &OffsetComparison{Topic: l.ColumnHolding(topic), Partition: l.ColumnHolding(partition), Offset: l.ColumnHolding(offset), table: l.table}
	for _, key := range l.table.uniqueKeys {
		if !slices.Contains(key.Columns, c.Offset) {
			continue
		}
		c.OnlyPosition = !slices.ContainsFunc(key.Columns, func(name string) bool { return name != c.Topic && name != c.Partition && name != c.Offset })
		if c.OnlyPosition || l.method.Keyed {
			for _, column := range []*string{&c.Topic, &c.Partition} {
				if !slices.Contains(key.Columns, *column) {
					*column = ""
				}
			}
			return c
		}
	}
	if l.versionIsOffset {
		if l.ignoresVersion {
			return nil
		}
		return c
	}
	mentionsOffset := regexp.MustCompile(`(?i)\b` + offset + `\b`)
	for _, computed := range l.computed {
		if name := computed.column.Name; (name == l.method.Version || slices.Contains(l.method.Key, name)) && mentionsOffset.MatchString(computed.sql) {
			return &OffsetComparison{table: l.table}
		}
	}
	return nil
}

// ColumnHolding returns the column that takes a value as it is, or "".
func (l *Layout) ColumnHolding(name string) string {
	plain := regexp.MustCompile(`(?i)^[(\s]*` + name + `[)\s]*(::\s*\w+[)\s]*)?$`)
	for _, s := range l.slots {
		if s.column != nil && plain.MatchString(s.name) {
			return s.column.Name
		}
	}
	for _, c := range l.computed {
		if plain.MatchString(c.sql) {
			return c.column.Name
		}
	}
	return ""
}

// Highest returns, for each partition, the highest offset from a given one on that its messages
// would be compared with, or -1. Where the table does not show its offsets, any row counts.
func (c *OffsetComparison) Highest(ctx context.Context, tx pgx.Tx, topics []string, partitions []int32, from []int64) ([]int64, error) {
	// A load that only appends may not be able to read.
	var mayRead bool
	err := tx.QueryRow(ctx, `SELECT has_any_column_privilege($1::oid, 'SELECT') AND NOT EXISTS (
		SELECT FROM unnest($2::text[]) AS name WHERE CASE WHEN name <> '' THEN NOT has_column_privilege($1::oid, name, 'SELECT') END)`,
		c.table.oid, []string{c.Topic, c.Partition, c.Offset}).Scan(&mayRead)
	if err != nil || !mayRead {
		return slices.Repeat([]int64{-1}, len(from)), err
	}

	offset, match := "p.start", "true"
	if c.Offset != "" {
		offset = "t." + pg.Name(c.Offset) + "::bigint"
		match = offset + " >= p.start"
	}
	if c.Topic != "" {
		match += " AND t." + pg.Name(c.Topic) + "::text = p.topic"
	}
	if c.Partition != "" {
		match += " AND t." + pg.Name(c.Partition) + "::integer = p.number"
	}
	// Without an index this reads the whole table, once for each topic.
	if _, err := tx.Exec(ctx, "SET LOCAL statement_timeout = 0"); err != nil {
		return nil, err
	}
	rows, _ := tx.Query(ctx, fmt.Sprintf(`
		WITH p AS (SELECT * FROM unnest($1::text[], $2::integer[], $3::bigint[]) WITH ORDINALITY AS given (topic, number, start, place))
		SELECT coalesce(highest, -1) FROM p LEFT JOIN (SELECT place, max(%s) AS highest FROM p JOIN %s t ON %s GROUP BY place) AS found USING (place)
		ORDER BY place`, offset, c.table.sqlName(), match), topics, partitions, from)
	return pgx.CollectRows(rows, pgx.RowTo[int64])
}
