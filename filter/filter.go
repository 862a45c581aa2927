// Package filter changes a message's bytes before they are parsed.
package filter

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/loadspec"
)

// step is one filter at work. It returns new memory, and leaves its input alone.
type step func(message []byte) ([]byte, error)

// setting is what a filter may need to know of the load.
type setting struct {
	terminator string
	limit      int
}

type kind struct {
	name string
	// frames is true of the filters that mark where messages end.
	frames bool
	// configure returns nil for a filter that has nothing to do.
	configure func(*params.Reader, setting) step
}

var kinds = []kind{
	{"KafkaInsertDelimiters", true, insertDelimiters},
	{"KafkaInsertLengths", true, insertLengths},
	{"GZip", false, gunzip},
	{"Iconverter", false, convert},
}

// Chain is a load's filters, in order. It serves one goroutine.
type Chain struct {
	steps []step
}

// New checks the calls, whose names may be in any letter case. The terminator
// is the parser's, or "" if it has none. No message may unpack or convert to
// more than limit bytes.
func New(calls []loadspec.Call, terminator string, limit int) (*Chain, error) {
	chain := &Chain{}
	for i, call := range calls {
		k, err := find(call.Name)
		if err != nil {
			return nil, err
		}
		if k.frames && i > 0 {
			return nil, fmt.Errorf("%s must be the first filter, and only one of "+
				"KafkaInsertDelimiters and KafkaInsertLengths may be given; neither is required", k.name)
		}
		call.Name = k.name
		p := params.Read(call)
		next := k.configure(p, setting{terminator, limit})
		if err := p.Finish(); err != nil {
			return nil, err
		}
		if next != nil {
			chain.steps = append(chain.steps, next)
		}
	}
	return chain, nil
}

func find(name string) (kind, error) {
	var known []string
	for _, k := range kinds {
		if strings.EqualFold(k.name, name) {
			return k, nil
		}
		known = append(known, k.name)
	}
	return kind{}, params.Unknown("filter", name, known)
}

// Apply returns the filtered message: either message itself, or new memory
// that later calls leave alone. An empty message stays as it is.
// An error rejects the message.
func (c *Chain) Apply(message []byte) ([]byte, error) {
	for _, next := range c.steps {
		if len(message) == 0 {
			break
		}
		var err error
		if message, err = next(message); err != nil {
			return nil, fault.FilterFailed.Default(err)
		}
	}
	return message, nil
}

// readAll stops at the limit, so a small message cannot claim much memory.
func (s setting) readAll(r io.Reader) ([]byte, error) {
	out, err := io.ReadAll(io.LimitReader(r, int64(s.limit)))
	if err != nil {
		return nil, err
	}
	switch n, err := io.CopyN(io.Discard, r, 1); {
	case n > 0:
		return nil, fault.TooLarge.Errorf("the result is over the limit of %d bytes; raise --message-max-bytes", s.limit)
	case !errors.Is(err, io.EOF):
		return nil, err
	}
	return out, nil
}
