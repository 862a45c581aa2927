package sql

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/source"
)

const (
	barWidth    = 24
	redrawAfter = 100 * time.Millisecond
	eraseLine   = "\r\x1b[K"
)

// progressBar shows a load on one line of a terminal.
type progressBar struct {
	terminal     io.Writer // nil if there is none
	extent       *extent
	duration     time.Duration
	began, drawn time.Time
}

func (s *session) newProgressBar(e *extent, duration time.Duration) *progressBar {
	return &progressBar{terminal: s.Progress, extent: e, duration: duration, began: time.Now()}
}

func (b *progressBar) update(result *loader.Result) {
	if b.terminal == nil || time.Since(b.drawn) < redrawAfter {
		return
	}
	b.drawn = time.Now()
	elapsed := b.drawn.Sub(b.began)
	done := b.share(result, elapsed)
	fmt.Fprintf(b.terminal, "%s[%-*s] %3.0f%%  %d rows, %d rejected, %.0f/s", eraseLine,
		barWidth, strings.Repeat("=", int(done*barWidth)), 100*done,
		result.Loaded, result.Rejected, float64(result.Records())/elapsed.Seconds())
}

// share is how much of the load is done, by the stop rule that is nearest.
func (b *progressBar) share(result *loader.Result, elapsed time.Duration) float64 {
	var read, all float64
	moved := progressByPartition(result)
	for _, r := range b.extent.ranges {
		end := r.End
		if end == source.NoEnd && b.duration == 0 {
			end = b.extent.bounds[r.Partition].End
		}
		all += float64(end - r.Start)
		if progress := moved[r.Partition]; progress != nil {
			read += float64(progress.Next - r.Start)
		}
	}
	share := read / max(1, all)
	if b.duration > 0 {
		share = max(share, elapsed.Seconds()/b.duration.Seconds())
	}
	return min(1, share)
}

func (b *progressBar) erase() {
	if !b.drawn.IsZero() {
		fmt.Fprint(b.terminal, eraseLine)
	}
}
