package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/source"
)

// mend deals with the failures that a microbatch may be allowed to mend itself, and returns any other.
func (s *session) mend(ctx context.Context, err error) error {
	if lacking, ok := errors.AsType[*loader.NewColumnsError](err); ok {
		return s.addColumns(ctx, lacking)
	}
	lost, isLoss := errors.AsType[*source.LostError](err)
	switch {
	case !isLoss:
		return err
	case s.ContinueOnDataLoss:
		return s.passLoss(ctx, err, lost)
	default:
		return fmt.Errorf("%w; to go on, set an offset with microbatch --update --offset, or allow it with --on-data-loss continue", err)
	}
}

func (s *session) addColumns(ctx context.Context, lacking *loader.NewColumnsError) error {
	for _, column := range lacking.Columns {
		message := fmt.Sprintf("added column %s %s to table %s", column.Name, column.Type, lacking.Table)
		err := s.onRecord(ctx, slog.LevelInfo, message, func(ctx context.Context, tx pgx.Tx) error {
			return sink.AddColumn(ctx, tx, lacking.Table, column)
		})
		if err != nil {
			return err
		}
	}
	return errReplan
}

// onRecord commits a deed together with the event that tells of it.
func (s *session) onRecord(ctx context.Context, level slog.Level, message string, deed func(context.Context, pgx.Tx) error) error {
	err := s.inTurn(ctx, s.stop, func(ctx, _ context.Context, tx pgx.Tx) error {
		if err := deed(ctx, tx); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, "SELECT "+s.qualify("_log_event")+"($1, $2, $3, NULL)", level.String(), s.ID, storableIn(tx, message))
		return err
	})
	if err == nil {
		s.Logger.Log(ctx, level, message, "microbatch", s.Name)
	}
	return err
}
