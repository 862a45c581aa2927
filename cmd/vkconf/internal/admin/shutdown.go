package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vkconf/vkconf/schema"
)

// Shutdown stops every instance, or those of one name, and waits until they have gone.
func (a *Admin) Shutdown(ctx context.Context, name string) error {
	asked, err := a.Schema.RequestShutdown(ctx, a.DB, name)
	switch {
	case errors.Is(err, schema.ErrNotFound):
		a.Warn(fmt.Sprintf("no scheduler is configured in schema %s, so none is running", a.Schema))
		return nil
	case err != nil:
		return err
	case len(asked) == 0 && name != "":
		a.Note(fmt.Sprintf("no instance named %s is running in schema %s", name, a.Schema))
		return nil
	case len(asked) == 0:
		a.Note(fmt.Sprintf("no instance is running in schema %s", a.Schema))
		return nil
	}
	for poll := time.Tick(50 * time.Millisecond); ; <-poll {
		left, running, err := a.Schema.RemainingInstances(ctx, a.DB, asked)
		if err != nil {
			return err
		}
		if !running {
			for _, instance := range left {
				a.Warn(instance + " stopped sending heartbeats; it is dead, or will shut down when it resumes")
			}
			return nil
		}
	}
}
