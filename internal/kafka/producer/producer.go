// Package producer writes messages to Kafka through franz-go, and reports the
// outcome of each one.
//
// kgo does the batching, retries and idempotence. But when a broker refuses one
// message, kgo fails everything buffered for that partition. So a partition is
// given one batch at a time, and a refused batch is halved until the message at
// fault is alone.
package producer

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/fault"
)

const (
	// AnyPartition chooses a message's partition by its key, as Java's producer does.
	AnyPartition = -1
	// MaxMessageBytes keeps a request below the size at which brokers close the connection without a reason.
	MaxMessageBytes = 64 << 20
)

// ErrHeld is the error of a message that [Options.KeyOrder] held back.
var ErrHeld = fault.InvalidRecord.Wrap(errors.New("an earlier message of its key was not sent"))

// Message is one message and its outcome. A nil key or value is null, and an empty one is not.
type Message struct {
	Topic      string
	Partition  int32
	Key, Value []byte
	Headers    []Header

	// Err is nil after a send if Kafka has acknowledged the message. A [fault.Record]
	// is the message's own fault. Any other is its topic's or its cluster's, and the
	// message may have arrived. A message that has an Err beforehand is not sent.
	Err error
}

// Header is one of a message's headers.
type Header = kgo.RecordHeader

// Size is the bytes of the message's key, value and headers.
func (m *Message) Size() int {
	size := len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

// Acks says which replicas must have a message before it counts as sent.
type Acks int8

const (
	// AcksAll waits for all replicas that are in sync. Only it is idempotent.
	AcksAll Acks = iota
	// AcksLeader is acks=1. A retry can repeat a batch, and a leader that fails can lose one.
	AcksLeader
	// AcksNone is acks=0. A message counts as sent once it is written to the connection.
	AcksNone
)

// Options say how to produce.
type Options struct {
	// Compression is none, gzip, snappy, lz4 or zstd. Empty is none.
	Compression string
	// Timeout is how long a transient error is retried: a second at least.
	Timeout time.Duration
	// KeyOrder sends a message only if all earlier ones of its topic and key, in
	// the same call, were acknowledged. Messages with a null key wait for none.
	KeyOrder bool
	Acks     Acks
}

// Cluster is what a producer needs of a source.Cluster.
type Cluster interface {
	ClientOptions() []kgo.Opt
	Metadata(ctx context.Context, topics []string) (*kmsg.MetadataResponse, error)
}

// Producer is not safe for concurrent use.
type Producer struct {
	cluster Cluster
	options Options
	codec   kgo.CompressionCodec
	// transactionalID is set if it belongs to a [Transactional], which alone makes its clients.
	transactionalID string

	// client is nil until it is needed, and after a failure that may have left it stale.
	client *client
	// reached is true if the cluster answered when it was last asked.
	reached bool
	topics  map[string]*topic
}

var codecs = map[string]kgo.CompressionCodec{
	"": kgo.NoCompression(), "none": kgo.NoCompression(), "uncompressed": kgo.NoCompression(),
	"gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

// New uses no network. Close the producer before its cluster.
func New(cluster Cluster, options Options) (*Producer, error) {
	codec, known := codecs[options.Compression]
	if !known {
		return nil, errors.New("the compression must be none, gzip, snappy, lz4 or zstd")
	}
	options.Timeout = max(options.Timeout, time.Second)
	return &Producer{cluster: cluster, options: options, codec: codec, topics: map[string]*topic{}}, nil
}

// Close closes the producer's connections. A later Send opens new ones.
func (p *Producer) Close() {
	if p.client != nil {
		p.client.Close()
		p.client = nil
	}
}

// Send returns once each message is acknowledged or has an Err. The messages of
// one partition arrive in the order given. If ctx ends or the whole cluster
// fails, it returns that error, which is also the Err of every message left.
func (p *Producer) Send(ctx context.Context, messages []Message) error {
	if err := p.awaitTopics(ctx, messages); err != nil {
		for i := range messages {
			messages[i].Err = err
		}
		return err
	}
	return p.sendToKnownTopics(ctx, messages)
}

func (p *Producer) sendToKnownTopics(ctx context.Context, messages []Message) error {
	s := &sending{Producer: p, failedKeys: map[topicKey]int{}}
	var err error
	for _, stage := range s.stages(messages) {
		queues := s.enqueue(stage)
		if err == nil {
			err = s.drain(ctx, queues)
		}
		for _, q := range queues {
			s.failAll(q, err)
		}
	}
	return err
}
