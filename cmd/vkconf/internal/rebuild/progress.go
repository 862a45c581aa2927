package rebuild

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const reportInterval = 5 * time.Second

// progress tells the user what a rebuild is doing.
type progress struct {
	note func(message string)
	// batches counts those that this process has committed.
	batches atomic.Int64

	mu   sync.Mutex
	last string
	// The round in progress has total offsets, of which left were to load at the last report, and passed have been since.
	total, left, passed int64
	reported            time.Time
}

// say does not repeat itself.
func (p *progress) say(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if message := fmt.Sprintf(format, args...); message != p.last {
		p.last = message
		p.note(message)
	}
}

func (p *progress) begin(total, left int64) {
	p.total, p.left, p.passed, p.reported = total, left, 0, time.Now()
}

// advance follows a batch that has passed so many offsets.
func (p *progress) advance(offsets int64) {
	p.batches.Add(1)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.passed += offsets
	elapsed := time.Since(p.reported)
	if elapsed < reportInterval || p.passed == 0 {
		return
	}
	p.left -= p.passed
	rate := float64(p.passed) / elapsed.Seconds()
	p.note(fmt.Sprintf("  %d%%: %d of %d offsets, %.0f a second, about %s left",
		100*(p.total-p.left)/p.total, p.total-p.left, p.total, rate, time.Duration(float64(p.left)/rate)*time.Second))
	p.passed, p.reported = 0, time.Now()
}
