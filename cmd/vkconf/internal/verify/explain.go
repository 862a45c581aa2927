package verify

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/schema"
)

// explanation is why some rows may rightly differ from the replay's. Such rows are no mismatch, and are never repaired.
type explanation struct {
	name     string
	severity severity
	// when is a condition on the columns that compare.sql gives.
	when, text string
	// atMost, unless zero, is how many rows it can explain. If more fit it, they are a mismatch.
	atMost int64
	// standsIn is true of extra rows that may each be a missing one in another form.
	standsIn bool
}

const (
	always    = "true"
	isMissing = "problem = 'missing'"
	isExtra   = "problem = 'extra'"
	isSurplus = "problem IN ('extra', 'doubled')"
)

// explanations are those that apply to a table. The first that fits a row counts.
type explanations []explanation

func (list *explanations) add(applies bool, e explanation) {
	if applies && e.when != "false" {
		*list = append(*list, e)
	}
}

func (a *audit) explanations(t *table) (list explanations) {
	list.add(a.IgnoreRows != "", explanation{name: "ignored_rows", severity: note, when: "ignored", text: "--ignore-rows leaves them out"})
	switch {
	case t.mirrored != nil:
		a.explainMirror(t, &list)
	case t.appends():
		a.explainAppend(t, &list)
	default:
		a.explainKeyed(t, &list)
	}
	if name := t.divertedBy(); name != "" {
		list.add(true, explanation{name: "trigger", severity: warning, when: "problem <> 'doubled'", text: name + " may have changed what was written"})
	}
	list.add(t.CascadesIn != "" && t.mirrored == nil, explanation{name: "cascade", severity: warning, when: "problem IN ('missing', 'changed')",
		text: "foreign key " + t.CascadesIn + " may have deleted or changed them"})
	list.add(true, explanation{name: "default", severity: warning, when: "problem = 'changed' AND columns IS NULL",
		text: "no message is known to give these values, so an earlier default or another writer may have; see --ignore-columns"})
	a.explainRejects(t, &list)
	return list
}

func (a *audit) explanationSQL(t *table) string {
	var branches strings.Builder
	for _, e := range a.explanations(t) {
		fmt.Fprintf(&branches, " WHEN %s THEN %s", e.when, pg.Literal(e.name))
	}
	return "CASE" + branches.String() + " ELSE '' END"
}

const (
	goneText      = "messages that Kafka no longer has may have given them"
	otherSpecText = "they may have been loaded under other settings; vkconf rebuild applies today's"
	reloadedText  = "some offsets were loaded again after a reset, or are still to be"
	whereText     = "--where may give another answer each time, so it was not run again"
)

// at is true of a row among some offsets, or of any row that may be.
func (a *audit) at(offsets func(*partition) spans) string {
	known := a.within([3]string{"topic", "part", "at"}, offsets)
	if known == "false" {
		return known
	}
	return "(at IS NULL OR " + known + ")"
}

func both(condition, other string) string {
	if other == "false" {
		return other
	}
	return condition + " AND " + other
}

func (a *audit) explainAppend(t *table, list *explanations) {
	// Without a position, two equal rows may have come from two messages.
	unmatched := isSurplus
	if t.positioned {
		unmatched = isExtra
	}
	list.add(t.positioned, explanation{name: "no_position", severity: warning, when: isExtra + " AND num_nulls(topic, part, at) > 0", standsIn: true,
		text: "they do not say which message they came from"})
	list.add(t.otherWriter != "", explanation{name: "other_writer", severity: limit, when: "problem <> 'missing'", text: t.otherWriter + " writes the table too"})
	list.add(strings.HasPrefix(t.otherWriter, "export"), explanation{name: "exported", severity: limit, when: isMissing, text: t.otherWriter + " may have deleted them"})
	list.add(true, explanation{name: "other_spec", severity: warning, when: a.at(func(p *partition) spans { return p.otherSpec }), text: otherSpecText})
	list.add(true, explanation{name: "reloaded", severity: warning, when: both(isSurplus, a.at(func(p *partition) spans { return p.reloaded })), text: reloadedText})
	list.add(true, explanation{name: "messages_gone", severity: limit, text: goneText, when: both(unmatched, a.at(func(p *partition) spans {
		if p.isCompacted() || p.otherLog || p.isCut() && !t.positioned {
			return spans{{0, math.MaxInt64}}
		}
		return nil
	}))})
	list.add(t.positioned, explanation{name: "not_loaded", severity: warning, text: "the microbatch has skipped their offsets, so something else wrote them",
		when: both(isExtra, a.at(func(p *partition) spans { return p.loaded.gaps(span{0, p.next()}) }))})
	list.add(t.whereVaries, explanation{name: "where", severity: limit, when: isMissing, text: whereText})
	list.add(t.dedupes(), explanation{name: "dedupe", severity: warning, when: "(" + unmatched + " OR problem = 'changed' AND " + fmt.Sprint(a.dedupesDiffer(t)) + ")", standsIn: true,
		text: "--dedupe-by may have kept another copy of a record, or have forgotten its id"})
}

// dedupesDiffer is true if the load may have kept another copy of a record than the replay has.
func (a *audit) dedupesDiffer(t *table) bool {
	return t.dedupes() && !t.positioned && (len(a.partitions) > 1 || a.loadedOthers())
}

// loadedOthers is true unless the replay has loaded as many records as the load has.
func (a *audit) loadedOthers() bool {
	return a.anyPartition(func(p *partition) bool { return p.replayed.Loaded != p.totals.Loaded })
}

func (a *audit) explainKeyed(t *table, list *explanations) {
	gone := a.anyPartition((*partition).lacksMessages)
	list.add(t.otherWriter != "", explanation{name: "other_writer", severity: limit, when: always, text: t.otherWriter + " writes the table too"})
	list.add(gone, explanation{name: "messages_gone", severity: limit, when: isExtra, text: goneText})
	a.explainOrder(list)
	list.add(a.mayCrossPartitions(t), explanation{name: "other_partition", severity: warning, when: a.mayPrecedeGone(),
		text: "a later message for the same key may have been in another partition, and be gone"})
	list.add(t.whereVaries, explanation{name: "where", severity: limit, when: always, text: whereText})
	list.add(a.dedupesDiffer(t), explanation{name: "dedupe", severity: warning, when: always, text: "--dedupe-by may have skipped other records then than now"})
	list.add(t.write.Version != "", explanation{name: "newer", severity: warning, when: "newer", text: "they have a higher version than any message that Kafka has"})
	list.add(t.write.Version != "" && gone, explanation{name: "deleted_newer", severity: warning, when: isMissing,
		text: "a message that Kafka no longer has may have deleted a higher version"})
	list.add(t.write.Mode == loadspec.Ignore && (gone || a.loadedOthers()), explanation{name: "kept", severity: warning, when: "problem = 'changed'",
		text: "--write-mode ignore may have kept a row that was there before"})
}

// mayCrossPartitions is true if messages are gone, and neither offsets nor versions show that they came before those that are left.
func (a *audit) mayCrossPartitions(t *table) bool {
	if len(t.key) == 0 || !a.anyPartition(func(p *partition) bool { return len(p.expired()) > 0 }) {
		return false
	}
	if t.mirrored != nil {
		return a.anyPartition(func(p *partition) bool { return p.Number > 0 })
	}
	version := t.column(t.write.Version)
	return len(a.partitions) > 1 && (version == nil || version.Name == t.position[2])
}

// mayPrecedeGone is true of a row whose last message is no later than the first that retention has left in some partition.
func (a *audit) mayPrecedeGone() string {
	var latest int64
	for _, p := range a.partitions {
		switch {
		case len(p.expired()) == 0:
		case p.messages == 0:
			return always
		default:
			latest = max(latest, p.firstTimestamp)
		}
	}
	return fmt.Sprintf("(extract(epoch FROM produced_at) * 1000 > %d) IS NOT TRUE", latest)
}

// explainOrder is for rows that any earlier message may have had a part in.
func (a *audit) explainOrder(list *explanations) {
	list.add(a.anyPartition(func(p *partition) bool { return len(p.otherSpec) > 0 }), explanation{name: "other_spec", severity: warning, when: always, text: otherSpecText})
	list.add(a.anyPartition(func(p *partition) bool { return p.steppedBack }), explanation{name: "reloaded", severity: warning, when: always, text: reloadedText})
}

func (a *audit) explainMirror(t *table, list *explanations) {
	list.add(a.lacksPast(t), explanation{name: "messages_gone", severity: limit, when: isExtra, text: "they may be older than the changes that Kafka has"})
	a.explainOrder(list)
	list.add(a.mirror.HasGaps || a.anyPartition(func(p *partition) bool { return p.totals.Rejected > 0 || len(p.lost)+len(p.skipped()) > 0 }),
		explanation{name: "skipped_changes", severity: warning, when: always, text: "changes were skipped or lost, and may have been made by hand"})
	list.add(a.mayCrossPartitions(t), explanation{name: "other_partition", severity: warning, when: isMissing, text: "a truncate may have been in another partition, and be gone"})
	list.add(t.scratch.Altered, explanation{name: "altered", severity: warning, when: always, text: "the source's columns have changed in a way that its events do not show in full"})
	list.add(!a.lacksPast(t) && a.loadedOthers(), explanation{name: "catching_up", severity: warning, when: always,
		text: "the mirror has applied other events than its transactions call for, as while a table catches up"})
}

// lacksPast is true if a row may have values from before the messages that were replayed.
func (a *audit) lacksPast(t *table) bool {
	if t.mirrored != nil {
		return !t.mirrored.Exact || a.replay != nil && a.replay.Unordered
	}
	return a.anyPartition((*partition).lacksMessages)
}

// explainRejects comes last, since it explains only so many rows.
func (a *audit) explainRejects(t *table, list *explanations) {
	e := explanation{name: "unaccounted", severity: warning, when: always, text: "they may be those of rejects that were replayed or deleted"}
	if t.appends() {
		e.when = both("problem IN ('missing', 'extra')", a.at((*partition).unsettledAt))
	}
	for _, p := range a.partitions {
		if e.atMost += p.unsettled(); t.dedupes() && t.appends() && a.lacksPast(t) && p.totals.Skipped > 0 {
			e.atMost, e.when = e.atMost+p.totals.Skipped, e.when+" OR "+isMissing
			e.text = "they may be those of rejects that were replayed or deleted, or repeat messages that Kafka no longer has"
		}
	}
	list.add(e.atMost > 0 && t.mirrored == nil, e)
}

// divertedBy names what may change a row on its way into the table, or returns "".
func (t *table) divertedBy() string {
	for _, g := range t.BeforeTriggers {
		if t.mirrored == nil && (g.OnInsert || !t.appends()) || t.mirrored != nil && g.OnReplica {
			return "trigger " + g.Name
		}
	}
	if t.HasRules && t.mirrored == nil {
		return "a rule"
	}
	return ""
}

// isAlwaysGiven is true of a column whose value every replayed record has set.
func (t *table) isAlwaysGiven(c *column) bool {
	if t.mirrored != nil {
		return slices.ContainsFunc(t.mirrored.Fields, func(f schema.MirrorField) bool { return t.column(f.Name) == c }) || slices.Contains(t.key, c.Name)
	}
	hasGap := func(p loader.Presence) bool { return p.FirstGap+p.LongestGap+p.LastGap > 0 }
	listed := t.load.Spec.Columns
	switch field := slices.IndexFunc(t.fields, func(p loader.Presence) bool { return p.Field == c.Name }); {
	case slices.Contains(t.key, c.Name):
		return true
	case slices.ContainsFunc(listed, func(item loadspec.Column) bool { return item.Expression != "" && t.column(item.Name) == c }):
		return t.appends() || !slices.ContainsFunc(t.fields, hasGap)
	case len(listed) > 0 && t.write.MaxColumns == 0 &&
		!slices.ContainsFunc(listed, func(item loadspec.Column) bool { return item.FillerType == "" && t.column(item.Name) == c }):
		return false
	case field >= 0:
		return !hasGap(t.fields[field])
	default:
		return loader.FilledType(c.Name) != ""
	}
}

// isDefaulted is true of a scratch table's row whose value in a column may have come from no message.
func (a *audit) isDefaulted(t *table, c *column) string {
	switch name := pg.Name(c.Name); {
	case t.isAlwaysGiven(c) || c.defaultVaries:
		return "false"
	case c.Default != "":
		return fmt.Sprintf("%s::text IS NOT DISTINCT FROM (%s)::%s::text", name, c.Default, c.Type)
	case c.filled == 0 || !t.appends() && a.lacksPast(t):
		return "num_nulls(" + name + ") = 1"
	default:
		return "false"
	}
}
