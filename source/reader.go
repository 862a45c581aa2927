package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/source/internal/batch"
)

// NoEnd is the End of a range that follows its partition for ever.
const NoEnd = math.MaxInt64

const (
	defaultBudgetBytes   = 64 << 20
	defaultPrefetchBytes = 8 << 20
)

var errReaderClosed = errors.New("the Kafka reader is closed")

// Range is the offsets of a partition from Start up to, but without, End. Either
// may lie past an open transaction: the reader then waits for its outcome.
type Range struct {
	Partition
	Start, End int64
	// TopicID is the topic that Start counts in. Zero means unknown.
	TopicID [16]byte
	// LeaderEpoch is that of the run which ended at Start, by which a truncated
	// log is noticed. -1 means unknown, and so does 0 unless EpochKnown is set.
	LeaderEpoch int32
	// EpochKnown says that LeaderEpoch was taken from a run, and is not merely unset.
	EpochKnown bool
}

// Options tune a reader. The zero value is good.
type Options struct {
	// Budget is shared with other readers. By default a reader has 64 MiB to itself.
	Budget *Budget
	// PrefetchBytes is how far fetching may run ahead of Next. The default is 8 MiB.
	PrefetchBytes int64
	// OnEmptyTail, unless nil, is called by Next just before it returns the run
	// that stands for an empty tail: one with no message, whose Next and End are
	// the tail's From. A range that ends within the tail is finished with that run.
	OnEmptyTail func(EmptyTail)
	// Merge, unless nil, makes the reader merge the partitions by timestamp.
	Merge *Merge
}

// Reader yields the committed messages of some ranges.
//
// In the background, a router finds each partition's leader and hands the
// partition to that broker's fetcher, which hands it back after any error.
// Fetchers leave undecoded batches in the inbox, and Next decodes them.
type Reader struct {
	inbox       *inbox
	onEmptyTail func(EmptyTail)
	lifetime    context.Context
	stop        context.CancelFunc
	workers     sync.WaitGroup

	mu      sync.Mutex // keeps Close from taking memory that Next is reading
	decoder *batch.Decoder
	merger  *merger // nil if the partitions take turns
	err     error
}

// Read starts fetching the ranges, each of another partition. The reader must be closed.
//
// A range that starts at or after its end is finished at once, without a look
// at the broker. [Cluster.Check] tells whether such a start is valid.
func (c *Cluster) Read(ranges []Range, options Options) *Reader {
	if options.Budget == nil {
		options.Budget = NewBudget(defaultBudgetBytes)
	}
	budget := options.Budget.memory
	ctx, stop := context.WithCancel(context.Background())
	r := &Reader{onEmptyTail: options.OnEmptyTail, lifetime: ctx, stop: stop, decoder: batch.NewDecoder(c.codecs, budget), err: validate(ranges)}

	merges := options.Merge != nil && slices.ContainsFunc(ranges, func(r Range) bool { return r.Start < r.End })
	var cursors []*cursor
	if merges && options.Merge.WithinRanges {
		ranges = slices.DeleteFunc(slices.Clone(ranges), func(r Range) bool { return r.Start >= r.End })
	}
	for _, wanted := range ranges {
		if merges && !options.Merge.WithinRanges {
			wanted.End = NoEnd // the merge must see what follows the end
		}
		if wanted.Start < wanted.End {
			cursors = append(cursors, newCursor(wanted))
		}
	}
	r.inbox = newInbox(cursors, budget, cmp.Or(max(options.PrefetchBytes, 0), defaultPrefetchBytes))
	if r.err != nil || len(cursors) == 0 {
		return r
	}
	if merges {
		r.merger = newMerger(r, c, ranges, options.Merge)
		r.workers.Go(func() { r.merger.prober.run(ctx) })
	}
	router := newRouter(c, r.inbox, &r.workers, cursors)
	r.workers.Go(func() { router.run(ctx) })
	return r
}

func validate(ranges []Range) error {
	seen := make(map[Partition]bool, len(ranges))
	for _, r := range ranges {
		if r.Start < 0 {
			return about(r.Partition, fmt.Errorf("cannot start at the negative offset %d", r.Start))
		}
		if seen[r.Partition] {
			return about(r.Partition, errors.New("it is listed twice: give each partition one range"))
		}
		seen[r.Partition] = true
	}
	return nil
}

// Next returns the next run. Each partition's runs come in order, and the
// partitions take turns, or are merged. The error is io.EOF once every range has reached its end.
//
// When ctx is done, Next still returns what has been fetched, and otherwise
// ctx's error. Any other error is final, and comes after the partition's runs
// before it. Errors that clear within about five seconds are not reported.
//
// A batch of over 16 MiB after decompression waits until the runs of the previous
// one have been released, so a caller must not hold runs while it waits without end.
//
// Next is for one goroutine. Runs may be released from any, also after Close.
func (r *Reader) Next(ctx context.Context) (*record.Run, error) {
	for {
		run, tail, err := r.poll(ctx)
		if tail != nil && r.onEmptyTail != nil {
			r.onEmptyTail(*tail)
		}
		if run != nil || err != nil {
			return run, err
		}
		select {
		case <-r.inbox.arrived:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// poll returns neither a run nor an error if nothing has been fetched.
func (r *Reader) poll(ctx context.Context) (*record.Run, *EmptyTail, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err != nil {
		return nil, nil, r.err
	}
	if r.merger != nil {
		return r.merger.poll(ctx)
	}
	result, finished := r.inbox.peek()
	if finished {
		return nil, nil, io.EOF
	}
	if result == nil {
		return nil, nil, nil
	}
	run, err := r.decode(ctx, r.decoder, result, func() {})
	if err != nil {
		return nil, nil, err
	}
	if !r.decoder.Busy() {
		r.inbox.endTurn(result.tail != nil || result.span.Empty())
	}
	return run, result.tail, nil
}

// decode returns a result's next run. It calls makeRoom before it waits for the oversized buffer.
func (r *Reader) decode(ctx context.Context, decoder *batch.Decoder, result *fetchResult, makeRoom func()) (run *record.Run, err error) {
	if r.err = result.err; r.err != nil {
		return nil, r.err
	}
	if result.tail != nil {
		run = &record.Run{Next: result.tail.From, LeaderEpoch: result.epoch, Release: func() {}}
	} else if run, err = decoder.Next(result.span); errors.Is(err, batch.ErrOversized) {
		makeRoom()
		wait, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(r.lifetime, cancel)()
		if decoder.AwaitRoom(wait) != nil {
			return nil, cmp.Or(ctx.Err(), errReaderClosed)
		}
		run, err = decoder.Next(result.span)
	}
	if err != nil {
		r.err = about(result.queue.Partition, err)
		return nil, r.err
	}
	run.Topic, run.Partition, run.End = result.queue.Topic, result.queue.Number, result.stable
	return run, nil
}

// Close stops the fetching and gives back all memory but that of the runs that
// are still out. It may be repeated.
func (r *Reader) Close() {
	r.stop()
	r.workers.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = errReaderClosed
	r.decoder.Close()
	if r.merger != nil {
		r.merger.close()
	}
	r.inbox.discard()
}
