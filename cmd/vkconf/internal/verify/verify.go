// Package verify reads Kafka again, and compares it with a microbatch's history and rows.
//
// The database is read in one snapshot. A partition's history is a list of loaded
// ranges (rows of stream_stints), each an unbroken chain of frames. Each frame's counts
// are compared with its messages in Kafka, and with the target's rows. History,
// rows, rejects and messages all arrive in offset order, and are merged.
package verify

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// Options say which microbatch to verify, and how to reach what it reads.
type Options struct {
	DB         schema.DB
	Schema     schema.Schema
	Microbatch string
	Connect    pipeline.Connector
	// Registries are the process's client settings for each schema registry.
	Registries []map[string]string
}

// snapshots begins transactions that see one moment, and cannot write.
type snapshots struct{ schema.DB }

func (s snapshots) BeginTx(ctx context.Context, _ pgx.TxOptions) (pgx.Tx, error) {
	return s.DB.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly})
}

// Run returns a report for each partition. A mismatch is in the reports, and is no error.
func Run(ctx context.Context, options Options) (reports []*Report, err error) {
	err = options.Schema.Transact(ctx, snapshots{options.DB}, func(tx pgx.Tx) error {
		// The snapshot stays open while Kafka is read, and every cursor is read to its end.
		_, err := tx.Exec(ctx, "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL cursor_tuple_fraction = 1")
		if err != nil {
			return err
		}
		var id int64
		if err := tx.QueryRow(ctx, "SELECT _microbatch_named($1)", options.Microbatch).Scan(&id); err != nil {
			return err
		}
		m, err := schema.ReadMicrobatch(ctx, tx, id)
		if err != nil {
			return err
		}
		if reports, err = verify(ctx, tx, m, options); err != nil {
			return fmt.Errorf("microbatch %s: %w", m.Name, err)
		}
		return nil
	})
	return reports, err
}

func verify(ctx context.Context, tx pgx.Tx, m *schema.Microbatch, options Options) (reports []*Report, err error) {
	input, err := pipeline.ParseInput(m)
	if err != nil {
		return nil, err
	}
	w := &checker{compaction: map[string]*kind{}}
	if w.cluster, err = input.Connect(options.Connect); err != nil {
		return nil, err
	}
	defer w.cluster.Close()
	known, err := readHistory(ctx, tx, m.ID)
	if err != nil {
		return nil, err
	}
	partitions, err := locate(ctx, w.cluster, m, input, known)
	if err != nil {
		return nil, fmt.Errorf("cluster %s: %w", m.Cluster, err)
	}
	if len(partitions) == 0 {
		return nil, errors.New("it has read no topic, so there is nothing to verify")
	}
	if w.table, err = describeTable(ctx, tx, m, loader.Options{Registries: options.Registries}); err != nil {
		return nil, err
	}

	var ranges []*loadedRange
	for _, p := range partitions {
		p.checkTotals()
		p.chooseCheckable()
		w.table.chooseRows(p)
		ranges = append(ranges, p.ranges...)
		reports = append(reports, p.Report)
	}
	if w.frames, err = openFrames(ctx, tx, ranges); err != nil {
		return nil, err
	}
	if err := w.table.open(ctx, tx, ranges); err != nil {
		return nil, err
	}
	for _, s := range ranges {
		if err := w.checkRange(ctx, s); err != nil {
			return nil, err
		}
	}
	unknown, err := w.table.findUnexpected(ctx, tx, partitions)
	if err != nil {
		return nil, err
	}
	for _, p := range partitions {
		p.setStatus(p.next - p.bounds.Oldest)
	}
	return append(reports, unknown...), nil
}
