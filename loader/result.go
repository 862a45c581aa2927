package loader

import (
	"fmt"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/source"
)

// Counts count messages, and the outcomes of their records. A message that holds
// no record counts as one that is skipped.
type Counts struct {
	Messages, Bytes           int64
	Loaded, Rejected, Skipped int64
	// Altered counts the loaded values that a rule cut, stripped or made NULL.
	Altered int64
}

// Records returns how many records were loaded, rejected or skipped.
func (c *Counts) Records() int64 {
	return c.Loaded + c.Rejected + c.Skipped
}

// Add adds other to c.
func (c *Counts) Add(other Counts) {
	c.Messages += other.Messages
	c.Bytes += other.Bytes
	c.Loaded += other.Loaded
	c.Rejected += other.Rejected
	c.Skipped += other.Skipped
	c.Altered += other.Altered
}

// Result is what a transaction has written.
type Result struct {
	Counts
	// Partitions are those whose position moved.
	Partitions []*Progress
	// Rejects are the first ten.
	Rejects []Reject
	// Diverted counts the loaded rows that a trigger or rule kept out of the table.
	Diverted int64
	// Unmatched are the fields that no column takes, each given once in a stream.
	Unmatched []string
	// Fields is set only under [Options.CountFields].
	Fields Presences
	// SomeValid is true if any record was loaded, or kept out only by the condition or a stored row.
	SomeValid bool
	// NewPartitions names the table's partitions that it has created.
	NewPartitions []string
	// CaughtUp is true if the batch ended because there were no more messages.
	CaughtUp bool

	byPartition map[source.Partition]*Progress
}

// Progress is a [Result] for one partition.
type Progress struct {
	Topic     string
	Partition int32
	Counts
	// Next is the offset to resume from; what precedes it was written under LeaderEpoch.
	Next        int64
	LeaderEpoch int32
	// End is where the partition ended when it was last fetched.
	End int64
}

// Reject is the position and the reason of a rejected record.
type Reject struct {
	Topic     string
	Partition int32
	Offset    int64
	Reason    string
	// Code is the stable name of the reason, as in the rejects table's error_code.
	Code string

	refusal *sink.Refusal
}

// Redacted is String without any of the record's data.
func (r Reject) Redacted() string {
	r.Reason = r.refusal.Redacted()
	return r.String()
}

func (r Reject) String() string {
	return fmt.Sprintf("%s|%d, offset %d: %s", r.Topic, r.Partition, r.Offset, r.Reason)
}

const rejectsShown = 10

// count adds written rows, a run at a time.
func (r *Result) count(rows []sink.Row) {
	for len(rows) > 0 {
		run := rows[0].Run
		var c Counts
		var last int64
		for ; len(rows) > 0 && rows[0].Run == run; rows = rows[1:] {
			row := &rows[0]
			if last = row.Message.Offset; row.Op == record.Supersede {
				continue // its record is the next row's
			}
			if row.Ordinal == 1 {
				c.Messages++
				c.Bytes += int64(len(row.Message.Value))
			}
			switch {
			case row.Loadable():
				c.Loaded++
				c.Altered += int64(row.Altered)
			case row.Refusal == nil:
				c.Skipped++
			default:
				c.Rejected++
				if len(r.Rejects) < rejectsShown {
					r.Rejects = append(r.Rejects, Reject{run.Topic, run.Partition, last, row.Refusal.Reason, string(row.Refusal.Code), row.Refusal})
				}
			}
		}
		next := last + 1
		if last == run.Messages[len(run.Messages)-1].Offset {
			next = run.Next
		}
		r.reach(run, next).Add(c)
		r.Add(c)
	}
}

// reach notes that a run has been written up to next.
func (r *Result) reach(run *record.Run, next int64) *Progress {
	key := partitionOf(run)
	p := r.byPartition[key]
	if p == nil {
		p = &Progress{Topic: run.Topic, Partition: run.Partition}
		r.byPartition[key], r.Partitions = p, append(r.Partitions, p)
	}
	if next >= p.Next {
		p.Next, p.LeaderEpoch, p.End = next, run.LeaderEpoch, run.End
	}
	return p
}
