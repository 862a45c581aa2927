package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/vkconf/vkconf/source"
)

// doubt is why a search names no place.
type doubt struct {
	reason string
	// mayPass is true if the copy may only be behind.
	mayPass bool
}

func (d *doubt) Error() string { return d.reason }

func doubtf(format string, args ...any) *doubt { return &doubt{reason: fmt.Sprintf(format, args...)} }

// search looks for the offset in a copy before which lie the messages that were loaded from a
// partition, and from which follow those that were not.
type search struct {
	*Place
	// old is nil if only the new cluster has the partition.
	old, copy *log
	compare   int
	noCopy    bool

	// loaded are the last messages before the old offset. next follows them, or is nil.
	loaded []message
	next   *message
}

func (s *search) run(ctx context.Context) error {
	s.Compared, s.Remark = 0, ""
	if err := s.look(ctx); err != nil {
		return err
	}
	var place int64
	var err error
	switch {
	case s.noCopy:
		return s.placeAtStart(ctx)
	case len(s.loaded) > 0:
		place, err = s.afterLoaded(ctx)
	case s.next != nil:
		place, err = s.atNext(ctx)
	default:
		return s.placeInEmpty(ctx)
	}
	if err == nil {
		err = s.compareRest(ctx, place)
	}
	if err == nil {
		s.NewOffset = &place
	}
	return err
}

// look takes the copy's end first, so that the old log is known to have all that was copied.
func (s *search) look(ctx context.Context) (err error) {
	if err := s.copy.lookUpBounds(ctx); err != nil || s.old == nil {
		return err
	}
	if err := s.old.lookUpBounds(ctx); err != nil {
		return err
	}
	if *s.Offset > s.old.End {
		return &doubt{"a transaction is open in the old cluster, before the microbatch's offset", true}
	}
	if s.loaded, err = s.old.before(ctx, *s.Offset, s.compare); err != nil {
		return err
	}
	if len(s.loaded) > 0 {
		s.LastLoaded = s.lastLoaded().time()
	}
	s.next, err = s.old.first(ctx, *s.Offset)
	return err
}

func (s *search) lastLoaded() message { return s.loaded[len(s.loaded)-1] }

// placeAtStart is for a topic that has only what producers sent after they had left the old one.
func (s *search) placeAtStart(ctx context.Context) error {
	if s.next != nil || s.old != nil && s.old.End < s.old.HighWatermark {
		return doubtf("the old partition is not loaded to its end, from offset %d on; stop its producers, and let the microbatch catch up", *s.Offset)
	}
	first, err := s.copy.first(ctx, s.copy.Oldest)
	if err != nil {
		return err
	}
	if first != nil && len(s.loaded) > 0 {
		inOld, oldErr := s.old.find(ctx, []message{*first})
		inNew, newErr := s.copy.find(ctx, lastOf(s.loaded, 1))
		if err := cmp.Or(oldErr, newErr); err != nil {
			return err
		}
		if len(inOld.whole)+len(inNew.whole) > 0 {
			return doubtf("it is a copy, since it has messages of the old partition; leave out --no-copy")
		}
	}
	s.NewOffset, s.Remark, s.shifted = new(s.copy.Oldest), "from its start", true
	return nil
}

func (s *search) placeInEmpty(ctx context.Context) error {
	first, err := s.copy.first(ctx, s.copy.Oldest)
	if err != nil {
		return err
	}
	if first != nil {
		cause := "the old partition has no message to compare"
		if s.old == nil {
			cause = "the old cluster has no such partition"
		}
		return doubtf("%s, so it is not known whether the new one's messages, at offsets %d to %d, were loaded", cause, first.offset, s.copy.End-1)
	}
	s.NewOffset, s.Remark = new(s.copy.End), "empty"
	return nil
}

// afterLoaded finds the one place that the last loaded messages lead up to.
func (s *search) afterLoaded(ctx context.Context) (int64, error) {
	found, err := s.copy.find(ctx, s.loaded)
	switch {
	case err != nil:
		return 0, err
	case len(found.whole) > 1:
		return 0, doubtf("the last loaded messages are in the copy twice or more, up to offsets %d and %d", found.whole[0].last, found.whole[1].last)
	case found.longest.length == 0:
		return s.withoutLoaded(ctx, found.restamped)
	}
	m, agreed := found.longest, lastOf(s.loaded, found.longest.length)
	if m.length < len(s.loaded) {
		// That is right of a copy that begins later than the old log.
		first, err := s.copy.first(ctx, s.copy.Oldest)
		if err != nil {
			return 0, err
		}
		if first == nil || first.offset != m.first {
			return 0, doubtf("the last loaded message is at offset %d, but only the last %d messages up to there are the same in both clusters. "+
				"If compaction, or the copy's duplicates, gaps or aborted messages explain that, give --compare %[2]d; "+
				"messages that only the copy has before that offset would never be loaded", m.last, m.length)
		}
	} else if m.length < s.compare {
		s.remarkOnEarlier(m.first)
	}
	s.Compared, s.shifted = int64(m.length), m.first != agreed[0].offset
	return m.last + 1, s.checkUnique(ctx, agreed)
}

// checkUnique refuses messages that the old log has more than once, since the copy may have only the wrong ones.
func (s *search) checkUnique(ctx context.Context, messages []message) error {
	found, err := s.old.find(ctx, messages)
	if err == nil && len(found.whole) > 1 {
		return &doubt{fmt.Sprintf("the old partition has identical messages with equal timestamps, up to offsets %d and %d, which cannot be told apart in the copy; "+
			"try again once others have been loaded and copied", found.whole[0].last, found.whole[1].last), len(messages) < len(s.loaded)}
	}
	return err
}

// remarkOnEarlier is given the offset in the copy of the old log's first message.
func (s *search) remarkOnEarlier(offset int64) {
	if s.old.Oldest == 0 && offset > s.copy.Oldest {
		s.Remark = fmt.Sprintf("offsets before %d are not in the old partition, and are not loaded", offset)
	}
}

// withoutLoaded deals with a copy that lacks the last loaded message. That is right if it begins with the next.
func (s *search) withoutLoaded(ctx context.Context, restamped *message) (int64, error) {
	first, err := s.copy.first(ctx, s.copy.Oldest)
	switch {
	case err != nil:
		return 0, err
	case first != nil && s.next != nil && first.equals(*s.next):
		return first.offset, s.checkUnique(ctx, []message{*s.next})
	}
	reason := fmt.Sprintf("the copy lacks the last loaded message (%s): it is behind, has a gap, or is partitioned in another way", s.lastLoaded())
	if restamped != nil {
		reason += fmt.Sprintf("; or it has new timestamps, as under message.timestamp.type=LogAppendTime, since offset %d has the same contents", restamped.offset)
	}
	return 0, &doubt{reason, true}
}

// atNext finds the next message to load, where the old cluster has none before it.
func (s *search) atNext(ctx context.Context) (int64, error) {
	next := []message{*s.next}
	found, err := s.copy.find(ctx, next)
	switch {
	case err != nil:
		return 0, err
	case len(found.whole) > 1:
		return 0, doubtf("the next message to load is in the copy twice or more, at offsets %d and %d", found.whole[0].last, found.whole[1].last)
	case len(found.whole) == 0:
		return 0, &doubt{fmt.Sprintf("the copy lacks the next message to load (%s): it is behind, has a gap or new timestamps, or is partitioned in another way", s.next), true}
	}
	s.remarkOnEarlier(found.whole[0].last)
	return found.whole[0].last, s.checkUnique(ctx, next)
}

// compareRest checks that the copy goes on from a place with the messages that are still to be loaded.
func (s *search) compareRest(ctx context.Context, place int64) error {
	nextOld, stop := iter.Pull2(s.old.read(ctx, *s.Offset, s.old.End))
	defer stop()
	earliestExtra := message{offset: -1, timestamp: math.MaxInt64}
	for m, err := range s.copy.read(ctx, place, s.copy.End) {
		due, oldErr, isDue := nextOld()
		switch {
		case err != nil || oldErr != nil:
			return cmp.Or(err, oldErr)
		case isDue && !m.equals(due):
			return doubtf("the place would be offset %d, but the copy's offset %d is not the old cluster's %d, which is still to be loaded. "+
				"The copy has a gap, duplicates or aborted messages there; let the microbatch load past that, and try again", place, m.offset, due.offset)
		case isDue:
			s.Compared++
		case m.timestamp < earliestExtra.timestamp:
			earliestExtra = m
		}
	}
	if due, err, isDue := nextOld(); isDue {
		s.Remark = fmt.Sprintf("the copy still lacks the old offsets from %d on, so keep copying", due.offset)
		return err
	}
	if earliestExtra.offset < 0 {
		return nil
	}
	return s.checkExtra(ctx, place, earliestExtra)
}

// checkExtra is given the earliest message that the copy has beyond all of the old log's. It must be new, as it is once the producers have switched.
func (s *search) checkExtra(ctx context.Context, place int64, extra message) error {
	goesOn := fmt.Sprintf("the place would be offset %d, but the copy goes on beyond the old cluster's committed messages", place)
	sameTime, err := s.old.offsetAt(ctx, extra.timestamp)
	if err != nil {
		return err
	}
	if sameTime < s.old.HighWatermark {
		return &doubt{fmt.Sprintf("%s, and its offset %d is no newer than they are. That may be a duplicate, or from a transaction that is open or was aborted",
			goesOn, extra.offset), s.old.End < s.old.HighWatermark}
	}
	if s.next != nil || s.lastLoaded().offset+1 == *s.Offset {
		return nil
	}
	compacted, err := s.old.cluster.IsCompacted(ctx, s.Topic)
	if compacted || errors.Is(err, source.ErrConfigHidden) {
		return doubtf("%s, maybe with loaded ones that compaction has removed from the old partition's end", goesOn)
	}
	return err
}
