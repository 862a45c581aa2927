package mirror

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/source"
)

// Options say what to mirror, and from where.
type Options struct {
	Microbatch *schema.Microbatch
	Config     Config
	// Spec has the parser, the rejects table, and whether to keep history tables.
	Spec     *loadspec.Spec
	Registry parser.OpenRegistry
	Writer   sink.WriterOptions
	// OmitPayload keeps the events' data out of the rejects table.
	OmitPayload bool

	// The rest is only for [Open]. Unless the ranges have no ends, it stops after the last transaction that ends within them.
	Cluster *source.Cluster
	Ranges  []source.Range
	Reading source.Options
	// Confirm fails if the mirror has a partition that is not among the ranges.
	Confirm func(context.Context) error
	// KafkaFailed marks an error, which may be nil, as Kafka's.
	KafkaFailed func(error) error
	// Replay is nil for the mirror itself.
	Replay *Replay
}

// Stream is a running mirror. It reads ahead of its transactions, so after an
// error, or after a transaction that did not commit, it must be closed.
type Stream struct {
	options   *Options
	sequencer *sequencer
	cancel    context.CancelFunc
	stopped   chan struct{}

	rows    *parser.Parser
	state   schema.MirrorState
	targets map[string]*target
	// latestSnapshot is the greatest among the tables'.
	latestSnapshot int64
	// hasHistory is true once every table that was known at the start has its history table.
	hasHistory bool

	// slice has the entries that are still to be written.
	slice *slice
	end   error
	// taken counts the messages of the latest batch.
	taken  int64
	events []schema.Event
}

// Open reads a mirror's state. That is the state at the ranges' starts, since it changes
// only together with the offsets, and a batch fails if those have changed.
func Open(ctx context.Context, tx pgx.Tx, o Options) (*Stream, error) {
	stored, err := o.readState(ctx, tx)
	if err != nil {
		return nil, err
	}
	s, err := newStream(&o, stored)
	if err != nil {
		return nil, err
	}
	s.sequencer, err = newSequencer(&o, stored)
	return s, err
}

func (o *Options) readState(ctx context.Context, tx pgx.Tx) (*schema.Mirror, error) {
	if o.Replay != nil {
		return &o.Replay.state, nil
	}
	return o.Microbatch.Schema.ReadMirror(ctx, tx, o.Microbatch.ID)
}

// Start begins to read the topics. The stream must then be closed.
func (s *Stream) Start(ctx context.Context) {
	o := s.options
	ctx, s.cancel = context.WithCancel(ctx)
	s.sequencer.reader, s.stopped = o.Cluster.ReadLanes(o.Ranges, o.Reading), make(chan struct{})
	go func() {
		defer close(s.stopped)
		s.sequencer.finish(ctx, s.sequencer.run(ctx))
	}()
}

func newStream(o *Options, stored *schema.Mirror) (s *Stream, err error) {
	s = &Stream{options: o, state: stored.MirrorState, targets: map[string]*target{}}
	for _, t := range stored.Tables {
		s.targets[t.Name()], s.latestSnapshot = &target{MirrorTable: t, stream: s}, max(s.latestSnapshot, t.Snapshot)
	}
	s.rows, err = parser.New(withEnvelope(o.Spec.Parser, "debezium"), o.Registry)
	return s, err
}

// Check finds what is wrong with a mirror's parser.
func Check(call loadspec.Call, open parser.OpenRegistry) error {
	for _, p := range call.Params {
		if p.Name == "skipped_operations" || p.Name == "soft_deletes" {
			return fmt.Errorf("a mirror takes no %s, since it applies each change as it is", p.Name)
		}
	}
	_, err := parser.New(withEnvelope(call, "debezium"), open)
	return err
}

func newSequencer(o *Options, stored *schema.Mirror) (s *sequencer, err error) {
	s = &sequencer{
		Options: o, output: output{slices: make(chan *slice)},
		byPartition: map[source.Partition]*lane{}, topics: map[string][]*lane{}, tables: map[string]*table{},
		committed: stored.CommitLSN, committedXID: stored.CommitXID, newest: stored.CommitMicros, mustSettle: true, snapshotEnded: stored.FirstSnapshot != nil,
		begun: stored.BegunXID, interrupted: stored.InterruptedXID, skipped: map[int64]int64{},
	}
	for _, r := range o.Ranges {
		l := &lane{Partition: r.Partition, end: r.End}
		s.lanes, s.topics[l.Topic], s.byPartition[l.Partition] = append(s.lanes, l), append(s.topics[l.Topic], l), l
	}
	switch topic := o.Config.TransactionTopic(); len(s.topics[topic]) {
	case 0:
	case 1:
		s.markers = s.topics[topic][0]
	default:
		return nil, fmt.Errorf("topic %s has %d partitions, and needs just one to give the order of the commits; "+
			"have the connector make it so with a topic.creation group, under a new topic.prefix", topic, len(s.topics[topic]))
	}
	for _, t := range stored.Tables {
		known := s.tableNamed(t.Name())
		known.taken, known.count = t.EventPosition, t.Order
	}
	for _, id := range o.Config.Skip {
		var xid, lsn int64
		if _, err := fmt.Sscanf(id, "%d:%d", &xid, &lsn); err == nil {
			s.skipped[xid] = lsn
		}
	}
	if s.eventReader, err = newFieldReader(o.Spec.Parser, o.Registry, eventFields); err != nil {
		return nil, err
	}
	s.markerReader, err = newFieldReader(o.Spec.Parser, o.Registry, markerFields)
	return s, err
}

// Close stops the stream and releases every run that it took.
func (s *Stream) Close() {
	s.cancel()
	<-s.stopped
	if s.slice != nil {
		release(s.slice.entries)
		s.slice = nil
	}
	s.sequencer.close()
}

// Wait returns nil once there is something to write. At the end of a bounded run it returns [io.EOF].
func (s *Stream) Wait(ctx context.Context) error {
	for s.slice == nil && s.end == nil {
		select {
		case s.slice = <-s.sequencer.slices:
			s.dropSliceIfDone()
		case <-s.stopped:
			s.end = context.Canceled
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if s.slice != nil {
		return nil
	}
	return s.end
}

func (s *Stream) dropSliceIfDone() {
	if len(s.slice.entries) == 0 {
		s.slice, s.end = nil, s.slice.end
	}
}

// Pending returns how many messages the latest batch took, or was to take if it failed.
func (s *Stream) Pending() int64 { return s.taken }

// Events returns what the latest batch has stored in stream_events.
func (s *Stream) Events() []schema.Event { return s.events }

// Waiting says what has held the mirror up for some seconds, or is "". Any goroutine may call it.
func (s *Stream) Waiting() string {
	if reason := s.sequencer.waiting.Load(); reason != nil {
		return *reason
	}
	return ""
}

// NotTransactional says why a reader may see a state that the source never had, or is "".
func (s *Stream) NotTransactional() string { return s.state.Doubt() }

const (
	// spillTimeout is how long an open transaction waits for the rest of a source's. The server must not take it for a frozen client.
	spillTimeout = 5 * time.Second
	// maxBatch is when a batch with a backlog ends, so that a row that often changes does not pile up versions.
	// Each table adds to that, since a batch must lock and check each one anew.
	maxBatch, maxBatchPerTable = time.Second, 10 * time.Millisecond
)

// ErrRefusedInBatch is a refusal of one of several transactions. Smaller batches will find out which.
var ErrRefusedInBatch = errors.New("a table refuses one of a batch's transactions")

// Write writes whole source transactions in tx. [Stream.Wait] must have returned nil.
func (s *Stream) Write(ctx context.Context, tx pgx.Tx, limits loader.Limits) (*loader.Result, error) {
	b := &batch{Stream: s, tx: tx, result: new(loader.Result), progress: map[source.Partition]*loader.Progress{}, since: s.state.CommitMicros}
	s.taken, s.events = 0, nil
	err := sink.Replicate(ctx, tx, s.options.Writer, func(replica *sink.Replica) error {
		b.replica = replica
		if err := b.startHistory(ctx); err != nil {
			return err
		}
		return b.fill(ctx, limits)
	})
	if err != nil {
		return nil, b.explain(err)
	}
	return b.result, b.store(ctx)
}

func (b *batch) fill(ctx context.Context, limits loader.Limits) error {
	more, cancel := context.WithTimeout(limits.Stop, maxBatch+maxBatchPerTable*time.Duration(len(b.targets)))
	defer cancel()
	for {
		current := b.slice
		spills, n := current.spills(), len(current.entries)
		for i := max(0, limits.Records-b.taken-1); limits.Records > 0 && i < int64(n); i++ {
			if current.entries[i].endsUnit {
				spills, n = false, int(i)+1
			}
		}
		if err := b.write(ctx, current.entries[:n]); err != nil {
			return err
		}
		release(current.entries[:n])
		current.entries = current.entries[n:]
		b.dropSliceIfDone()
		b.result.CaughtUp = current.caughtUp && b.slice == nil

		switch {
		case spills:
			if err := b.awaitRest(ctx); err != nil {
				return err
			}
		// One that is too large to be held gets a batch of its own, so that a wait for its rest holds up no other.
		case b.slice != nil, b.result.CaughtUp, limits.Records > 0 && b.taken >= limits.Records, more.Err() != nil, b.Wait(more) != nil, b.slice.spills():
			return nil
		}
	}
}

func (b *batch) awaitRest(ctx context.Context) error {
	timely, cancel := context.WithTimeout(ctx, spillTimeout)
	defer cancel()
	err := b.Wait(timely)
	if err != nil && timely.Err() != nil && ctx.Err() == nil {
		return fault.IncompleteTransaction.New("the rest of a large transaction is not in Kafka yet; is the connector running?")
	}
	return err
}
