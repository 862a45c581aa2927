package sink

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
)

// ExpiredPartition is one that is to be dropped. DROP TABLE would lock out the parent's readers, so it is first
// detached concurrently, which takes several transactions. If those are cut short, the next call finds it again.
type ExpiredPartition struct {
	// Name is qualified, as SQL.
	Name string
	// Detach is a statement that must run outside a transaction, or is empty.
	Detach string
}

const selectDetached = `
SELECT format('%s.%I', c.relnamespace::regnamespace, c.relname), ''
FROM pg_catalog.pg_description JOIN pg_catalog.pg_class c ON c.oid = objoid JOIN pg_catalog.pg_class parent ON parent.relowner = c.relowner
WHERE classoid = c.tableoid AND objsubid = 0 AND description = $2 AND parent.oid = $1 AND NOT c.relispartition ORDER BY 1`

// ExpiredPartitions returns those that vkconf has created, and that end by the time that keptSince gives as SQL.
// It notes that in their comments, which tell them from one that a person has detached, so tx must commit first.
func ExpiredPartitions(ctx context.Context, tx pgx.Tx, table loadspec.Table, keptSince string) ([]ExpiredPartition, error) {
	p, err := describePartitioned(ctx, tx, table)
	if err != nil {
		return nil, err
	}
	since, err := p.keptSince(ctx, tx, keptSince)
	if err != nil {
		return nil, err
	}
	existing, err := p.readRanges(ctx, tx)
	if err != nil {
		return nil, err
	}
	expiredMark := fmt.Sprintf("%s It has expired from %s, and is being dropped.", partitionMark, p.sqlName())
	rows, _ := tx.Query(ctx, selectDetached, p.oid, expiredMark)
	expired, err := pgx.CollectRows(rows, pgx.RowToStructByPos[ExpiredPartition])
	if err != nil {
		return nil, err
	}
	var attached []ExpiredPartition
	for _, r := range existing {
		detach := fmt.Sprintf("ALTER TABLE %s DETACH PARTITION %s", p.sqlName(), r.Name)
		switch {
		case r.Detaching && r.Comment == expiredMark: // no other can be detached before it
			expired = append(expired, ExpiredPartition{r.Name, detach + " FINALIZE"})
		case !r.Detaching && r.To <= since && strings.Contains(r.Comment, partitionMark) && len(attached) < maxNewPartitions:
			if _, err := tx.Exec(ctx, "COMMENT ON TABLE "+r.Name+" IS "+pg.Literal(expiredMark)); err != nil {
				return nil, err
			}
			attached = append(attached, ExpiredPartition{r.Name, detach + " CONCURRENTLY"})
		}
	}
	return append(expired, attached...), nil
}
