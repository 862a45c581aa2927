package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/source"
)

// The reasons why a mirror is not transactional.
const (
	duringSnapshot = "it is loading a snapshot"
	behindSnapshot = "the changes have not yet caught up with a new snapshot"
	catchingUp     = "a table is catching up with the others"
	withoutMarkers = "the connector sends no transaction metadata; set provide.transaction.metadata=true"
	otherConnector = "only the transactions of Debezium's PostgreSQL connector are kept whole"
)

// batch is what a stream writes in one transaction.
type batch struct {
	*Stream
	tx       pgx.Tx
	replica  *sink.Replica
	result   *loader.Result
	progress map[source.Partition]*loader.Progress
	// since is the source's time of the state that it begins with, or 0.
	since int64
	// changed are the targets that it has written, in order.
	changed []*target

	// units counts the transactions and the loose events that have changes, and id names the last.
	units int
	id    string
	// unitHasChange is true if the last is not whole yet.
	unitHasChange bool
}

// refusal is a table's refusal of a change.
type refusal struct {
	table *target
	error
}

// explain halts only at the transaction that needs a person, so that the tables are then in the state just before it.
func (b *batch) explain(err error) error {
	refused, isRefusal := errors.AsType[*refusal](err)
	switch code := fault.CodeOf(err); {
	case b.units > 1 && (isRefusal || code == fault.SchemaChanged || code == fault.NewSnapshot):
		return ErrRefusedInBatch
	case !isRefusal:
		return err
	}
	return fault.ChangeRefused.Wrap(fmt.Errorf("table %s refuses a change of transaction %s: %w; fix the table, or skip the transaction with: %s",
		refused.table.Target, b.id, refused.error, b.options.skipCommand(b.id)))
}

// write writes each table's changes in their order. No reader can tell in which order the tables are written.
func (b *batch) write(ctx context.Context, entries []entry) error {
	var tables []*target
	var rejects sink.Chunk
	for i := range entries {
		e := &entries[i]
		b.count(e)
		b.note(e)
		switch e.outcome {
		case applied:
			t := b.targetOf(e.table)
			if t.waiting = append(t.waiting, e); len(t.waiting) == 1 {
				tables = append(tables, t)
			}
		case rejected:
			if b.state.HasGaps = true; e.table != nil && e.event.op != 'r' && b.targets[e.table.name] != nil {
				t := b.targets[e.table.name]
				t.EventPosition = e.event.EventPosition // so that it is known if it comes again
				b.touch(t)
			}
			rejects.Reject(sink.Unfiltered, &sink.Origin{Run: e.run, Message: e.message, Ordinal: 1, Raw: e.message.Value}, errSkipped)
		case skipped:
		}
	}
	if err := b.keep(ctx, &rejects); err != nil {
		return err
	}
	for _, t := range tables {
		if err := t.write(ctx, b); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(entries, func(e entry) bool { return e.settles }) {
		return b.endSnapshot(ctx)
	}
	return nil
}

var errSkipped = fault.SkippedTransaction.New("its transaction was skipped with --skip-transaction")

func (b *batch) keep(ctx context.Context, rejects *sink.Chunk) error {
	if len(rejects.Rows) == 0 || b.options.Replay != nil {
		return nil
	}
	m := b.options.Microbatch
	if err := m.Schema.MakeRejectsTable(ctx, b.tx, m); err != nil {
		return err
	}
	table, err := sink.OpenRejects(ctx, b.tx, b.options.Spec.Rejects, m.Name)
	if err != nil {
		return err
	}
	table.ID, table.OmitPayload = m.RejectsID, b.options.OmitPayload
	return b.replica.Keep(ctx, table, rejects)
}

func (b *batch) targetOf(t *table) *target {
	found := b.targets[t.name]
	if found == nil {
		found = &target{stream: b.Stream, MirrorTable: schema.MirrorTable{Source: t.source}}
		b.targets[t.name] = found
	}
	return found
}

// count moves the entry's partition on.
func (b *batch) count(e *entry) {
	if e.run == nil || e.isCopy {
		return
	}
	key := source.Partition{Topic: e.run.Topic, Number: e.run.Partition}
	p := b.progress[key]
	if p == nil {
		p = &loader.Progress{Topic: key.Topic, Partition: key.Number}
		b.progress[key], b.result.Partitions = p, append(b.result.Partitions, p)
	}
	p.Next, p.LeaderEpoch, p.End = e.run.Next, e.run.LeaderEpoch, e.run.End
	if e.message == nil {
		return
	}
	if b.taken++; !e.endsRun {
		p.Next = e.message.Offset + 1
	}
	counts := loader.Counts{Messages: 1, Bytes: int64(len(e.message.Value))}
	switch e.outcome {
	case applied:
		counts.Loaded = 1
	case rejected:
		counts.Rejected = 1
	case skipped:
		counts.Skipped = 1
	}
	p.Add(counts)
	b.result.Add(counts)
}

// note keeps the mirror's state.
func (b *batch) note(e *entry) {
	state, commits := &b.state, e.commit != commit{}
	if state.BegunXID, state.InterruptedXID = e.begun, e.interrupted; e.outcome == applied {
		b.noteChange(e)
	}
	if b.unitHasChange = b.unitHasChange && !e.endsUnit; commits {
		state.CommitXID, state.CommitLSN, state.CommitMicros = e.commit.xid, e.commit.lsn, max(state.CommitMicros, e.commit.micros)
	}
	if e.settles && state.FirstSnapshot == nil { // its last row is of an excluded table, or there was none
		state.FirstSnapshot = new(b.latestSnapshot)
	}
	switch was := state.NotTransactional; {
	case commits && was == withoutMarkers:
		state.NotTransactional = ""
	case e.settles && (was == duringSnapshot || was == catchingUp), was == behindSnapshot:
		if state.NotTransactional = ""; b.latestSnapshot > max(*state.FirstSnapshot, state.CommitLSN) {
			state.NotTransactional = behindSnapshot
		}
	}
	if e.followsLoss && !state.HasGaps {
		state.HasGaps = true
		b.event(slog.LevelError, fault.OffsetsSkipped, "some events of a transaction are missing or in doubt, and the mirror went on")
	}
}

// noteChange also makes the source's times rise in the order of its commits.
func (b *batch) noteChange(e *entry) {
	state, change := &b.state, &e.event
	if !b.unitHasChange {
		if b.units, b.unitHasChange = b.units+1, true; b.units == 1 { // no other is ever named
			b.id = e.unitID()
		}
	}
	if change.loose {
		state.NotTransactional = change.whyLoose(state.NotTransactional)
	}
	if b.latestSnapshot = max(b.latestSnapshot, change.snapshot); change.endsSnapshot && state.FirstSnapshot == nil {
		state.FirstSnapshot = new(change.snapshot)
	}
	// A snapshot's row has the time at which it was read, and belongs to the place that it has among the changes.
	isAgain := state.FirstSnapshot != nil && change.snapshot > *state.FirstSnapshot
	if change.op != 'r' || state.CommitMicros == 0 || isAgain {
		state.CommitMicros = max(state.CommitMicros, change.micros)
	}
	if b.since = cmp.Or(b.since, state.CommitMicros); !change.loose || change.op == 'r' {
		change.micros = state.CommitMicros
	}
}

func (e *entry) unitID() string {
	if e.event.loose {
		return messageID(e.run, e.message)
	}
	return fmt.Sprintf("%d:%d", e.event.XID, e.event.commitLSN)
}

func (e *event) whyLoose(before string) string {
	switch {
	case !e.fromPostgres:
		return otherConnector
	case e.op != 'r' && !e.counted, before == withoutMarkers:
		return withoutMarkers
	case e.op == 'r':
		return duringSnapshot
	default:
		return catchingUp
	}
}

func (b *batch) event(level slog.Level, code fault.Code, format string, args ...any) {
	b.events = append(b.events, schema.Event{Level: level, Code: code, Message: fmt.Sprintf(format, args...)})
}

// startHistory gives each known table its history table, so that they all begin at the same moment.
func (b *batch) startHistory(ctx context.Context) error {
	for _, t := range b.targets {
		if !b.options.Spec.Write.History || b.hasHistory || len(t.Key) == 0 {
			continue
		}
		exists, err := tableExists(ctx, b.tx, sink.HistoryOf(t.Target))
		if err == nil && !exists {
			_, err = t.storedLayout(ctx, b.tx, b.since)
		}
		if err != nil {
			return t.describe(err)
		}
	}
	b.hasHistory = true
	return nil
}

// store comes after the replica's work, when the config schema's triggers fire again.
func (b *batch) store(ctx context.Context) error {
	if replay := b.options.Replay; replay != nil {
		replay.remember(b.Stream)
		return nil
	}
	m := b.options.Microbatch
	for _, t := range b.targets {
		if t.Exact && b.state.HasGaps {
			t.Exact = false
			b.touch(t)
		}
	}
	tables := make([]schema.MirrorTable, len(b.changed))
	for i, t := range b.changed {
		tables[i], t.isChanged = t.MirrorTable, false
	}
	if err := m.Schema.StoreMirror(ctx, b.tx, m.ID, &schema.Mirror{MirrorState: b.state, Tables: tables}); err != nil {
		return err
	}
	for _, e := range b.events {
		if err := m.Schema.LogEvent(ctx, b.tx, schema.Job{Kind: schema.MicrobatchJob, ID: m.ID}, e); err != nil {
			return err
		}
	}
	return nil
}
