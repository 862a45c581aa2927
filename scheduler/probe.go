package scheduler

import (
	"cmp"
	"errors"
	"sync"
)

// Probe lets another goroutine ask how an instance stands. Its zero value is ready for use.
type Probe struct {
	mu                               sync.Mutex
	begun, stopping, leading, oldest bool
	heartbeatFailure, leadFailure    error
}

// Standing is how an instance stands at one moment.
type Standing struct {
	// Leading is true while it loads, and false while it stands by.
	Leading bool
	// Senior is true of just one instance of a schema: the leader or, under
	// scale-out, the one that has run longest.
	Senior bool
	// Unready says why it can neither load nor stand by, and is nil if it can.
	Unready error
}

// Standing does not wait for the database.
func (p *Probe) Standing() Standing {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := Standing{Leading: p.leading, Senior: p.leading && p.oldest, Unready: cmp.Or(p.heartbeatFailure, p.leadFailure)}
	switch {
	case p.stopping:
		s.Unready = errors.New("it is stopping")
	case !p.begun && s.Unready == nil:
		s.Unready = errors.New("it is starting")
	}
	return s
}

func (p *Probe) noteHeartbeat(oldest bool, failure error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.oldest, p.heartbeatFailure = oldest, failure
}

func (p *Probe) noteLead(leading bool, failure error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.begun, p.leading, p.leadFailure = true, leading, failure
}

func (p *Probe) noteStop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopping = true
}
