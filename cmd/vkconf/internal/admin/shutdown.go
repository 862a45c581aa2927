package admin

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/schema"
)

// Shutdown stops every instance, or those of one name, and waits until they have gone.
func (a *Admin) Shutdown(ctx context.Context, name string) error {
	asked, err := a.Schema.RequestShutdown(ctx, a.DB, name)
	if err != nil {
		return err
	}
	return a.awaitShutdown(ctx, asked)
}

// ShutdownAndReport is [Admin.Shutdown] that says when there was nothing to stop, and what runs elsewhere.
// In Vertica, a shutdown that names no schema stops every scheduler. So if the user
// named none, it fails when it finds instances only in other schemas.
func (a *Admin) ShutdownAndReport(ctx context.Context, name string, schemaIsNamed bool) error {
	asked, err := a.Schema.RequestShutdown(ctx, a.DB, name)
	unconfigured := errors.Is(err, schema.ErrNotFound)
	if err != nil && !unconfigured {
		return err
	}
	var elsewhere string
	if len(asked) == 0 || !schemaIsNamed {
		if elsewhere, err = a.runningElsewhere(ctx, name); err != nil {
			return err
		}
	}
	switch {
	case len(asked) > 0:
	case elsewhere != "" && !schemaIsNamed:
		return fmt.Errorf("nothing was stopped, since no such instance is running in schema %s\n%s", a.Schema, elsewhere)
	case unconfigured:
		a.Warn(fmt.Sprintf("no scheduler is configured in schema %s, so none is running there", a.Schema))
	case name != "":
		a.Note(fmt.Sprintf("no instance named %s is running in schema %s", name, a.Schema))
	default:
		a.Note(fmt.Sprintf("no instance is running in schema %s", a.Schema))
	}
	if elsewhere != "" {
		a.Warn(elsewhere)
	}
	return a.awaitShutdown(ctx, asked)
}

// runningElsewhere has a line for each other schema with such an instance.
func (a *Admin) runningElsewhere(ctx context.Context, name string) (string, error) {
	running, err := schema.Running(ctx, a.DB, name)
	var lines []string
	for _, other := range running {
		if other != a.Schema {
			lines = append(lines, fmt.Sprintf("a scheduler is running in schema %s; to stop it, add --config-schema %s", other, shellName(string(other))))
		}
	}
	return strings.Join(lines, "\n"), err
}

var plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// shellName quotes a name for SQL and then for the shell, if it needs that.
func shellName(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	return output.ShellWord(pg.Name(name))
}

func (a *Admin) awaitShutdown(ctx context.Context, asked []string) error {
	if len(asked) == 0 {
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
