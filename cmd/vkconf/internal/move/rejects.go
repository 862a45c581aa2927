package move

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/schema"
)

// rejects are what a move must know of a microbatch's rejects. The table is nil if it does not exist.
type rejects struct {
	*schema.RejectsTable
	// withoutPayload counts those that a replay would fetch from Kafka, and reread those whose offsets were read again.
	withoutPayload, reread int64
	hasRowKey              bool
}

func readRejects(ctx context.Context, tx pgx.Tx, m *schema.Microbatch) (r rejects, err error) {
	if r.RejectsTable, err = schema.FindRejectsTable(ctx, tx, m.ID); r.RejectsTable == nil {
		return r, err
	}
	err = tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_attribute WHERE (attrelid, attname) = ($1::text::regclass, 'row_key'))", r.Name).Scan(&r.hasRowKey)
	if err != nil {
		return r, err
	}
	err = r.EachRow(ctx, tx, m, nil, func(row schema.RejectedRow) {
		if row.Locator != nil {
			r.withoutPayload++
		}
		if row.Reread {
			r.reread++
		}
	})
	return r, err
}

// checkRejects refuses the rejects that a replay can deal with only by the old cluster's offsets.
func (s *survey) checkRejects(j *job) {
	if count := j.rejects.withoutPayload; count > 0 {
		s.refuse("microbatch %s has %d rejects with no payload, which only the old cluster has at their offsets; replay or delete them first, with vkconf rejects", j.Name, count)
	}
	if count := j.rejects.reread; count > 0 {
		s.refuse("microbatch %s has %d rejects from before a rewind, which a replay after the move would load twice; delete the rejects up to the time of the rewind first, with vkconf rejects", j.Name, count)
	}
}
