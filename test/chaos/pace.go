package main

import (
	"sync/atomic"
	"time"
)

// A mode's input comes at the short pause while the test waits for that mode, and otherwise trickles to spare the machine.
const inputPause, idlePause = 100 * time.Millisecond, 2 * time.Second

// pace says when a mode is to get more input.
type pace struct{ waiters atomic.Int32 }

func (p *pace) hurry() (done func()) {
	p.waiters.Add(1)
	return func() { p.waiters.Add(-1) }
}

// isDue takes the time of an input's last piece, and moves that on.
func (p *pace) isDue(last *time.Time) bool {
	if p.waiters.Load() == 0 && time.Since(*last) < idlePause {
		return false
	}
	*last = time.Now()
	return true
}
