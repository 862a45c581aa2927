package loader

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/source"
)

// StopReason says why a COPY stopped reading a partition. The values are those of KafkaOffsets().
type StopReason string

// The reasons.
const (
	EndOffset   StopReason = "END_OFFSET"    // it reached the end offset or end_timestamp
	EndOfStream StopReason = "END_OF_STREAM" // there were no more messages
	Deadline    StopReason = "DEADLINE"      // the duration passed
)

// timedInput ends a reader at the load's duration, or at its eof_timeout.
type timedInput struct {
	reader Input
	extent *extent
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
	// timedOut is why time ran out, if it did.
	timedOut StopReason
}

func newTimedInput(k *sourceParams, e *extent) *timedInput {
	t := &timedInput{
		extent: e, duration: k.duration, began: time.Now(), lastMessage: time.Now(),
		behind: map[source.Partition]bool{}, ends: map[source.Partition]int64{}, awaited: map[source.Partition]int64{},
	}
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

// skipTail stops waiting for offsets that hold no message.
func (t *timedInput) skipTail(tail source.EmptyTail) {
	t.tails = append(t.tails, tail)
	if tail.To+1 >= t.awaited[tail.Partition] {
		delete(t.awaited, tail.Partition)
	}
}

func (t *timedInput) Next(ctx context.Context) (*record.Run, error) {
	deadline, reason := t.deadline()
	wait := ctx
	if reason != "" {
		var cancel context.CancelFunc
		wait, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	// The reader returns what it has prefetched even after a deadline, so the duration is checked here.
	if t.duration > 0 && time.Since(t.began) >= t.duration {
		t.timedOut = Deadline
		return nil, io.EOF
	}
	run, err := t.reader.Next(wait)
	if err == nil {
		t.reach(source.Partition{Topic: run.Topic, Number: run.Partition}, run.Next, run.End)
		if len(run.Messages) > 0 {
			t.lastMessage = time.Now()
		}
	} else if err == wait.Err() && ctx.Err() == nil { //nolint:errorlint // a broker's timeout may wrap the same error
		t.timedOut = reason
		return nil, io.EOF
	}
	return run, err
}

// deadline returns when to stop waiting and why, or no reason if never.
func (t *timedInput) deadline() (at time.Time, reason StopReason) {
	if t.duration > 0 {
		at, reason = t.began.Add(t.duration), Deadline
	}
	if idle := t.lastMessage.Add(t.eofTimeout); t.eofTimeout > 0 && len(t.behind) == 0 && (reason == "" || idle.Before(at)) {
		at, reason = idle, EndOfStream
	}
	return at, reason
}

func (t *timedInput) stopReason(r source.Range, next int64) StopReason {
	switch {
	case next < r.End:
		return cmp.Or(t.timedOut, EndOfStream)
	case t.extent.endsAtEOF[r.Partition]:
		return EndOfStream
	}
	return EndOffset
}

// done estimates how much of the COPY is done, from 0 to 1, by the nearest stop rule.
func (t *timedInput) done(written *Result) float64 {
	var read, all float64
	for _, r := range t.extent.ranges {
		end := r.End
		if end == source.NoEnd && t.duration == 0 {
			end = t.extent.bounds[r.Partition].End
		}
		all += float64(end - r.Start)
		if progress := written.byPartition[r.Partition]; progress != nil {
			read += float64(progress.Next - r.Start)
		}
	}
	done := read / max(1, all)
	if t.duration > 0 {
		done = max(done, time.Since(t.began).Seconds()/t.duration.Seconds())
	}
	return min(1, done)
}
