package verify

import (
	"slices"
)

// gapKinds has the values of ended_by after which loading may continue at any offset.
var gapKinds = map[string]*kind{"reset": skippedByReset, "loss": skippedLoss, "restart": beforeStart}

// chooseCheckable works out which part of each range can be compared with Kafka, and says
// why the rest of the partition cannot. Of two ranges at an offset, the later counts.
func (p *partition) chooseCheckable() {
	resumes, ceiling := p.next, p.validEnd
	if last := len(p.ranges) - 1; last >= 0 && p.next >= 0 && gapKinds[p.ranges[last].endedBy] != nil {
		ceiling = min(ceiling, p.next)
	}
	for _, s := range slices.Backward(p.ranges) {
		if s.resumes = resumes; gapKinds[s.endedBy] != nil {
			s.resumes = -1
		}
		s.from = max(s.start, p.bounds.Oldest)
		s.to = min(s.end, ceiling)
		if !p.holds(s.topicID) {
			s.to = 0
		}
		resumes, ceiling = s.start, min(ceiling, s.start)
	}
	var reached int64
	for _, s := range p.ranges {
		s.repeatsUntil, reached = reached, max(reached, s.end)
	}
	p.logGone = p.next >= 0 && !p.holds(p.topicID)
	if p.inKafka == nil {
		p.find(topicGone, Offsets{}, 0)
		return
	}
	p.explainGaps()
}

// holds reports whether Kafka has the topic of that id, as far as anyone knows.
func (p *partition) holds(topicID [16]byte) bool {
	return p.inKafka != nil && (topicID == [16]byte{} || p.inKafka.ID == [16]byte{} || topicID == p.inKafka.ID)
}

func (p *partition) explainGaps() {
	covered, cause := int64(0), beforeStart
	gapUntil := func(end int64) {
		if cause != skippedLoss {
			covered = max(covered, p.bounds.Oldest)
		}
		if cause != nil { // else it is a mismatch, which the checker will find
			p.findIn(cause, covered, min(end, p.bounds.End))
		}
		covered = max(covered, end)
	}
	for _, s := range p.ranges {
		if !p.holds(s.topicID) {
			p.find(recreated, Offsets{}, 0)
			continue
		}
		if s.start < s.to {
			gapUntil(s.start)
			p.findIn(expired, s.start, min(s.from, s.to))
			covered = s.to
		}
		if s.endedBy == "" || s.endedBy == "loss" {
			p.findIn(truncated, min(p.validEnd, s.resumedAt()), s.end)
		}
		cause = gapKinds[s.endedBy]
	}
	if !p.holds(p.topicID) {
		p.next = -1
	}
	gapUntil(p.next)
	if p.next >= 0 {
		p.findIn(lostUnread, p.next, p.bounds.Oldest)
	}
	p.findIn(notYet, max(covered, p.bounds.Oldest), p.bounds.End)
}

// resumedAt is where loading went on after a loss, or else the range's end.
func (s *loadedRange) resumedAt() int64 {
	switch i := slices.Index(s.ranges, s); {
	case s.endedBy != "loss":
		return s.end
	case i+1 < len(s.ranges):
		return s.ranges[i+1].start
	case s.next >= 0:
		return s.next
	}
	return s.end
}
