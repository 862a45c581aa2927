package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/fault"
)

// ErrUnreachable is wrapped by the error of a cluster in which no broker answers.
var ErrUnreachable = errors.New("no Kafka broker answers")

// headStart lets any healthy broker answer a search before the current contact.
const headStart = 250 * time.Millisecond

// SendAny is [Client.Send] for a request that any broker can answer. It keeps
// to one broker while that works, so that metadata does not go back in time.
func (c *Client) SendAny(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	for retried := false; ; retried = true {
		address, err := c.findContact(ctx)
		if err != nil {
			return nil, err
		}
		response, err := c.Send(ctx, address, request)
		if fault.Of(err) != fault.Transient {
			return response, err
		}
		c.PreferAnotherBroker()
		if retried {
			return nil, err
		}
	}
}

// PreferAnotherBroker makes [Client.SendAny] prefer another broker. One that is cut
// off from its cluster still answers, with metadata that never updates.
func (c *Client) PreferAnotherBroker() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.switching = true
}

func (c *Client) findContact(ctx context.Context) (string, error) {
	c.mu.Lock()
	contact, switching := c.contact, c.switching
	c.mu.Unlock()
	if contact != "" && !switching {
		return contact, nil
	}
	select {
	case found := <-c.searches.DoChan("", func() (any, error) { return c.search() }):
		return found.Val.(string), found.Err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// search asks every known broker at once, so that dead ones cost no time, and
// makes the first to answer the contact.
func (c *Client) search() (string, error) {
	c.mu.Lock()
	addresses, former := slices.Concat(c.seeds, c.advertised), c.contact
	c.mu.Unlock()
	slices.Sort(addresses)
	addresses = slices.Compact(addresses)

	ctx, cancel := context.WithCancel(c.lifetime)
	defer cancel()
	failures := make([]error, len(addresses))
	answers := make(chan int, len(addresses))
	for i, address := range addresses {
		go func() {
			if address == former && len(addresses) > 1 {
				Pause(ctx, headStart)
			}
			_, failures[i] = c.broker(address).askVersions(ctx)
			answers <- i
		}()
	}
	for range addresses {
		if i := <-answers; failures[i] == nil {
			c.mu.Lock()
			c.contact, c.switching = addresses[i], false
			c.mu.Unlock()
			return addresses[i], nil
		}
	}
	if c.lifetime.Err() != nil {
		return "", ErrClosed
	}
	return "", unreachable(addresses, failures)
}

func unreachable(addresses []string, failures []error) error {
	// One broker's refusal says more than the others' timeouts, and waiting will not fix it.
	for i, err := range failures {
		if _, isExplained := errors.AsType[explainedError](err); isExplained && fault.Of(err) == fault.Config {
			return fmt.Errorf("broker %s: %w", addresses[i], err)
		}
	}
	code := fault.KafkaError
	causes := make([]string, len(addresses))
	for i, err := range failures {
		causes[i] = fmt.Sprintf("%s (%v)", addresses[i], err)
		if fault.Of(err) == fault.Transient {
			code = fault.KafkaUnavailable
		}
	}
	advice := ": check the addresses, and that Kafka is running"
	if _, isExplained := errors.AsType[explainedError](errors.Join(failures...)); isExplained {
		advice = ""
	}
	return code.Wrap(fmt.Errorf("%w at %s%s", ErrUnreachable, strings.Join(causes, ", "), advice))
}

// Pause waits for the given time, or until ctx is done.
func Pause(ctx context.Context, duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
}
