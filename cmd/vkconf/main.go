// Command vkconf loads Kafka into PostgreSQL, exactly once. It also answers to
// the name vkconfig.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"syscall"

	"github.com/jackc/pgerrcode"
	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/pipeline"
)

// The exit statuses, besides 0.
const (
	exitFailed  = 1
	exitUsage   = 2
	exitUnsure  = 3
	exitPending = 4
)

// unsureError is the outcome of a check that found nothing wrong, but could not tell.
type unsureError struct{ error }

// pendingError is the outcome of a dry run that found something to change.
type pendingError struct{ error }

func main() {
	// The heap is mostly buffers that are reused, so doubling it between collections would only waste memory.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(30)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal kills

	root := newRoot(filepath.Base(os.Args[0]))
	escapeOutput(root)
	if tool, err := execute(ctx, root, os.Args[1:]); err != nil {
		os.Exit(report(tool, err))
	}
}

// report prints an error, and returns the exit status for it.
func report(tool *cobra.Command, err error) int {
	text, status := err.Error(), exitFailed
	if pg.Code(err) == pgerrcode.InvalidCatalogName {
		text += "\nName the database with --dbname, or dbname= in the conf file."
	}
	if errors.As(err, new(output.UsageError)) || errors.As(err, new(pipeline.InvalidError)) {
		text, status = fmt.Sprintf("%s\nSee '%s --help'.", text, tool.CommandPath()), exitUsage
	}
	if _, unsure := errors.AsType[unsureError](err); unsure {
		status = exitUnsure
	}
	if _, pending := errors.AsType[pendingError](err); pending {
		status = exitPending
	}
	if logsJSON(tool) {
		logger(tool).Error("failed", "error", text)
	} else {
		tool.PrintErrf("%s: %s\n", tool.CommandPath(), text)
	}
	return status
}

func noter(tool *cobra.Command, prefix string) func(string) {
	if logsJSON(tool) {
		return func(message string) { logger(tool).Info(prefix + message) }
	}
	return func(message string) { fmt.Fprintln(tool.ErrOrStderr(), prefix+message) }
}

func warner(tool *cobra.Command) func(string) {
	if logsJSON(tool) {
		return func(message string) { logger(tool).Warn(message) }
	}
	return noter(tool, "warning: ")
}
