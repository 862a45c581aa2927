package schema

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/params"
)

// FindMicrobatch returns the id of the microbatch of a name, in any letter case.
// The transaction is one that [Schema.Transact] began.
func FindMicrobatch(ctx context.Context, tx pgx.Tx, name string) (int64, error) {
	var ids []int64
	var names []string
	err := tx.QueryRow(ctx, "SELECT array_agg(id ORDER BY microbatch), array_agg(microbatch ORDER BY microbatch) FROM stream_microbatches").Scan(&ids, &names)
	if err != nil {
		return 0, err
	}
	for i, each := range names {
		if strings.EqualFold(each, name) {
			return ids[i], nil
		}
	}
	return 0, fmt.Errorf("%w (vkconf microbatch --create adds one)", params.Unknown("microbatch", name, names))
}

// SnapshotByName is [Schema.Snapshot] for the microbatch of a name.
func (s Schema) SnapshotByName(ctx context.Context, db DB, name string) (*Microbatch, []Position, error) {
	var id int64
	err := s.Transact(ctx, db, func(tx pgx.Tx) (err error) {
		id, err = FindMicrobatch(ctx, tx, name)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	return s.Snapshot(ctx, db, id)
}
