// Package preview shows what a microbatch would make of its next messages. It
// loads them for real, in a short transaction that it rolls back.
package preview

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// Options say what to preview.
type Options struct {
	Microbatch string
	// Limit counts messages.
	Limit int64
	JSON  bool
	// TrustSQL holds the digests of other roles' SQL that the caller agrees to run.
	TrustSQL []string
	// Registries are the process's client settings for each schema registry.
	Registries []map[string]string
}

const (
	mostBytes = 16 << 20
	// attempts is how often a preview gives way to another session before it gives up.
	attempts = 3
)

// Run prints the rows and the rejects.
func Run(ctx context.Context, a *admin.Admin, options Options) error {
	for attempt := 1; ; attempt++ {
		m, positions, err := a.Microbatch(ctx, options.Microbatch)
		if err != nil {
			return err
		}
		t := &trial{Admin: a, Options: options, microbatch: m}
		switch err := t.prepare(ctx, positions); {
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

func (t *trial) prepare(ctx context.Context, positions []schema.Position) (err error) {
	if t.pipeline, err = pipeline.Parse(t.microbatch); err != nil {
		return err
	}
	t.spec = t.pipeline.Spec
	foreign, err := t.Schema.ForeignSQL(ctx, t.DB, t.microbatch)
	if err == nil {
		err = foreign.Check(t.TrustSQL)
	}
	if err != nil {
		return err
	}
	if t.runs, err = t.fetch(ctx, positions); err != nil {
		return err
	}
	return t.run(ctx)
}

// fetch reads the next messages or, if there are none, the last ones.
func (t *trial) fetch(ctx context.Context, positions []schema.Position) ([]*record.Run, error) {
	cluster, err := t.pipeline.Input.Connect(t.Kafka.Connect)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	ranges, err := t.pipeline.Pending(ctx, cluster, positions)
	if err != nil {
		return nil, err
	}
	if err := cluster.Check(ctx, ranges); err != nil {
		return nil, err
	}
	quota := Quota{Messages: t.Limit, Bytes: mostBytes}
	if runs, err := Fetch(ctx, cluster, ranges, quota); err != nil || len(runs) > 0 {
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
	return Fetch(ctx, cluster, ranges, quota)
}

func (t *trial) report(ctx context.Context, positions []schema.Position) error {
	name, n := t.microbatch.Name, t.result
	switch {
	case len(t.runs) == 0:
		t.Note(fmt.Sprintf("%s has no message to try yet. Its spec fits table %s.", name, t.spec.Table))
		return nil
	case t.caughtUp && t.microbatch.Started:
		t.Note(name + " has caught up, so these are its last messages again. Rows that they gave before may refuse them as duplicates.")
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
	_, now, err := t.Schema.Snapshot(ctx, t.DB, t.microbatch.ID)
	if err != nil {
		return err
	}
	if n.Rejected > 0 && !t.caughtUp && !slices.EqualFunc(positions, now, func(a, b schema.Position) bool { return a.Next == b.Next }) {
		t.Note("The scheduler went on loading meanwhile, so its rows may have refused these as duplicates.")
	}
	t.Note(fmt.Sprintf("Messages tried: %d. Records: %d would load, %d be rejected, %d be skipped. Nothing was committed.",
		n.Messages, n.Loaded, n.Rejected, n.Skipped))
	return nil
}
