package faultproxy

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
)

// Link is one connection through a [Proxy].
type Link struct {
	Proxy *Proxy

	client net.Conn
	open   context.Context
	cut    context.CancelFunc

	losesRequests, losesReplies atomic.Bool
	replyLost                   chan struct{}
	released                    atomic.Pointer[chan struct{}] // new for each catch

	// The client has sent the first seen texts of trap.
	trap *Trap
	seen int
}

func newLink(ctx context.Context, p *Proxy, client net.Conn) *Link {
	l := &Link{Proxy: p, client: client, replyLost: make(chan struct{}, 1)}
	l.open, l.cut = context.WithCancel(ctx)
	return l
}

// Cut closes both ends, and drops what was held back.
func (l *Link) Cut() { l.cut() }

// CutClient closes only the client's end. A request that was caught still reaches the server, once it is released.
func (l *Link) CutClient() { _ = l.client.Close() }

// Closed is closed once the link has ended.
func (l *Link) Closed() <-chan struct{} { return l.open.Done() }

// Release lets a link that a [Trap] has caught go on.
func (l *Link) Release() { notify(*l.released.Load()) }

// BlackHole loses all that either end sends from now on, even its hanging up.
func (l *Link) BlackHole() {
	l.losesRequests.Store(true)
	l.losesReplies.Store(true)
}

// LoseReply releases a caught request, waits until the server has answered it,
// and leaves the link a black hole. The client never gets the answer.
func (l *Link) LoseReply(ctx context.Context) error {
	l.losesReplies.Store(true)
	l.Release()
	defer l.BlackHole()
	select {
	case <-l.replyLost:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for the server's reply: %w", ctx.Err())
	}
}

func (l *Link) run(address string) {
	defer l.client.Close()
	defer l.cut()
	if address == "" {
		return
	}
	server, err := new(net.Dialer).DialContext(l.open, "tcp", address)
	if err != nil {
		return
	}
	var pumps sync.WaitGroup
	pumps.Go(func() { l.pump(l.client, &l.losesRequests, func(data []byte) { l.request(server, data) }) })
	pumps.Go(func() { l.pump(server, &l.losesReplies, l.reply) })
	<-l.open.Done()
	_, _ = server.Close(), l.client.Close()
	pumps.Wait()
}

// pump leaves a failed write to the pump that reads from the same end.
func (l *Link) pump(from net.Conn, loses *atomic.Bool, pass func([]byte)) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if _, resumed := l.Proxy.conditions(); resumed != nil {
			l.await(resumed)
		}
		if l.open.Err() != nil {
			return
		}
		if pass(buffer[:n]); err != nil {
			if !loses.Load() {
				l.cut()
			}
			return
		}
	}
}

func (l *Link) request(server net.Conn, data []byte) {
	if l.losesRequests.Load() {
		return
	}
	if at, caught := l.springs(data); caught {
		_, _ = server.Write(data[:at])
		data = data[at:]
		released := make(chan struct{}, 1)
		l.released.Store(&released)
		l.trap.caught <- l
		if !l.await(released) {
			return
		}
	}
	_, _ = server.Write(data)
}

func (l *Link) reply(data []byte) {
	if l.losesReplies.Load() {
		notify(l.replyLost)
		return
	}
	_, _ = l.client.Write(data)
}

// await reports whether the event came before the link was cut.
func (l *Link) await(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	case <-l.open.Done():
		return false
	}
}

// springs reports whether data springs the proxy's trap, and where.
func (l *Link) springs(data []byte) (at int, caught bool) {
	trap, _ := l.Proxy.conditions()
	if trap == nil || trap.sprung.Load() {
		return 0, false
	}
	if l.trap != trap || trap.startsOver != "" && bytes.Contains(data, []byte(trap.startsOver)) {
		l.trap, l.seen = trap, 0
	}
	for ; l.seen < len(trap.texts); l.seen++ {
		found := bytes.Index(data[at:], []byte(trap.texts[l.seen]))
		if found < 0 {
			return 0, false
		}
		at += found
	}
	if trap.skips.Add(-1) >= 0 {
		l.seen = 0
		return 0, false
	}
	return at, !trap.sprung.Swap(true)
}

func notify(event chan<- struct{}) {
	select {
	case event <- struct{}{}:
	default:
	}
}

// Trap catches one link at a chosen moment, so that a fault can be aimed.
type Trap struct {
	texts      []string
	startsOver string
	skips      atomic.Int64
	sprung     atomic.Bool
	caught     chan *Link
}

// NewTrap returns a trap for the first client that sends the texts, in order
// and each in one read. The last text, and all after it, is held back.
func NewTrap(texts ...string) *Trap {
	return &Trap{texts: texts, caught: make(chan *Link, 1)}
}

// StartOverAt makes the trap forget what a client has sent before a text, such as the start of a transaction.
func (t *Trap) StartOverAt(text string) *Trap {
	t.startsOver = text
	return t
}

// Skip lets the first so many pass.
func (t *Trap) Skip(count int) *Trap {
	t.skips.Store(int64(count))
	return t
}

// Disarm ends a trap whose [Trap.Await] has failed, and releases a link that it has caught since.
func (t *Trap) Disarm() {
	if t.sprung.Swap(true) {
		(<-t.caught).Release()
	}
}

// Await returns the link that the trap has caught.
func (t *Trap) Await(ctx context.Context) (*Link, error) {
	select {
	case l := <-t.caught:
		return l, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for a client to send %q: %w", t.texts, ctx.Err())
	}
}
