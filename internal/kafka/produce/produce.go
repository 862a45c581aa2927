// Package produce writes messages to Kafka, by default with acks=all.
//
// A partition has one batch in flight, which is repeated unchanged until its
// fate is known. That keeps the order, and lets the broker drop a repeat by its
// sequence number. A batch that the broker refuses is halved until the message
// at fault is alone.
package produce

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go/compress"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
)

const (
	// AnyPartition leaves a message's partition to its key, as Java's producer does.
	AnyPartition = -1
	// MaxMessageBytes keeps a request below the size at which brokers hang up without a reason.
	MaxMessageBytes = 64 << 20
)

// ErrHeld is the error of a message that was not tried, under [Options.KeyOrder].
var ErrHeld = fault.Mark(fault.Record, errors.New("an earlier message of its key was not sent"))

// Message is one message and its fate. A nil key or value is null, and an empty one is not.
type Message struct {
	Topic      string
	Partition  int32
	Key, Value []byte
	Headers    []Header

	// Err is nil after a send if Kafka has acknowledged the message. A [fault.Record]
	// is the message's own; any other is its topic's or its cluster's, and the
	// message may have arrived. One that has an Err beforehand fails with that.
	Err error
}

// Header is one of a message's headers.
type Header struct {
	Key   string
	Value []byte
}

// Size is the bytes of the message's key, value and headers.
func (m *Message) Size() int {
	size := len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

func (m *Message) checkSize() error {
	if m.Size() <= MaxMessageBytes {
		return nil
	}
	return fault.Mark(fault.Record, fmt.Errorf("the message is larger than the limit of %d MiB", MaxMessageBytes>>20))
}

// Options say how to produce.
type Options struct {
	// Compression is none, gzip, snappy, lz4 or zstd. Empty is none.
	Compression string
	// Patience is how long a transient fault is retried.
	Patience time.Duration
	// KeyOrder sends a message only if all earlier ones of its topic and key, in
	// the same call, get through. Messages with a null key wait for none.
	KeyOrder bool
	Acks     Acks
}

// Acks says who must have a message before it counts as sent.
type Acks int8

const (
	// AcksAll waits for all replicas that are in sync.
	AcksAll Acks = iota
	// AcksLeader is acks=1. A retry still makes no duplicate, but what a leader has
	// acknowledged is lost if it fails before its followers have it.
	AcksLeader
	// AcksNone is acks=0. A broker that refuses a message only closes the connection.
	AcksNone
)

var wireAcks = [...]int16{AcksAll: -1, AcksLeader: 1, AcksNone: 0}

// Producer is not safe for concurrent use.
type Producer struct {
	client  *kafka.Client
	options Options
	codec   compress.Compression

	// reached is true if the cluster answered when it was last asked.
	reached bool
	// spare has not been used on any partition that lacks a sequence. It may be nil.
	spare     *sequence
	sequences map[partition]*sequence
	stretches map[string]stretch
}

// New uses no network. The client stays its caller's to close.
func New(client *kafka.Client, options Options) (*Producer, error) {
	p := &Producer{client: client, options: options, sequences: map[partition]*sequence{}, stretches: map[string]stretch{}}
	if options.Compression != "" && (p.codec.UnmarshalText([]byte(options.Compression)) != nil || p.codec > compress.Zstd) {
		return nil, errors.New("the compression must be none, gzip, snappy, lz4 or zstd")
	}
	return p, nil
}

// Send returns once each message is acknowledged or has an Err. Those of one
// partition arrive in the order given. It returns an error of its own if ctx
// ends or the whole cluster fails, and that is then the Err of all that are left.
func (p *Producer) Send(ctx context.Context, messages []Message) error {
	s := &sending{Producer: p, failedKeys: map[topicKey]int{}}
	err := s.persist(ctx, func() error { return s.lookUp(ctx, topicsOf(messages)) })
	if errors.Is(err, errTopicNotReady) && ctx.Err() == nil {
		err = nil // only that topic's messages fail
	}
	if err != nil {
		for i := range messages {
			messages[i].Err = err
		}
		return err
	}
	for _, wave := range s.waves(messages) {
		queues := s.enqueue(wave)
		if err == nil {
			err = s.drain(ctx, queues)
		}
		for _, q := range queues {
			s.abandon(q, err)
		}
	}
	return err
}

// persist repeats a request through transient faults. A cluster that is out of
// reach, and was not in reach the last time, fails at once.
func (p *Producer) persist(ctx context.Context, attempt func() error) error {
	for began := time.Now(); ; {
		err := attempt()
		unreachable := errors.Is(err, kafka.ErrUnreachable)
		if fault.Of(err) != fault.Transient || unreachable && !p.reached || time.Since(began) >= p.options.Patience {
			p.reached = !unreachable
			return err
		}
		if backOff(ctx, time.Since(began)); ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

func backOff(ctx context.Context, failing time.Duration) {
	kafka.Pause(ctx, min(10*time.Millisecond+failing/2, 250*time.Millisecond))
}
