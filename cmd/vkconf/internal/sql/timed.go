package sql

import (
	"context"
	"io"
	"time"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/source"
)

// timedInput ends a reader at the load's duration, or at its eof_timeout.
type timedInput struct {
	reader loader.Input
	// Either is zero for no limit.
	duration, eofTimeout time.Duration

	began, lastMessage time.Time
	// behind holds the partitions that are known to have more to read. While
	// there are any, silence is a slow broker and not the end of the stream.
	behind map[source.Partition]bool
	ends   map[source.Partition]int64
	// awaited is how far a partition with a named end had been written at the
	// start. An open transaction before that only holds the messages back.
	awaited map[source.Partition]int64
	tails   []source.EmptyTail
	// ending is why time ran out, if it did.
	ending string
}

func newTimedInput(k *kafkaSource, e *extent) *timedInput {
	t := &timedInput{duration: k.duration, behind: map[source.Partition]bool{}, ends: map[source.Partition]int64{}, awaited: map[source.Partition]int64{}}
	if k.stopOnEOF {
		t.eofTimeout = k.eofTimeout
	}
	for _, r := range e.ranges {
		if t.ends[r.Partition] = r.End; r.End != source.NoEnd {
			t.awaited[r.Partition] = e.bounds[r.Partition].HighWatermark
		}
		t.reach(r.Partition, r.Start, e.bounds[r.Partition].End)
	}
	return t
}

func (t *timedInput) reach(partition source.Partition, next, end int64) {
	if next < min(max(end, t.awaited[partition]), t.ends[partition]) {
		t.behind[partition] = true
	} else {
		delete(t.behind, partition)
	}
}

// giveUp stops waiting for offsets that hold no message.
func (t *timedInput) giveUp(tail source.EmptyTail) {
	t.tails = append(t.tails, tail)
	if tail.To+1 >= t.awaited[tail.Partition] {
		delete(t.awaited, tail.Partition)
	}
}

func (t *timedInput) Next(ctx context.Context) (*record.Run, error) {
	if t.began.IsZero() {
		t.began, t.lastMessage = time.Now(), time.Now()
	}
	deadline, ending := t.deadline()
	wait := ctx
	if ending != "" {
		var cancel context.CancelFunc
		wait, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	// The reader goes on giving what it has fetched. That ends a silence, but not the duration.
	if t.duration > 0 && time.Since(t.began) >= t.duration {
		t.ending = atDeadline
		return nil, io.EOF
	}
	run, err := t.reader.Next(wait)
	if err == nil {
		t.reach(source.Partition{Topic: run.Topic, Number: run.Partition}, run.Next, run.End)
		if len(run.Messages) > 0 {
			t.lastMessage = time.Now()
		}
	} else if err == wait.Err() && ctx.Err() == nil { //nolint:errorlint // a broker's timeout may wrap the same error
		t.ending = ending
		return nil, io.EOF
	}
	return run, err
}

// deadline returns when to stop waiting and why, or no reason if never.
func (t *timedInput) deadline() (at time.Time, ending string) {
	if t.duration > 0 {
		at, ending = t.began.Add(t.duration), atDeadline
	}
	if idle := t.lastMessage.Add(t.eofTimeout); t.eofTimeout > 0 && len(t.behind) == 0 && (ending == "" || idle.Before(at)) {
		at, ending = idle, atEndOfStream
	}
	return at, ending
}
