package rejects

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
)

// sameAs is the kafka_headers of a reject whose message's large parts are stored once, with a later reject.
type sameAs struct {
	RowNumber int64 `json:"same_as_row_number"`
	// SharedBytes is how much of the start of that one's rejected_bytes comes before this one's.
	SharedBytes int `json:"shared_bytes"`
}

// restoreShared gives such rejects their headers, key and framing back.
func (p *replayer) restoreShared(ctx context.Context, tx pgx.Tx, taken []*storedReject) (err error) {
	known := map[rejectID]*storedReject{}
	for _, r := range taken {
		known[r.id] = r
	}
	for _, r := range taken {
		if r.sameAs == nil {
			continue
		}
		id := r.id
		if id.number = r.sameAs.RowNumber; known[id] == nil { // the page ends inside the message
			if known[id], err = p.readReject(ctx, tx, id); err != nil {
				return err
			}
		}
		whole, own, shared := &known[id].message, &r.message, r.sameAs.SharedBytes
		if known[id].sameAs != nil || shared < 0 || shared > len(whole.Value) {
			return p.errPartsLost(id)
		}
		if own.Headers = whole.Headers; own.Key == nil {
			own.Key = whole.Key
		}
		if shared > 0 {
			own.Value = slices.Concat(whole.Value[:shared], own.Value)
		}
	}
	return nil
}

func (p *replayer) readReject(ctx context.Context, tx pgx.Tx, id rejectID) (*storedReject, error) {
	rows, _ := tx.Query(ctx, "SELECT '', "+storedColumns+" FROM "+p.owner.table.Name+
		" WHERE (kafka_topic, kafka_partition, kafka_offset, transaction_id, row_number) = ($1, $2, $3, $4, $5) LIMIT 1",
		id.topic, id.partition, id.offset, id.transaction, id.number)
	r, err := pgx.CollectOneRow(rows, scanReject)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, p.errPartsLost(id)
	}
	return r, err
}

func (p *replayer) errPartsLost(id rejectID) error {
	return fmt.Errorf("the rejects of %s|%d, offset %d, cannot be replayed, since the one with the message's headers (row_number %d) has been deleted or changed; "+
		"put it back, or remove them with: DELETE FROM %s WHERE transaction_id = %d AND kafka_headers -> 'same_as_row_number' = '%[4]d'",
		id.topic, id.partition, id.offset, id.number, p.owner.table.Name, id.transaction)
}
