package verify

import (
	"math"
	"slices"
	"time"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// partition is what the bookkeeping and Kafka say of one, and how far the replay has come in it.
type partition struct {
	source.Partition
	stored schema.Position
	totals loader.Counts
	ranges []loadedRange

	located bool
	// topic is nil if Kafka has no such partition.
	topic *source.Topic
	// bounds are those at the start of the run. From validEnd on, the log is no longer the one that was loaded.
	bounds   source.Bounds
	validEnd int64
	// mayBeCompacted is looked up only once the counts call for it.
	mayBeCompacted *bool

	coverage
	rejects

	// replayedTo and countedTo are where the next round begins.
	replayedTo, countedTo int64
	replayed              loader.Counts
	// messages counts those that Kafka has at the readable offsets, and counted what the totals should be by them.
	messages int64
	counted  loader.Counts
	// firstTimestamp is that of the first of them.
	firstTimestamp int64
}

// coverage sorts a partition's offsets by what can be known of them.
type coverage struct {
	// current are the ranges that were loaded from the log that Kafka has now, the first of them at since.
	current []loadedRange
	since   time.Time
	// loaded are their offsets. Those that are readable are below the stored offset, and still in Kafka.
	loaded, readable spans
	// reloaded were loaded twice, or will be. otherSpec were loaded under other settings.
	reloaded, otherSpec spans
	// lost were passed over because Kafka no longer had them.
	lost spans
	// otherLog is true if any row came from a log that has been replaced or truncated.
	otherLog bool
	// steppedBack is true if old messages were loaded again, and not all that followed them.
	steppedBack bool
}

func (p *partition) holds(topicID [16]byte) bool {
	return p.topic != nil && (topicID == [16]byte{} || p.topic.ID == [16]byte{} || topicID == p.topic.ID)
}

// next is the stored offset, or 0 if there is none in today's log.
func (p *partition) next() int64 {
	if !p.holds(p.stored.TopicID) {
		return 0
	}
	return max(0, p.stored.Next)
}

func (p *partition) survey() {
	c := coverage{}
	var reached int64
	for i, r := range p.ranges {
		resumes := p.next()
		if i+1 < len(p.ranges) {
			resumes = p.ranges[i+1].start
		}
		if r.endedBy == "move" || !p.holds(r.topicID) {
			c.otherLog = c.otherLog || r.start < r.end
			continue
		}
		if r.endedBy == "loss" {
			c.lost = union(append(c.lost, span{r.end, resumes})...)
			if resumes < r.end { // the log was cut back, and its offsets are used again
				c.otherLog, r.end = true, resumes
			}
		}
		if len(c.current) == 0 {
			c.since = r.began
		}
		if !r.sameSpec {
			c.otherSpec = union(append(c.otherSpec, r.span)...)
		}
		c.current, c.reloaded = append(c.current, r), union(append(c.loaded.within(r.span), c.reloaded...)...)
		c.steppedBack = c.steppedBack || r.start < r.end && r.end < reached && resumes > r.end
		c.loaded, reached = union(append(c.loaded, r.span)...), max(reached, r.end)
	}
	ahead := c.loaded.within(span{p.next(), math.MaxInt64})
	c.reloaded, c.steppedBack = union(append(ahead, c.reloaded...)...), c.steppedBack || len(ahead) > 0
	c.otherLog = c.otherLog || reached > p.validEnd
	c.readable = c.loaded.within(span{p.bounds.Oldest, min(p.next(), p.validEnd)})
	p.coverage = c
}

func (p *partition) expired() spans { return p.loaded.within(span{0, p.bounds.Oldest}) }

// skipped are the offsets that a reset has passed over.
func (p *partition) skipped() spans {
	if len(p.loaded) == 0 {
		return nil
	}
	return union(slices.Concat(p.loaded, p.lost)...).gaps(span{p.loaded[0].start, p.next()})
}

// isCountable is true if the totals are of messages that can all be read.
func (p *partition) isCountable() bool {
	return !p.otherLog && !slices.ContainsFunc(p.current, func(r loadedRange) bool {
		return r.endedBy != "restart" && r.start < r.end && (r.start < p.bounds.Oldest || r.end > p.next())
	})
}

func (p *partition) countsAgree() bool {
	return p.counted.Messages == p.totals.Messages && p.counted.Bytes == p.totals.Bytes
}

// mayLackMessages is true unless the counts show that none is missing from the readable offsets.
func (p *partition) mayLackMessages() bool {
	return len(p.readable) > 0 && (!p.isCountable() || p.counted.Messages < p.totals.Messages)
}

func (p *partition) isCompacted() bool {
	return p.mayLackMessages() && p.mayBeCompacted != nil && *p.mayBeCompacted
}

// isCut is true if the first messages that were loaded are gone.
func (p *partition) isCut() bool { return p.otherLog || len(p.expired()) > 0 }

func (p *partition) lacksMessages() bool { return p.isCut() || p.isCompacted() }

// rangeFrom returns what is left to read from an offset on.
func (p *partition) rangeFrom(offset int64) source.Range {
	r := source.Range{Partition: p.Partition, Start: max(offset, p.bounds.Oldest), LeaderEpoch: -1, TopicID: p.topic.ID}
	if len(p.readable) == 0 {
		r.Start = max(r.Start, p.next())
		r.End = r.Start
		return r
	}
	r.Start, r.End = max(r.Start, p.readable[0].start), p.readable[len(p.readable)-1].end
	return r
}

func (a *audit) anyPartition(is func(*partition) bool) bool {
	return slices.ContainsFunc(a.partitions, is)
}
