package gateway

import (
	"encoding/binary"
	"io"
	"sync"

	"github.com/jackc/pgerrcode"
)

const (
	// headerSize is that of a message's type and length. A message's size includes it.
	headerSize = 5
	// A stream has a small buffer of its own, and borrows a large one while its reads fill that.
	smallBuffer, largeBuffer = 8 << 10, 128 << 10
)

var (
	largeBuffers = sync.Pool{New: func() any { return new([largeBuffer]byte) }}
	nul          = []byte{0}
)

// stream carries messages in one direction. It writes only when it would otherwise
// wait to read, so messages that arrive together leave together, in one system call.
type stream struct {
	from io.Reader
	to   io.Writer

	// buffer[written:next] has been passed but not yet written. The rest is unread.
	buffer        []byte
	written, next int
	// rest is what an error has left of the bytes that were to be passed or skipped.
	rest int

	small  []byte
	large  *[largeBuffer]byte
	filled bool // by the last read
}

// restart forgets all that was read.
func (s *stream) restart(from io.Reader) {
	s.from, s.buffer, s.written, s.next = from, s.buffer[:0], 0, 0
}

func (s *stream) unread() []byte { return s.buffer[s.next:] }

func (s *stream) flush() (err error) {
	if s.written < s.next {
		_, err = s.to.Write(s.buffer[s.written:s.next])
		s.written = s.next
	}
	return err
}

// fill reads once. It moves the unread bytes, so what peek has returned is no longer valid.
func (s *stream) fill() error {
	if err := s.flush(); err != nil {
		return err
	}
	s.makeRoom()
	n, err := s.from.Read(s.buffer[len(s.buffer):cap(s.buffer)])
	s.buffer = s.buffer[:len(s.buffer)+n]
	if s.filled = len(s.buffer) == cap(s.buffer); n > 0 {
		return nil // an error comes again
	}
	return err
}

func (s *stream) makeRoom() {
	unread, into := s.unread(), s.buffer
	switch {
	case s.small == nil:
		s.small = make([]byte, smallBuffer)
		into = s.small
	case s.filled && s.large == nil:
		s.large = largeBuffers.Get().(*[largeBuffer]byte)
		into = s.large[:]
	case len(unread) == cap(into):
		into = make([]byte, 2*len(unread))
	case len(unread) == 0 && !s.filled && s.large != nil:
		largeBuffers.Put(s.large)
		s.large, into = nil, s.small
	}
	into = append(into[:0], unread...)
	s.buffer, s.written, s.next = into, 0, 0
}

// peek returns the next n bytes.
func (s *stream) peek(n int) ([]byte, error) {
	for len(s.unread()) < n {
		if err := s.fill(); err != nil {
			return nil, err
		}
	}
	return s.unread()[:n], nil
}

// header returns the type and the size of the next message.
func (s *stream) header() (kind byte, size int, _ error) {
	header, err := s.peek(headerSize)
	if err != nil {
		return 0, 0, err
	}
	length := binary.BigEndian.Uint32(header[1:])
	if length < headerSize-1 {
		return 0, 0, fatalf(pgerrcode.ProtocolViolation, "a message has the invalid length %d", length)
	}
	return header[0], int(min(length, 1<<31-2)) + 1, nil
}

// pass sends the next n bytes on, however many reads they take.
func (s *stream) pass(n int) error { return s.advance(n, true) }

// skip drops the next n bytes.
func (s *stream) skip(n int) error {
	if err := s.flush(); err != nil {
		return err
	}
	return s.advance(n, false)
}

func (s *stream) advance(n int, keep bool) error {
	for s.rest = n; ; {
		step := min(s.rest, len(s.unread()))
		s.next, s.rest = s.next+step, s.rest-step
		if !keep {
			s.written = s.next
		}
		if s.rest == 0 {
			return nil
		}
		if err := s.fill(); err != nil {
			return err
		}
	}
}
