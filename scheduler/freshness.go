package scheduler

import (
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// justCome is how long a message may have waited before its timestamp is worth a fetch. A load that keeps up causes none.
const justCome = 7 * time.Second

func offset(n int64) pgtype.Int8 { return pgtype.Int8{Int64: n, Valid: true} }

// followUp fills in a partition's measurement from its bounds at a time, and from the
// measurement before, which may be zero. It reports whether the next message's timestamp is wanted.
//
// Two things show up to when all is loaded. Reaching an end that was measured at some time
// proves it for that time. And the next message cannot have come before its own timestamp.
func followUp(p *schema.MeasuredPartition, before schema.MeasuredPartition, bounds source.Bounds, at time.Time) bool {
	p.Stable, p.End = offset(bounds.End), offset(bounds.HighWatermark)
	if p.Next >= bounds.HighWatermark {
		return false
	}
	if p.Next < before.Next { // the offsets have been reset
		before = schema.MeasuredPartition{}
	}
	if bounds.End < bounds.HighWatermark {
		if p.OpenSince = before.OpenSince; before.Stable != p.Stable || p.OpenSince.IsZero() {
			p.OpenSince = at
		}
	}

	p.LoadedThrough, p.MarkOffset, p.MarkAt = before.LoadedThrough, before.MarkOffset, before.MarkAt
	if !p.MarkOffset.Valid || p.Next >= p.MarkOffset.Int64 {
		p.LoadedThrough, p.MarkOffset, p.MarkAt = later(p.LoadedThrough, p.MarkAt), p.End, at
	}
	if before.TimestampOffset == offset(p.Next) {
		p.OldestWaitingAt, p.TimestampOffset = before.OldestWaitingAt, before.TimestampOffset
		return false
	}
	if p.OldestWaitingAt = later(p.LoadedThrough, before.OldestWaitingAt); p.OldestWaitingAt.IsZero() {
		p.OldestWaitingAt = p.MarkAt
	}
	return p.MarkAt.Before(at) || at.Sub(p.LoadedThrough) > justCome
}

// noteTimestamp does not believe a timestamp from after the message was seen in Kafka.
func noteTimestamp(p *schema.MeasuredPartition, timestamp time.Time) {
	p.TimestampOffset = offset(p.Next)
	if timestamp.After(p.MarkAt) && timestamp.Sub(p.MarkAt) < surveyTimeout { // it came while Kafka was being asked
		timestamp = p.MarkAt
	}
	if !timestamp.IsZero() && !timestamp.After(p.MarkAt) {
		p.OldestWaitingAt = timestamp.UTC()
		p.LoadedThrough = later(p.LoadedThrough, p.OldestWaitingAt)
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
