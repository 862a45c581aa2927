package sink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
)

// StoredOffset is the highest offset among rows that are compared with each other.
type StoredOffset struct {
	// Topic and Partition are nil where the comparison leaves them out.
	Topic     *string
	Partition *int32
	Offset    int64
}

// StoredOffsets looks at the columns that the values of the given names fill.
// It finds none unless the offset is the version or part of a unique key.
func (l *Layout) StoredOffsets(ctx context.Context, tx pgx.Tx, topic, partition, offset string) ([]StoredOffset, error) {
	topic, partition, offset = l.columnFilledBy(topic), l.columnFilledBy(partition), l.columnFilledBy(offset)
	compared := []string{topic, partition, offset}
	if i := slices.IndexFunc(l.table.uniqueKeys, func(k uniqueKey) bool { return slices.Contains(k.Columns, offset) }); i >= 0 {
		compared = l.table.uniqueKeys[i].Columns
	} else if offset == "" || l.method.Version != offset {
		return nil, nil
	}

	// A load that only appends may lack the right. What collides is then rejected, and so is kept.
	var mayRead bool
	if err := tx.QueryRow(ctx, "SELECT has_table_privilege($1::oid, 'SELECT')", l.table.oid).Scan(&mayRead); err != nil || !mayRead {
		return nil, err
	}
	value := func(column string) string {
		if column == "" || !slices.Contains(compared, column) {
			return "NULL"
		}
		return pg.Name(column)
	}
	rows, _ := tx.Query(ctx, fmt.Sprintf("SELECT %s::text, %s::integer, max(%s::bigint) FROM %s WHERE %[3]s IS NOT NULL GROUP BY 1, 2",
		value(topic), value(partition), value(offset), l.table.sqlName()))
	return pgx.CollectRows(rows, pgx.RowToStructByPos[StoredOffset])
}

// columnFilledBy returns the column that takes a value as it is, or "".
func (l *Layout) columnFilledBy(name string) string {
	for _, s := range l.slots {
		if s.column != nil && strings.EqualFold(s.name, name) {
			return s.column.Name
		}
	}
	for _, c := range l.computed {
		if strings.EqualFold(strings.Trim(c.sql, "() \n"), name) {
			return c.column.Name
		}
	}
	return ""
}
