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

	"github.com/vkconf/vkconf/internal/admin"
	"github.com/vkconf/vkconf/internal/pg"
)

// The exit statuses, besides 0.
const (
	exitFailed = 1
	exitUsage  = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal kills

	root := newRoot(filepath.Base(os.Args[0]))
	if tool, err := execute(ctx, root, os.Args[1:]); err != nil {
		os.Exit(report(tool, err))
	}
}

// report prints an error, and returns the exit status for it.
func report(tool *cobra.Command, err error) int {
	tool.PrintErrf("%s: %v\n", tool.CommandPath(), err)
	if pg.Code(err) == pgerrcode.InvalidCatalogName {
		tool.PrintErrln("Name the database with --dbname, or dbname= in the conf file.")
	}
	if _, wrong := errors.AsType[admin.UsageError](err); wrong {
		tool.PrintErrf("See '%s --help'.\n", tool.CommandPath())
		return exitUsage
	}
	return exitFailed
}

// version is what the Go toolchain stamped on the binary: a tag, or a date and a commit.
func version() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}

func noter(tool *cobra.Command, prefix string) func(string) {
	return func(message string) { fmt.Fprintln(tool.ErrOrStderr(), prefix+message) }
}

func warner(tool *cobra.Command) func(string) { return noter(tool, "warning: ") }
