package monitor

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/mattn/go-runewidth"
	"golang.org/x/term"

	"github.com/vkconf/vkconf/schema"
)

// Report prints the status.
type Report struct {
	DB     *pgxpool.Pool
	Schema schema.Schema
	// Microbatch is empty for all, and the exports too.
	Microbatch string
	JSON       bool
	// Strict has Print fail for a warning too.
	Strict bool
	Out    io.Writer
	Warn   func(message string)
}

// Print prints it once, and then returns an [UnhealthyError] if it is not good.
func (r *Report) Print(ctx context.Context) error {
	s, err := r.read(ctx)
	if err != nil {
		return err
	}
	if err := r.print(s, s.lines()); err != nil {
		return err
	}
	return s.verdict(r.Strict)
}

// Watch prints it until ctx is done: over itself on a terminal, and otherwise
// one after another. Only a failure of the first reading ends it.
func (r *Report) Watch(ctx context.Context, interval time.Duration) error {
	ticks := time.Tick(interval)
	for first, unreadable := true, false; ; first = false {
		s, failure := r.read(ctx)
		heading := time.Now().Format(time.RFC3339) + "  " + oneLine(string(r.Schema))
		var err error
		switch width, height := r.screen(); {
		case ctx.Err() != nil:
		case failure != nil && first:
			return failure
		case failure != nil && height > 0:
			err = r.redraw([]string{heading, "", "Cannot read the status; trying again.", oneLine(failure.Error())}, width, height)
		case failure != nil && !unreadable:
			r.Warn("cannot read the status; trying again: " + oneLine(failure.Error()))
		case failure != nil:
		case height > 0:
			err = r.redraw(append([]string{heading, ""}, s.lines()...), width, height)
		default:
			err = r.print(s, append(append([]string{heading}, s.lines()...), ""))
		}
		if unreadable = failure != nil; err != nil {
			return err
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
	}
}

func (r *Report) read(ctx context.Context) (s *status, err error) {
	err = readBriefly(ctx, r.DB, r.Schema, func(ctx context.Context, tx pgx.Tx) (err error) {
		s, err = readStatus(ctx, tx, r.Microbatch)
		return err
	})
	if err != nil || !s.HasLeader {
		r.DB.Reset() // after a failover, the leader is on another host
	}
	return s, err
}

func (r *Report) print(s *status, lines []string) error {
	if r.JSON {
		return s.printJSON(r.Out)
	}
	_, err := io.WriteString(r.Out, strings.Join(lines, "\n")+"\n")
	return err
}

// screen returns zeros unless a table goes to a terminal.
func (r *Report) screen() (width, height int) {
	if file, ok := r.Out.(*os.File); ok && !r.JSON && os.Getenv("TERM") != "dumb" {
		if width, height, err := term.GetSize(int(file.Fd())); err == nil {
			return width, height
		}
	}
	return 0, 0
}

// redraw writes over the previous screen, with no blank screen between them.
func (r *Report) redraw(lines []string, width, height int) error {
	const home, eraseLine, eraseRest = "\x1b[H", "\x1b[K", "\x1b[J"
	var wrapped []string
	for _, line := range lines {
		wrapped = append(wrapped, strings.Split(runewidth.Wrap(line, max(width-1, 2)), "\n")...)
	}
	if room := max(height-2, 1); len(wrapped) > room+1 {
		wrapped = append(wrapped[:room], fmt.Sprintf("... and %d more lines", len(wrapped)-room))
	}
	_, err := io.WriteString(r.Out, home+strings.Join(wrapped, eraseLine+"\n")+eraseLine+"\n"+eraseRest)
	return err
}
