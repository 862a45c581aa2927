// Package faultproxy puts network faults between a client and a server.
package faultproxy

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"
)

// Proxy passes TCP connections on to a server, and fails in the ways that a network does.
type Proxy struct {
	// Address is where it listens.
	Address string

	listener net.Listener
	running  sync.WaitGroup

	mu      sync.Mutex
	server  string
	links   map[*Link]bool
	trap    *Trap
	resumed chan struct{} // nil unless it is stalled
}

// Start listens on loopback. It hangs up on a client if the server cannot be reached.
func Start(ctx context.Context, server string) (*Proxy, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{Address: listener.Addr().String(), listener: listener, server: server, links: map[*Link]bool{}}
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				p.Cut()
				return
			}
			p.link(context.WithoutCancel(ctx), client)
		}
	})
	return p, nil
}

func (p *Proxy) link(ctx context.Context, client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l, server := newLink(ctx, p, client), p.server
	p.links[l] = true
	p.running.Go(func() {
		l.run(server)
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.links, l)
	})
}

// Redirect sends new connections to another server or, given "", hangs up on them.
func (p *Proxy) Redirect(server string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.server = server
}

// Links returns the open connections.
func (p *Proxy) Links() []*Link {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.links))
}

// Cut closes the open connections.
func (p *Proxy) Cut() {
	for _, l := range p.Links() {
		l.Cut()
	}
}

// Stall holds back all that is sent, on new connections too, as a split in the
// network does. It is delivered late, once resume is called.
func (p *Proxy) Stall() (resume func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	resumed := make(chan struct{})
	p.resumed = resumed
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.resumed = nil
		close(resumed)
	}
}

// Set replaces the proxy's trap. Several proxies can share one.
func (p *Proxy) Set(trap *Trap) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trap = trap
}

func (p *Proxy) conditions() (trap *Trap, resumed <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.trap, p.resumed
}

// Close cuts the connections and stops listening.
func (p *Proxy) Close() {
	_ = p.listener.Close() // fails only if it is closed already
	p.running.Wait()
}
