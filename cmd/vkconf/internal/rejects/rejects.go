// Package rejects reads, replays and prunes a microbatch's rejected records.
package rejects

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// Rejects selects rejected records.
type Rejects struct {
	DB     *pgxpool.Pool
	Schema schema.Schema
	// Microbatch is empty for all.
	Microbatch string
	// RejectFilter must not search in a replay, which takes all the rejects of a message.
	schema.RejectFilter
	// TrustSQL holds the digests of other roles' SQL that the caller agrees to run.
	TrustSQL []string
	// Registries are the process's client settings for each schema registry.
	Registries []map[string]string
	// Connect is used only to replay rejects that have no payload.
	Connect pipeline.Connector
}

// owner is a microbatch that has a rejects table.
type owner struct {
	*schema.Microbatch
	// table has only the selected rows as its own, and all has the condition for the others too.
	table   *schema.RejectsTable
	all     string
	foreign schema.ForeignSQL
}

// explain adds the fix to the error of a DELETE from a published table that has no replica identity.
func (o *owner) explain(err error) error {
	if pg.Code(err) == pgerrcode.ObjectNotInPrerequisiteState {
		return fmt.Errorf("%w; as the table's owner, run: ALTER TABLE %s REPLICA IDENTITY FULL", err, o.table.Name)
	}
	return err
}

// each calls visit for each selected microbatch whose rejects table exists.
func (r *Rejects) each(ctx context.Context, visit func(*owner) error) error {
	var ids []int64
	err := r.Schema.Transact(ctx, r.DB, func(tx pgx.Tx) error {
		if r.Microbatch != "" {
			if _, err := tx.Exec(ctx, "SELECT _microbatch_named($1)", r.Microbatch); err != nil {
				return err
			}
		}
		return tx.QueryRow(ctx, `SELECT ARRAY(SELECT id FROM stream_microbatches m
			WHERE lower($1) IN ('', lower(microbatch)) AND _rejects_table(m) IS NOT NULL ORDER BY microbatch)`, r.Microbatch).Scan(&ids)
	})
	if err != nil {
		return err
	}
	for _, id := range ids {
		o, err := r.readOwner(ctx, id)
		if err == nil {
			err = visit(o)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readOwner fails if the rejects table itself would run another role's SQL.
func (r *Rejects) readOwner(ctx context.Context, id int64) (*owner, error) {
	o := new(owner)
	err := r.Schema.Transact(ctx, r.DB, func(tx pgx.Tx) (err error) {
		if o.Microbatch, err = schema.ReadMicrobatch(ctx, tx, id); err != nil {
			return err
		}
		if o.table, err = schema.FindRejectsTable(ctx, tx, id); err != nil || o.table == nil {
			return cmp.Or(err, fmt.Errorf("microbatch %s: its rejects table, %s, does not exist", o.Name, o.Stored.Rejects))
		}
		o.all = o.table.Own
		if err := o.table.Narrow(ctx, tx, r.RejectFilter); err != nil {
			return err
		}
		if o.foreign, err = r.Schema.ForeignSQL(ctx, tx, o.Microbatch); err != nil {
			return err
		}
		if o.foreign.InRejectsTable() {
			return o.checkTrust(r.TrustSQL)
		}
		return nil
	})
	return o, err
}

func (o *owner) checkTrust(digests []string) error {
	if err := o.foreign.Check(digests); err != nil {
		return fmt.Errorf("microbatch %s: %w", o.Name, err)
	}
	return nil
}

// allowDeletes gives a table that was made by hand a replica identity, if this role may.
func (r *Rejects) allowDeletes(ctx context.Context, o *owner) error {
	_, err := r.DB.Exec(ctx, "SELECT "+pg.Name(string(r.Schema), "_set_replica_identity")+"($1::text::regclass)", o.table.Name)
	return err
}

// Delete removes the selected records, and returns how many they were.
func (r *Rejects) Delete(ctx context.Context) (total int64, err error) {
	err = r.each(ctx, func(o *owner) error {
		for {
			if err := r.allowDeletes(ctx, o); err != nil {
				return err
			}
			var deleted int64
			err := pg.Transact(ctx, r.DB, pgx.ReadCommitted, func(tx pgx.Tx) (err error) {
				deleted, err = o.DeleteRejects(ctx, tx, o.table)
				return err
			})
			if total += deleted; !errors.Is(err, schema.ErrStale) {
				return o.explain(err)
			}
			if o, err = r.readOwner(ctx, o.ID); err != nil {
				return err
			}
		}
	})
	return total, err
}

// CountOmitted counts the microbatches' rejects that have no payload to search.
func (r *Rejects) CountOmitted(ctx context.Context) (total int64, err error) {
	err = r.each(ctx, func(o *owner) error {
		return r.DB.QueryRow(ctx, "SELECT count(*) + $1 FROM "+o.table.Name+" WHERE "+o.all+" AND jsonb_typeof(kafka_headers -> 'omitted') = 'object'", total).Scan(&total)
	})
	return total, err
}
