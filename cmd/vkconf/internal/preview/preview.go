// Package preview shows what a microbatch would make of its next messages. It
// loads them for real, in a short transaction that it rolls back.
package preview

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/sample"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/source"
)

// Options say what to preview.
type Options struct {
	DB         *pgxpool.Pool
	Schema     schema.Schema
	Connect    pipeline.Connector
	Microbatch string
	// Limit counts messages.
	Limit int64
	JSON  bool
	// TrustSQL holds the digests of other roles' SQL that the caller agrees to run.
	TrustSQL []string
	// Registries are the process's client settings for each schema registry.
	Registries []map[string]string

	Out  io.Writer
	Note func(message string)
}

const (
	maxBytes = 16 << 20
	// attempts is how many times a preview tries to get its locks.
	attempts = 3
)

// Run prints the rows and the rejects.
func Run(ctx context.Context, options Options) error {
	for attempt := 1; ; attempt++ {
		m, positions, err := options.Schema.SnapshotByName(ctx, options.DB, options.Microbatch)
		if err != nil {
			return err
		}
		t := &trial{Options: options}
		switch err := t.prepare(ctx, m, positions); {
		case err == nil:
			return t.report(ctx, positions)
		case pg.Code(err) != pgerrcode.LockNotAvailable:
			return fmt.Errorf("microbatch %s: %w", m.Name, err)
		case attempt == attempts:
			return fmt.Errorf("microbatch %s: another session holds a lock on table %s or on these rows, and a test does not wait; "+
				"try again, or pause the microbatch with microbatch --update --enabled false", m.Name, m.Stored.Table)
		}
	}
}

func (t *trial) prepare(ctx context.Context, m *schema.Microbatch, positions []schema.Position) (err error) {
	if t.pipeline, err = pipeline.Parse(m); err != nil {
		return err
	}
	foreign, err := t.Schema.ForeignSQL(ctx, t.DB, m)
	if err == nil {
		err = foreign.Check(t.TrustSQL)
	}
	if err != nil {
		return err
	}
	cluster, err := t.pipeline.Input.Connect(t.Connect)
	if err != nil {
		return err
	}
	defer cluster.Close()
	if t.runs, err = t.fetch(ctx, cluster, positions); err != nil {
		return err
	}
	return pipeline.WithNewColumns(func(needed []sink.NewColumn) error {
		t.added = needed
		return t.run(ctx)
	})
}

// fetch reads the next messages or, if there are none, the last ones.
func (t *trial) fetch(ctx context.Context, cluster *source.Cluster, positions []schema.Position) ([]*record.Run, error) {
	ranges, err := t.pipeline.Pending(ctx, cluster, positions)
	if err != nil {
		return nil, err
	}
	if err := cluster.Check(ctx, ranges); err != nil {
		return nil, err
	}
	t.merge = loader.Merge{Starts: map[source.Partition]int64{}, Cluster: cluster}
	for _, r := range ranges {
		t.merge.Starts[r.Partition] = r.Start
	}
	quota := sample.Quota{Messages: t.Limit, Bytes: maxBytes}
	if runs, err := sample.Fetch(ctx, cluster, ranges, quota); err != nil || len(runs) > 0 {
		return runs, err
	}

	partitions := make([]source.Partition, len(ranges))
	for i, r := range ranges {
		partitions[i] = r.Partition
	}
	bounds, err := cluster.Bounds(ctx, partitions)
	if err != nil {
		return nil, err
	}
	for i, r := range ranges {
		ranges[i].Start, ranges[i].LeaderEpoch = bounds[r.Partition].Oldest, -1
	}
	t.caughtUp, quota.Newest = true, true
	t.pipeline.ForgetIDs() // or all of them would be duplicates
	t.merge.Cluster = nil  // a truncate among them has been dealt with
	return sample.Fetch(ctx, cluster, ranges, quota)
}

func (t *trial) report(ctx context.Context, positions []schema.Position) error {
	name, n := t.pipeline.Name, t.result
	switch {
	case len(t.runs) == 0:
		t.Note(fmt.Sprintf("%s has no message to try yet. Its spec fits table %s.", name, t.pipeline.Spec.Table))
		return nil
	case t.caughtUp && t.pipeline.Started:
		t.Note(name + " has caught up, so these are its last messages again. They may be rejected as duplicates of the rows that they loaded before.")
	case t.caughtUp:
		t.Note(name + " will start after all that is in Kafka now, so these are the last messages, which it will not load.")
	}
	if _, err := t.printed.WriteTo(t.Out); err != nil {
		return err
	}
	if t.caveat != "" {
		t.Note(t.caveat)
	}
	for _, column := range t.added {
		t.Note(fmt.Sprintf("The column %q %s would be added.", column.Name, column.Type))
	}
	if len(n.Unmatched) > 0 {
		t.Note("No column takes the fields " + strings.Trim(fmt.Sprintf("%.64q", n.Unmatched), "[]") + ".")
	}
	if n.Altered > 0 {
		t.Note(fmt.Sprintf("Values that a rule would cut, strip or make NULL: %d.", n.Altered))
	}
	_, now, err := t.Schema.Snapshot(ctx, t.DB, t.pipeline.ID)
	if err != nil {
		return err
	}
	if n.Rejected > 0 && !t.caughtUp && !slices.EqualFunc(positions, now, func(a, b schema.Position) bool { return a.Next == b.Next }) {
		t.Note("The scheduler kept loading during the test, so these may have been rejected as duplicates of its rows.")
	}
	t.Note(fmt.Sprintf("Messages tried: %d. Records: %d would load, %d be rejected, %d be skipped. Nothing was committed.",
		n.Messages, n.Loaded, n.Rejected, n.Skipped))
	return nil
}
