package sql

import (
	"fmt"
	"strings"
	"time"

	"github.com/vkconf/vkconf/loader"
)

const (
	barWidth    = 24
	redrawAfter = 100 * time.Millisecond
	eraseLine   = "\r\x1b[K"
)

// Progress draws a COPY's progress bar on one line of the terminal.
func (c *console) Progress(done float64, counts loader.Counts) {
	if c.Terminal == nil || time.Since(c.drawn) < redrawAfter {
		return
	}
	c.drawn = time.Now()
	fmt.Fprintf(c.Terminal, "%s[%-*s] %3.0f%%  %d rows, %d rejected, %.0f/s", eraseLine,
		barWidth, strings.Repeat("=", int(done*barWidth)), 100*done,
		counts.Loaded, counts.Rejected, float64(counts.Records())/c.drawn.Sub(c.began).Seconds())
}

func (c *console) eraseProgress() {
	if !c.drawn.IsZero() {
		fmt.Fprint(c.Terminal, eraseLine)
		c.drawn = time.Time{}
	}
}
