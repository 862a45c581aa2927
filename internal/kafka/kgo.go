package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/internal/fault"
)

// requestRetryTimeout is how long kgo repeats a request through elections and restarts.
const requestRetryTimeout = 15 * time.Second

// Options configures a franz-go client for the same cluster. It connects through
// our dialer, so TLS, SASL and the allowed hosts are enforced in one place.
func (c *Client) Options() []kgo.Opt {
	c.mu.Lock()
	defer c.mu.Unlock()
	seeds := c.seeds
	if c.contact != "" { // known to answer, so it goes first
		seeds = slices.Insert(slices.Clone(seeds), 0, c.contact)
	}
	return []kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.ClientID(c.dialer.clientID()),
		kgo.RequestTimeoutOverhead(c.dialer.requestTimeout()),
		kgo.Dialer(c.dialForKgo),
		kgo.AlwaysRetryEOF(), // brokers close a connection whose SASL session has expired
		kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.RetryTimeout(max(requestRetryTimeout, c.dialer.requestTimeout())),
		kgo.RequestRetries(100),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return time.Duration(min(tries, 10)) * 25 * time.Millisecond }),
	}
}

func (c *Client) dialForKgo(ctx context.Context, _, address string) (conn net.Conn, err error) {
	err = whenAdmitted(ctx, c.dialer.requestTimeout(), func() (err error) {
		ctx, cancel := context.WithTimeout(ctx, c.dialer.handshakeTimeout())
		defer cancel()
		conn, err = c.dialer.dial(ctx, address, controlBurst)
		return err
	})
	if err == nil {
		return conn, nil
	}
	if err = classify(err); fault.Of(err) == fault.Transient {
		err = retriableError{err}
	}
	return nil, fmt.Errorf("broker %s: %w", address, err)
}

// retriableError tells kgo to try again, or to try another broker.
type retriableError struct{ error }

func (e retriableError) Unwrap() error { return e.error }
func (retriableError) Temporary() bool { return true }

// Classify gives an error from kgo or kadm its class. Nil stays nil.
func Classify(err error) error {
	if shards, ok := errors.AsType[*kadm.ShardErrors](err); ok && len(shards.Errs) > 0 {
		err = shards.Errs[0].Err
	}
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return Code(code.Code)
	}
	if _, isExplained := errors.AsType[explainedError](err); isExplained || errors.Is(err, errNotKafka) {
		return err
	}
	return fault.KafkaUnavailable.Wrap(err)
}
