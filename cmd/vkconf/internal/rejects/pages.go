package rejects

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/schema"
)

// A page is replayed in one transaction, which may hold up the microbatch's batches.
const (
	pageRecords = 1000
	pageBytes   = 16 << 20
)

// pages returns the ctids of the records to replay, in Kafka's order, and counts those that it
// skips. They are listed first so that a record that is rejected again is not replayed again.
func (p *replayer) pages(ctx context.Context) (pages [][]string, skipped Outcome, err error) {
	var filled int
	add := func(row schema.RejectedRow) {
		switch {
		case !row.HasRecord:
			skipped.Rejected++
		case row.Reread && !p.force:
			skipped.Rejected++
			skipped.Reread++
		default:
			if len(pages) == 0 || len(pages[len(pages)-1]) == pageRecords || filled >= pageBytes {
				pages, filled = append(pages, nil), 0
			}
			pages[len(pages)-1], filled = append(pages[len(pages)-1], row.CTID), filled+row.Bytes
		}
	}
	err = p.Schema.Transact(ctx, p.DB, func(tx pgx.Tx) error {
		if _, err := p.owner.LockRejects(ctx, tx); err != nil {
			return err
		}
		return p.owner.table.EachRow(ctx, tx, p.owner.Microbatch, p.Before, p.committed, add)
	})
	return pages, skipped, err
}
