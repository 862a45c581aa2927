package scheduler

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/schema"
)

// noteRejects counts a batch's rejects together with those of earlier batches, and fails the batch in a flood.
// It returns the event for a rise that begins with this batch, or nil. A mirror rejects only what it is told to.
func (a *attempt) noteRejects(ctx context.Context, tx pgx.Tx, result *loader.Result) (*schema.Event, error) {
	p := a.pipeline
	if p.IsMirror() || result.Rejected == 0 && (result.Loaded > 0 || !result.SomeValid) {
		return nil, nil
	}
	recent, err := p.Schema.NoteRejects(ctx, tx, p.ID, result.Records(), result.Rejected, result.SomeValid)
	if err == nil && !p.ContinueOnRejectFlood {
		err = result.CheckFlood(recent.InARow)
	}
	if err != nil || recent.NewRise == "" {
		return nil, err
	}
	rise := schema.Event{Level: slog.LevelWarn, Message: recent.NewRise, Code: fault.RejectsRising}
	return &rise, p.Schema.LogEvent(ctx, tx, *a.status.job.Load(), rise)
}

// seenFields gathers what an attempt's committed batches saw of their fields.
type seenFields struct {
	mu   sync.Mutex
	seen loader.Presences
}

func (f *seenFields) add(later loader.Presences) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.seen = f.seen.Then(later)
}

func (f *seenFields) take() (seen []schema.FieldPresence) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, p := range f.seen {
		seen = append(seen, schema.FieldPresence(p))
	}
	f.seen = nil
	return seen
}

// storeFields adds them to what the database knows, which outlasts a restart, and reports the fields that have vanished or come back.
func (a *attempt) storeFields(ctx context.Context) {
	seen := a.fields.take()
	if len(seen) == 0 {
		return
	}
	var changes []schema.FieldChange
	if !a.db.try(ctx, "note the fields", func(ctx context.Context, tx pgx.Tx) (err error) {
		changes, err = a.db.schema.NoteFields(ctx, tx, a.pipeline.ID, seen)
		return err
	}) {
		return
	}
	for _, change := range changes {
		event := schema.Event{Level: slog.LevelInfo, Message: fmt.Sprintf("the records have the field %q again", change.Field), Code: fault.FieldReturned}
		if change.Vanished {
			event = schema.Event{
				Level: slog.LevelWarn, Code: fault.FieldVanished,
				Message: fmt.Sprintf("the records no longer have the field %q, which used to be loaded into %s", change.Field, a.pipeline.Spec.Table),
			}
		}
		a.status.event(ctx, event)
	}
}
