// Package kafka sends raw requests to the brokers of one cluster.
//
// kafka-go's Transport pools the connections, which are secured here. The
// requests are kmsg's, and bypass kafka-go's own codecs and its metadata
// cache. Producing and admin work use franz-go, through [Client.Options].
// Every error that may clear by itself is [fault.Transient].
package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/singleflight"

	"github.com/vkconf/vkconf/internal/kafka/conf"
)

// ErrClosed is the error of a request on a closed [Client].
var ErrClosed = errors.New("the Kafka client is closed")

// Client is safe for concurrent use. Each request in flight has a connection of its own.
type Client struct {
	seeds    []string
	dialer   *dialer
	lifetime context.Context
	end      context.CancelFunc
	searches singleflight.Group

	mu         sync.Mutex
	brokers    map[string]*broker // by address
	advertised []string           // the addresses in the latest metadata
	contact    string             // who answers requests that any broker can
	switching  bool               // whether to look for another contact
}

// New takes the first brokers to ask, as host[:port], and settings that have
// passed their own check. It reads certificates, and uses no network.
func New(brokers []string, settings conf.Settings) (*Client, error) {
	seeds, err := parseAddresses(brokers)
	if err != nil {
		return nil, err
	}
	dialer, err := newDialer(settings)
	if err != nil {
		return nil, err
	}
	lifetime, end := context.WithCancel(context.Background())
	return &Client{seeds: seeds, dialer: dialer, lifetime: lifetime, end: end, brokers: map[string]*broker{}}, nil
}

// Reread has each new connection take its credentials from read, so that a
// secret can change while the client runs. Call it before the first request.
func (c *Client) Reread(read func() (conf.Settings, error)) { c.dialer.reread = read }

// Close ends the requests in flight and closes every connection.
func (c *Client) Close() {
	c.end()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range c.brokers {
		b.closeIdleConnections()
	}
}

// Allocator provides the memory for a response of the given size. It may wait
// for as long as ctx lasts, and the response stays in the socket meanwhile.
// A request calls it at most once, and does not touch the memory after returning.
type Allocator func(ctx context.Context, size int) ([]byte, error)

func onHeap(_ context.Context, size int) ([]byte, error) { return make([]byte, size), nil }

// Send sends a request to the broker at address, in the newest version that
// both sides know. The request must be safe to repeat. The error codes inside
// the response are the caller's to check, with [Code].
func (c *Client) Send(ctx context.Context, address string, request kmsg.Request) (kmsg.Response, error) {
	return c.SendInto(ctx, address, request, onHeap)
}

// SendInto is [Client.Send] with a response whose byte slices point into the caller's memory.
func (c *Client) SendInto(ctx context.Context, address string, request kmsg.Request, allocate Allocator) (kmsg.Response, error) {
	response, err := c.broker(address).send(ctx, request, allocate)
	switch {
	case err == nil:
		return response, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case c.lifetime.Err() != nil:
		return nil, ErrClosed
	default:
		return nil, fmt.Errorf("broker %s: %w", address, err)
	}
}

func (c *Client) broker(address string) *broker {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.brokers[address]
	if b == nil {
		b = &broker{address: address, lifetime: c.lifetime, dialer: c.dialer}
		b.fetches.transport, b.control.transport = c.dialer.newTransport(fetchBurst), c.dialer.newTransport(controlBurst)
		c.brokers[address] = b
	}
	return b
}

// Metadata describes the brokers and the named topics as they are now. Nil
// stands for all topics, and an empty list for none. It never creates a topic.
func (c *Client) Metadata(ctx context.Context, topics []string) (*kmsg.MetadataResponse, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation = false
	if topics != nil {
		request.Topics = make([]kmsg.MetadataRequestTopic, len(topics))
		for i := range topics {
			request.Topics[i].Topic = &topics[i]
		}
	}
	response, err := c.SendAny(ctx, request)
	if err != nil {
		return nil, err
	}
	metadata := response.(*kmsg.MetadataResponse)
	advertised := make([]string, len(metadata.Brokers))
	for i, b := range metadata.Brokers {
		advertised[i] = Address(b.Host, b.Port)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advertised = advertised
	return metadata, nil
}
