package rejects

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/source"
)

// A page is replayed in one transaction, which may hold up the microbatch's batches.
const (
	pageRecords = 1000
	pageBytes   = 16 << 20
)

// page is records in the order in which they are replayed.
type page []pageRecord

type pageRecord struct {
	id            string
	at            source.Offset
	startsMessage bool
	// locator is nil if the reject has its payload.
	locator *sink.Locator
}

// front returns at most so many records. They end inside a message only if that alone has more.
func (p page) front(records int) page {
	if records >= len(p) {
		return p
	}
	for end := records; end > 0; end-- {
		if p[end].startsMessage {
			return p[:end]
		}
	}
	return p[:records]
}

// pages returns the records to replay, in pages of whole messages, and counts those that it
// skips. They are listed first so that a record that is rejected again is not replayed again.
func (p *replayer) pages(ctx context.Context) (pages []page, skipped Outcome, err error) {
	var filled int
	var last schema.RejectedRow
	add := func(row schema.RejectedRow) {
		switch {
		case !row.HasRecord:
			skipped.Rejected++
		case row.Reread && !p.force:
			skipped.Rejected++
			skipped.Reread++
		default:
			startsMessage := row.Message != last.Message
			if len(pages) == 0 || startsMessage && (len(pages[len(pages)-1]) >= pageRecords || filled >= pageBytes) {
				pages, filled = append(pages, nil), 0
			}
			if startsMessage && row.Locator != nil {
				filled += row.Locator.MessageBytes
			}
			at := source.Offset{Partition: source.Partition{Topic: row.Message.Topic, Number: row.Message.Partition}, Offset: row.Message.Offset}
			pages[len(pages)-1], filled, last = append(pages[len(pages)-1], pageRecord{row.ID, at, startsMessage, row.Locator}), filled+row.Bytes, row
		}
	}
	err = p.Schema.Transact(ctx, p.DB, func(tx pgx.Tx) error {
		if _, err := p.owner.LockRejects(ctx, tx); err != nil {
			return err
		}
		return p.owner.table.EachRow(ctx, tx, p.owner.Microbatch, p.committed, add)
	})
	return pages, skipped, err
}
