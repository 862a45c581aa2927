package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// This file refuses the changes that could load messages twice, or leave some out.

func (r *run) isForced(o *object) bool {
	return slices.ContainsFunc(r.Force, func(name string) bool { return strings.EqualFold(name, o.name) })
}

// refuse reports a risk, unless the user has accepted it for this microbatch.
func (r *run) refuse(m *object, key, risk, advice string) {
	if r.isForced(m) {
		m.note("forced: %s", risk)
	} else {
		r.file.about(m, key, "%s; %s. To apply it as it is, add %s", risk, advice, forceFlag(m))
	}
}

func forceFlag(m *object) string {
	if strings.Trim(strings.ToLower(m.name), "abcdefghijklmnopqrstuvwxyz0123456789_.-") == "" {
		return "--force " + m.name
	}
	return "--force '" + strings.ReplaceAll(m.name, "'", `'\''`) + "'"
}

// progressOf returns that of a microbatch which is not deleted. It is empty if that has no offsets.
func (r *run) progressOf(id int64) *schema.Progress {
	if i := slices.IndexFunc(r.progress, func(p *schema.Progress) bool { return p.ID == id && p.DroppedAt.IsZero() }); i >= 0 {
		return r.progress[i]
	}
	return &schema.Progress{}
}

func (r *run) hasStarted(id int64) bool { return !r.progressOf(id).StartedAt.IsZero() }

// guardRemovals comes before anything is written.
func (r *run) guardRemovals() error {
	isBare := len(r.file.objects[microbatches])+len(r.file.objects[exports]) == 0
	for _, old := range r.removed {
		switch {
		case old.kind != microbatches && old.kind != exports || r.isForced(old):
		case isBare:
			return fmt.Errorf("%s has no pipeline, mirror or export, so --prune would delete them all; if you mean that, name each, as in %s", r.file.path, forceFlag(old))
		case old.kind == microbatches && r.progressOf(old.id).HoldsDeletions:
			return fmt.Errorf("%s still holds deletions for its table; wait until they are carried out, or add %s", old, forceFlag(old))
		}
	}
	return nil
}

// guardClusters refuses to take offsets to another Kafka cluster. It comes before anything is written, since it may ask Kafka.
func (r *run) guardClusters(ctx context.Context) {
	for _, old := range r.stored.objects[microbatches] {
		m, cluster := old.wanted, (*object)(nil)
		if m != nil {
			cluster = m.cluster
		} else if r.staysOutside(old) && old.cluster != nil {
			cluster = old.cluster.wanted
		}
		own := r.progressOf(old.id)
		if cluster == nil || len(own.Topics) == 0 || r.isSameCluster(ctx, cluster, own) {
			continue
		}
		const advice = "keep one of its brokers, or take it to another cluster with vkconf move"
		risk := fmt.Sprintf("its offsets are those of %s, and %s is not known to be the same Kafka cluster", own.Hosts, cluster.values["hosts"])
		if m != nil {
			r.refuse(m, "cluster", risk, advice)
		} else if !r.isForced(old) {
			r.file.about(cluster, "hosts", "%s uses it: %s; %s", old, risk, advice)
		}
	}
}

func (r *run) isSameCluster(ctx context.Context, cluster *object, p *schema.Progress) bool {
	if pipeline.ShareBroker(cluster.values["hosts"], p.Hosts) {
		return true
	} else if len(p.ClusterIDs) == 0 || r.Validation == skip {
		return false
	}
	kafka, err := r.connect(ctx, cluster)
	if err != nil {
		return false
	}
	id, err := kafka.Cluster.ID(ctx)
	return err == nil && slices.Equal(p.ClusterIDs, []string{id})
}

// guardOffsets follows the edits, which have waited for the batches in progress, so no offset that it sees can move.
func (r *run) guardOffsets(ctx context.Context, tx pgx.Tx) (err error) {
	if r.progress, err = schema.ReadProgress(ctx, tx); err != nil {
		return err
	}
	for _, m := range r.file.objects[microbatches] {
		if m.stored == nil {
			err = r.resume(ctx, tx, m)
		} else {
			err = r.guardEdit(ctx, tx, m)
		}
		if err != nil {
			return r.blame(m, err)
		}
	}
	for _, m := range r.file.objects[microbatches] {
		if m.stored == nil || m.changesKey("table", "map_schema") || len(m.newSources()) > 0 {
			r.guardRivals(m)
			if err := r.guardReload(ctx, tx, m); err != nil {
				return r.blame(m, err)
			}
		}
	}
	return r.file.err()
}

// newSources returns the topics and patterns that a stored microbatch gains.
func (o *object) newSources() (gained []string) {
	for _, source := range o.sources {
		same := func(old *object) bool { return old.name == source.name && old.pattern() == source.pattern() }
		if !slices.ContainsFunc(o.stored.sources, same) && (source.pattern() != "" || !o.stored.reads(source.name)) {
			gained = append(gained, source.name)
		}
	}
	return gained
}

func (o *object) sourcesKey() string {
	if o.isMirror() {
		return "topic_prefix"
	} else if len(o.sources) == 0 {
		return "topic"
	}
	return o.sources[0].sourceKey()
}

func (r *run) guardEdit(ctx context.Context, tx pgx.Tx, m *object) error {
	own, gained := r.progressOf(m.id), m.newSources()
	if m.changesKey("start") && r.hasStarted(m.id) {
		m.note("it has started already, so start has no effect; to move it, use vkconf microbatch --update --offset")
	}
	lost := slices.IndexFunc(own.Loaded, func(topic string) bool { return m.stored.reads(topic) && !m.reads(topic) })
	if lost >= 0 && len(gained) > 0 {
		r.refuse(m, m.sourcesKey(), fmt.Sprintf("it would leave topic %s, whose offsets do not carry over to %s", own.Loaded[lost], gained[0]),
			"list both until the old one is loaded, or add a pipeline with a start of its own")
	} else if gained = slices.DeleteFunc(gained, func(topic string) bool { return slices.Contains(own.Topics, topic) }); len(gained) > 0 && r.hasStarted(m.id) {
		m.note("it reads %s from the oldest message, whatever its start", strings.Join(gained, ", "))
	}

	const advice = "to load another table from the start, add a pipeline"
	switch {
	case len(own.Loaded) == 0:
	case m.changesKey("map_schema"):
		r.refuse(m, "map_schema", "it keeps its offsets, so the new tables would lack all that it has loaded", advice)
	case m.changesKey("table"):
		// After ALTER TABLE ... RENAME, the rows are in the new table and in no other.
		before, err := schema.MayHaveRows(ctx, tx, m.stored.table)
		if err != nil {
			return err
		}
		after, err := schema.MayHaveRows(ctx, tx, m.table)
		if err == nil && (before || !after) {
			r.refuse(m, "table", fmt.Sprintf("it keeps its offsets, so table %s would lack what it has loaded into %s", m.table, m.stored.table), advice)
		}
		return err
	}
	return nil
}
