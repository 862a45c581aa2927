package gateway

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"time"
)

// relayReplies passes on all that the server sends, except while it is paused.
func (c *client) relayReplies(ctx context.Context) (err error) {
	for err == nil {
		switch {
		case c.pausing.Load() && c.backlog.empty():
			err = c.stayPaused(ctx)
		case len(c.replies.unread()) < headerSize:
			err = c.replies.fill()
		default:
			err = c.relayReply()
		}
	}
	return err
}

func (c *client) relayReply() error {
	kind, size, err := c.replies.header()
	if err != nil {
		return err
	}
	switch kind {
	case 'D', 'd', 'N', 'A': // rows, notices and notifications
	case 'Z', 'C', 'S':
		message, err := c.replies.peek(size)
		if err != nil {
			return err
		} else if kind == 'S' {
			c.engine.miss(message)
		}
		c.backlog.reply(kind, message[headerSize:])
	default:
		c.backlog.reply(kind, nil)
	}
	return c.replies.pass(size)
}

func (c *client) stayPaused(ctx context.Context) error {
	if err := c.replies.flush(); err != nil {
		return err
	}
	select {
	case c.paused <- struct{}{}:
	case <-ctx.Done():
	}
	select {
	case <-c.resumed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// interruptible reads from the server. A deadline only makes one read return nothing.
type interruptible struct {
	io.Reader
	socket net.Conn
}

func (r interruptible) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && errors.Is(err, os.ErrDeadlineExceeded) {
		return n, r.socket.SetReadDeadline(time.Time{})
	}
	return n, err
}

// engineReader gives pgconn the server's replies. It gives no more than a message
// at a time, so that pgconn's buffer holds nothing when the relay resumes.
type engineReader struct {
	replies *stream
	// observe is given each message that is about the login or the session, and not an answer to a statement.
	observe func(message []byte) error
	// rest is what is left of the present message.
	rest int
	// missed are the latest ParameterStatus messages that were relayed without pgconn's seeing them.
	missed map[string][]byte
	// replay is read first.
	replay []byte
}

func (r *engineReader) miss(parameterStatus []byte) {
	if r.missed == nil {
		r.missed = map[string][]byte{}
	}
	name, _, _ := bytes.Cut(parameterStatus[headerSize:], nul)
	r.missed[string(name)] = bytes.Clone(parameterStatus)
}

// catchUp has pgconn read what it has missed, and then a ReadyForQuery.
func (r *engineReader) catchUp(status byte) {
	for _, message := range r.missed {
		r.replay = append(r.replay, message...)
	}
	r.missed, r.replay = nil, append(r.replay, 'Z', 0, 0, 0, 5, status)
}

func (r *engineReader) Read(p []byte) (n int, err error) {
	if len(r.replay) > 0 {
		n = copy(p, r.replay)
		r.replay = r.replay[n:]
		return n, nil
	}
	if r.rest == 0 {
		if err := r.begin(); err != nil {
			return 0, err
		}
	}
	if _, err := r.replies.peek(1); err != nil {
		return 0, err
	}
	n = copy(p[:min(len(p), r.rest)], r.replies.unread())
	r.rest -= n
	return n, r.replies.skip(n)
}

func (r *engineReader) begin() error {
	kind, size, err := r.replies.header()
	if err != nil {
		return err
	}
	switch kind {
	case 'R', 'S', 'N', 'A', 'Z':
		message, err := r.replies.peek(size)
		if err == nil {
			err = r.observe(message)
		}
		if err != nil {
			return err
		}
	}
	r.rest = size
	return nil
}

// observeForEngine passes on the settings and notifications that come while the engine has the connection.
func (c *client) observeForEngine(message []byte) error {
	switch message[0] {
	case 'S', 'A':
		c.unsent = append(c.unsent, message...)
	case 'Z':
		c.backlog.reply('Z', message[headerSize:])
	}
	return nil
}
