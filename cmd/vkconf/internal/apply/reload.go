package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// This file keeps a pipeline from loading what another, or an earlier one of its name, has put in its table.

// sharesTable reports whether another microbatch writes where this one does, or did.
func (o *object) sharesTable(p *schema.Progress) bool {
	return p.Table == o.table && p.MapSchema == o.values["map-schema"] && (p.ID != o.id || !p.DroppedAt.IsZero())
}

// hasRows is false if what a microbatch has loaded is known to be gone.
func hasRows(ctx context.Context, tx pgx.Tx, p *schema.Progress) (bool, error) {
	switch {
	case p.Transforms:
		return true, nil
	case p.Table == pipeline.MirrorTarget:
		return schema.MayHaveRows(ctx, tx, p.MirrorTables...)
	default:
		return schema.MayHaveRows(ctx, tx, p.Table)
	}
}

// resume gives a microbatch that comes back the offsets that it had, unless another has loaded its topics since.
func (r *run) resume(ctx context.Context, tx pgx.Tx, m *object) error {
	var last *schema.Progress
	for _, p := range r.progress {
		isNamed := strings.EqualFold(p.Name, m.name) || strings.EqualFold(p.Name, m.renamedFrom)
		if isNamed && !p.DroppedAt.IsZero() && m.sharesTable(p) && slices.ContainsFunc(p.Topics, m.reads) {
			last = p
		}
	}
	if last == nil {
		return nil
	}
	if kept, err := hasRows(ctx, tx, last); err != nil || !kept && len(last.Loaded) > 0 {
		m.note("the rows that it loaded before it was deleted are gone, so it starts anew")
		return err
	}
	isLater := func(p *schema.Progress) bool {
		return m.sharesTable(p) && p.StartedAt.After(last.DroppedAt) && slices.ContainsFunc(p.Loaded, m.reads)
	}
	if slices.ContainsFunc(r.progress, isLater) || !r.isSameCluster(ctx, m.cluster, last) {
		if len(last.Loaded) == 0 {
			m.note("it does not keep the offsets that it had before it was deleted")
		}
		return nil
	}
	m.note("it goes on from where it was deleted at %s", last.DroppedAt.UTC().Format(time.RFC3339))
	if m.values["dedupe-by"] != "" {
		m.note("it has forgotten the ids of dedupe_by, so a repeat of an earlier record is loaded")
	}
	err := schema.Resume(ctx, tx, m.id, last)
	last.ID, last.DroppedAt = m.id, time.Time{}
	return err
}

// isNewTopic is true of a topic that a microbatch has never loaded into its table.
func (r *run) isNewTopic(m *object, topic string) bool {
	if m.stored != nil && m.changesKey("table", "map_schema") {
		return m.reads(topic)
	}
	return m.reads(topic) && !slices.Contains(r.progressOf(m.id).Topics, topic) && (m.stored == nil || !m.stored.reads(topic))
}

// guardRivals refuses what is probably a rename with other changes: the old pipeline would go on beside the new one.
func (r *run) guardRivals(m *object) {
	for _, old := range r.outside {
		if old.kind != microbatches || old.table != m.table || old.values["map-schema"] != m.values["map-schema"] || !pipeline.ShareBroker(old.hosts(), m.hosts()) {
			continue
		}
		for _, topic := range slices.Concat(names(old.sources), names(m.sources), r.progressOf(old.id).Topics) {
			samePattern := m.stored == nil && slices.Contains(names(old.sources), topic) && slices.Contains(names(m.sources), topic)
			if samePattern || old.reads(topic) && r.isNewTopic(m, topic) {
				r.refuse(m, "", fmt.Sprintf("%s, which is not in the file, loads %s into the same table", old, topic),
					fmt.Sprintf("if this is its new name, add renamed_from: %s; if both are to run, put both in the file", old.name))
				return
			}
		}
	}
}

// guardReload refuses to load a topic that another microbatch has loaded into the table, and has given up.
func (r *run) guardReload(ctx context.Context, tx pgx.Tx, m *object) error {
	for _, p := range slices.Backward(r.progress) {
		live := r.stored.byID[microbatches][p.ID]
		i := slices.IndexFunc(p.Loaded, func(topic string) bool {
			givenUp := !p.DroppedAt.IsZero() || live != nil && live.wanted != nil && !live.wanted.reads(topic)
			return givenUp && m.sharesTable(p) && r.isNewTopic(m, topic)
		})
		if i < 0 {
			continue
		}
		if kept, err := hasRows(ctx, tx, p); err != nil {
			return err
		} else if kept {
			advice := "empty the table first, or check its start"
			if m.stored == nil && !p.DroppedAt.IsZero() && !strings.EqualFold(p.Name, m.name) && !strings.EqualFold(p.Name, m.renamedFrom) {
				advice = "to go on from its offsets, add renamed_from: " + p.Name
			} else if m.stored != nil {
				advice = "keep the topic in a pipeline of that name"
			}
			r.refuse(m, m.sourcesKey(), fmt.Sprintf("pipeline %s has loaded topic %s into the same table, so those messages could be loaded twice", p.Name, p.Loaded[i]), advice)
			return nil
		}
	}
	return nil
}
