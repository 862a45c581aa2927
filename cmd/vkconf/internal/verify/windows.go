package verify

import (
	"slices"
)

// jumps are the ends of a stint after which loading may go on anywhere.
var jumps = map[string]*kind{"reset": passedByReset, "loss": passedLoss, "restart": beforeStart}

// chooseWindows works out which part of each stint can be held to Kafka, and says
// why the rest of the partition cannot. Of two stints at an offset, the later counts.
func (p *partition) chooseWindows() {
	resumes, ceiling := p.next, p.sound
	if last := len(p.stints) - 1; last >= 0 && p.next >= 0 && jumps[p.stints[last].endedBy] != nil {
		ceiling = min(ceiling, p.next)
	}
	for _, s := range slices.Backward(p.stints) {
		if s.resumes = resumes; jumps[s.endedBy] != nil {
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
	for _, s := range p.stints {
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
		if cause != passedLoss {
			covered = max(covered, p.bounds.Oldest)
		}
		if cause != nil { // else it is a mismatch, which the walk will find
			p.findIn(cause, covered, min(end, p.bounds.End))
		}
		covered = max(covered, end)
	}
	for _, s := range p.stints {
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
			p.findIn(truncated, min(p.sound, s.resumedAt()), s.end)
		}
		cause = jumps[s.endedBy]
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

// resumedAt is where loading went on after a loss, or else the stint's end.
func (s *stint) resumedAt() int64 {
	switch i := slices.Index(s.stints, s); {
	case s.endedBy != "loss":
		return s.end
	case i+1 < len(s.stints):
		return s.stints[i+1].start
	case s.next >= 0:
		return s.next
	}
	return s.end
}
