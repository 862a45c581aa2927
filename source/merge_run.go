package source

import (
	"sync/atomic"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/source/internal/memory"
)

// partsAtOnce is how many parts of a run are allocated together.
const partsAtOnce = 256

// sharedRun is a run that is handed out in parts, and released with the last of them.
type sharedRun struct {
	run   *record.Run
	taken int // messages
	spare []record.Run
	users atomic.Int32
	// release is called once for each part, and once for the rest unless all is taken.
	release func()
}

func share(run *record.Run) *sharedRun {
	s := &sharedRun{run: run}
	s.release = releaseLast(&s.users, run.Release)
	return s
}

// releaseLast counts the caller as the first user, and returns the function with which each lets go.
func releaseLast(users *atomic.Int32, release func()) func() {
	users.Add(1)
	return func() {
		if users.Add(-1) == 0 {
			release()
		}
	}
}

// take returns the next messages as a run.
func (s *sharedRun) take(count int) *record.Run {
	rest := s.run.Messages[s.taken:]
	if len(s.spare) == 0 {
		s.spare = make([]record.Run, min(len(rest)-count+1, partsAtOnce))
	}
	part := &s.spare[0]
	*part, s.spare, s.taken = *s.run, s.spare[1:], s.taken+count
	part.Messages, part.Release = rest[:count:count], s.release
	if count < len(rest) {
		part.Next = rest[count].Offset
		s.users.Add(1)
	}
	return part
}

// copyMessages copies messages that hold so many bytes.
func copyMessages(budget *memory.Budget, from []record.Message, bytes int) (_ []record.Message, release func()) {
	messages, buffer := budget.Messages.Take(len(from)), budget.Bytes.Take(bytes)[:0]
	clone := func(field []byte) []byte {
		if field == nil {
			return nil
		}
		buffer = append(buffer, field...)
		return buffer[len(buffer)-len(field) : len(buffer) : len(buffer)]
	}
	for i, m := range from {
		m.Key, m.Value, m.Headers = clone(m.Key), clone(m.Value), clone(m.Headers)
		messages[i] = m
	}
	return messages, func() {
		clear(messages) // lest the pool keep their bytes alive
		budget.Messages.Give(messages)
		budget.Bytes.Give(buffer)
	}
}
