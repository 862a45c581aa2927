package replay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/load"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/internal/target"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/schema"
)

// A page is replayed in one transaction, which may hold up the microbatch's batches.
const (
	pageRecords = 1000
	pageBytes   = 16 << 20
)

// Replay runs the selected records through today's spec and table. Those that
// load, or that a rule skips, leave the rejects table; the others get their new reason.
func (r *Rejects) Replay(ctx context.Context, force bool) (total load.Counts, err error) {
	err = r.each(ctx, func(m *schema.Microbatch, table string) error {
		spec, err := scheduler.Check(m)
		if err != nil {
			return err
		}
		spec.AbortOnError, spec.RejectMax = false, 0
		// As in scheduler.ReadingOf, which needs a source that a replay can do without.
		m.MessageMaxBytes = int(params.Read(spec.Source).Count("message_max_bytes", int64(m.MessageMaxBytes)))
		pages, err := r.pages(ctx, m, table)
		if err != nil {
			return err
		}
		p := replayer{Rejects: r, microbatch: m, spec: spec, table: table, force: force}
		for _, page := range pages {
			counts, err := p.replayEvolving(ctx, page)
			if err != nil {
				return fmt.Errorf("microbatch %s, after %d records: %w", m.Name, total.Records(), err)
			}
			total.Add(counts)
		}
		return nil
	})
	return total, err
}

// pages returns the places of the records to replay, in Kafka's order. Listing
// them first keeps those that are rejected again from coming round again.
func (r *Rejects) pages(ctx context.Context, m *schema.Microbatch, table string) ([][]string, error) {
	var pages [][]string
	var place string
	var size, filled int
	rows, _ := r.DB.Query(ctx, "SELECT ctid::text, coalesce(octet_length(rejected_bytes), 0) FROM "+table+" WHERE "+selection+
		" AND record_ordinal >= 0 ORDER BY "+kafkaOrder, m.Name, r.Before)
	_, err := pgx.ForEachRow(rows, []any{&place, &size}, func() error {
		if len(pages) == 0 || len(pages[len(pages)-1]) == pageRecords || filled >= pageBytes {
			pages, filled = append(pages, nil), 0
		}
		pages[len(pages)-1], filled = append(pages[len(pages)-1], place), filled+size
		return nil
	})
	return pages, err
}

const kafkaOrder = "kafka_topic, kafka_partition, kafka_offset, record_ordinal"

type replayer struct {
	*Rejects
	microbatch *schema.Microbatch
	spec       *loadspec.Spec
	table      string
	force      bool
}

// replayEvolving replays a page, and first adds the columns that the microbatch would add for it.
func (p *replayer) replayEvolving(ctx context.Context, page []string) (counts load.Counts, err error) {
	var lacking []target.NewColumn
	for {
		err = pg.Transact(ctx, p.DB, pgx.ReadCommitted, func(tx pgx.Tx) (err error) {
			for _, column := range lacking {
				if err := target.AddColumn(ctx, tx, p.spec.Table, column); err != nil {
					return err
				}
			}
			counts, err = p.replay(ctx, tx, page)
			return err
		})
		more, evolves := errors.AsType[*load.NewColumnsError](err)
		if !evolves {
			return counts, err
		}
		lacking = append(lacking, more.Columns...)
	}
}

func (p *replayer) replay(ctx context.Context, tx pgx.Tx, page []string) (load.Counts, error) {
	input := new(records)
	m := p.microbatch
	plan, err := load.Prepare(ctx, tx, p.spec, load.Options{
		Name: m.Name, MessageMaxBytes: m.MessageMaxBytes, BatchDuration: time.Minute, Registries: p.Registries,
		Deletions: &target.Deletions{Schema: string(p.Schema), Microbatch: m.ID, Hold: m.HoldsDeletions},
		Replayed:  input.rejection, Force: p.force,
	})
	if err != nil {
		return load.Counts{}, err
	}
	if plan.Keyed {
		// A batch must not delete a key between our look at the deletions and our commit.
		_, err := tx.Exec(ctx, "SELECT FROM "+pg.Name(string(p.Schema), "stream_offsets")+
			" WHERE microbatch = $1 ORDER BY source_name, source_partition FOR NO KEY UPDATE", m.ID)
		if err != nil {
			return load.Counts{}, err
		}
	}
	if err := input.take(ctx, tx, p.table, m.Name, p.Before, page); err != nil {
		return load.Counts{}, err
	}
	stream := plan.Start(ctx, input)
	defer stream.Close()
	result, err := stream.Drain(ctx, tx, nil)
	if err != nil {
		return load.Counts{}, err
	}
	return result.Counts, nil
}
