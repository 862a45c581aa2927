package kafka

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/vkconf/vkconf/internal/fault"
)

// Hosted brokers limit the rate of logins: MSK to 100 a second, and to 4 on its smallest.
const (
	firstInterval    = 50 * time.Millisecond
	shortestInterval = 12 * time.Millisecond
	longestInterval  = 300 * time.Millisecond

	// So many connections may be opened at once. Fetches stop short, so that a heartbeat is not kept waiting behind them.
	fetchBurst, controlBurst = 3, 6
)

var (
	errPaced           = fault.KafkaUnavailable.Wrap(errors.New("it is too soon for another connection"))
	errTooManyConnects = fault.KafkaUnavailable.Wrap(errors.New("it limits the rate of new connections, and refused this one"))
)

// pace spaces out the logins at one broker. It speeds up for as long as the broker does not object.
type pace struct {
	mu       sync.Mutex
	interval time.Duration
	// booked is when the logins so far would have ended, at one in each interval.
	booked time.Time
}

func (p *pace) admit(now time.Time, burst int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.booked.Before(now) {
		p.booked = now
	}
	if p.booked.Sub(now) > time.Duration(burst-1)*p.interval {
		return false
	}
	p.booked, p.interval = p.booked.Add(p.interval), max(p.interval*99/100, shortestInterval)
	return true
}

func (p *pace) slowDown(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.interval, p.booked = longestInterval, now.Add((controlBurst+1)*longestInterval)
}

// whenAdmitted repeats an attempt that needs a new connection too soon. A request
// that waits in this way takes the first connection that another has done with.
// A broker's refusal is returned once it has lasted for the timeout.
func whenAdmitted(ctx context.Context, timeout time.Duration, attempt func() error) error {
	for start := time.Now(); ; {
		err := attempt()
		waited := time.Since(start)
		if !errors.Is(err, errPaced) && (!errors.Is(err, errTooManyConnects) || waited > timeout) {
			return err
		}
		pause := min(5*time.Millisecond+waited/4, longestInterval)
		if Pause(ctx, pause/2+rand.N(pause)); ctx.Err() != nil {
			return err
		}
	}
}
