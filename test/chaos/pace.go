package main

import (
	"sync/atomic"
	"time"
)

const (
	// A mode's input comes at the short pause while the test waits for that mode, and otherwise trickles to spare the machine.
	shortPause, longPause = 300 * time.Millisecond, 3 * time.Second
	// inputTick is how often an input asks whether it is due.
	inputTick = 40 * time.Millisecond
)

// pace says when a mode is to get more input.
type pace struct{ waiters atomic.Int32 }

func (p *pace) hurry() (done func()) {
	p.waiters.Add(1)
	return func() { p.waiters.Add(-1) }
}

// isDue takes the time of an input's last piece, and moves that on. Inputs at one pace are due together.
func (p *pace) isDue(last *time.Time, now time.Time) bool {
	pause := longPause
	if p.waiters.Load() > 0 {
		pause = shortPause
	}
	if !now.Truncate(pause).After(*last) {
		return false
	}
	*last = now
	return true
}
