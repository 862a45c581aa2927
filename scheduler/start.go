package scheduler

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// placeNew stores a position for each partition that lacks a real one, and then
// has the session begin again from what is stored.
func (s *session) placeNew(ctx context.Context, found *pipeline.Metadata, stored []schema.Position) error {
	placed, skipsBacklog, err := s.PlaceNew(s.stop, s.cluster, found, stored)
	if err != nil {
		return kafkaError{err}
	}
	if skipsBacklog {
		s.warnOnce(ctx, "auto.offset.reset is latest, so the messages that were in Kafka at set-up are passed over; "+
			"to load them, use microbatch --update --offset -2")
	}
	var newPatterns []string
	for _, src := range s.Sources {
		if src.Pattern != "" && !slices.Contains(s.FollowedPatterns, src.Pattern) {
			newPatterns = append(newPatterns, src.Pattern)
		}
	}
	if len(placed) == 0 && len(newPatterns) == 0 && s.Started {
		return nil
	}
	err = s.inTurn(ctx, s.stop, func(ctx, _ context.Context, tx pgx.Tx) error {
		if err := s.Microbatch.Schema.Place(ctx, tx, s.Microbatch, placed); err != nil {
			return err
		}
		return s.Microbatch.Schema.NoteStart(ctx, tx, s.ID, newPatterns)
	})
	if err != nil {
		return err
	}
	return errReplan
}
