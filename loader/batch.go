package loader

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/sink"
)

// floodSize is how many records must all be rejected before that counts as a configuration error.
const floodSize = 1000

// batch is what a stream writes in one transaction.
type batch struct {
	*Stream
	tx     pgx.Tx
	writer *sink.Writer
	result *Result
}

// advance writes the stream's chunk, or whole messages from its front if the
// writer reaches its limit or the batch reaches maxRecords.
func (b *batch) advance(ctx context.Context, maxRecords int64) error {
	p := b.chunk
	to := len(p.Rows)
	if room := max(1, maxRecords-b.result.Records()); maxRecords > 0 && room < int64(to-p.written) {
		to = p.MessageStart(p.written + int(room))
	}
	reached, err := b.writer.Write(ctx, p.Chunk, p.written, to)
	if err != nil {
		return err
	}

	b.result.Unmatched, p.unmatched = append(b.result.Unmatched, p.unmatched...), nil
	b.result.Fields, p.fields = b.result.Fields.Then(p.fields), nil
	rows, before := p.Rows[p.written:reached], b.result.Counts
	b.result.count(rows)
	if b.result.Rejected > before.Rejected {
		if err := b.keepRejects(ctx, rows, before.Records()+1); err != nil {
			return err
		}
	}
	if p.written = reached; reached == len(p.Rows) {
		for _, run := range p.finished {
			b.result.reach(run, run.Next)
		}
		b.finishChunk()
	}
	return nil
}

func (b *batch) keepRejects(ctx context.Context, rows []sink.Row, firstNumber int64) error {
	switch spec := b.plan.spec; {
	case spec.AbortOnError:
		return fault.RejectLimit.Wrap(fmt.Errorf("ABORT ON ERROR: %s", b.firstReject()))
	case spec.RejectMax > 0 && b.result.Rejected >= spec.RejectMax:
		return fault.RejectLimit.Wrap(fmt.Errorf("the rejected records reached REJECTMAX %d; the first is %s", spec.RejectMax, b.firstReject()))
	case b.plan.rejects == nil && b.plan.options.copier == nil:
		return nil
	case b.plan.rejects == nil:
		var err error
		if b.plan.rejects, err = b.plan.options.copier.openDefaultRejects(ctx); err != nil {
			return fmt.Errorf("%w; the first rejected record is %s", err, b.firstReject())
		}
	}
	return b.writer.Keep(ctx, b.plan.rejects, rows, firstNumber)
}

// firstReject describes the batch's first rejected record, for an error.
func (b *batch) firstReject() string {
	if b.plan.options.ShowValues {
		return b.result.Rejects[0].String()
	}
	return b.result.Rejects[0].Redacted()
}

func (b *batch) finish(allowFlood bool) (*Result, error) {
	r := b.result
	r.Diverted, r.SomeValid = b.writer.Diverted, r.Loaded+b.writer.Skipped > 0
	r.NewPartitions = b.writer.NewPartitions
	if !allowFlood && !r.SomeValid && r.Rejected >= floodSize {
		return nil, floodError(r.Rejected, b.firstReject())
	}
	return r, nil
}

// CheckFlood is for a caller that counts across batches how many records in a row were rejected, up to the last of this one.
func (r *Result) CheckFlood(inARow int64) error {
	if inARow < floodSize || len(r.Rejects) == 0 {
		return nil
	}
	return floodError(inARow, r.Rejects[0].Redacted())
}

func floodError(inARow int64, example string) error {
	return fault.RejectFlood.Wrap(fmt.Errorf("%d records in a row were rejected, so their last batch was not committed: fix the spec or the table "+
		"(vkconf test shows the values), or accept it with microbatch --update --on-reject-flood continue; one of them is %s", inARow, example))
}
