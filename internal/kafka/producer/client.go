package producer

import (
	"context"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/vkconf/vkconf/internal/kafka"
)

const (
	// replicationTimeout is how long a leader may wait for its followers.
	replicationTimeout = 5 * time.Second
	// inFlightTimeout is how long past the Timeout a request may take that is under way, or throttled.
	inFlightTimeout = time.Minute
	// unfinishedDelay is the first wait for a coordinator to finish the last transaction.
	unfinishedDelay = 5 * time.Millisecond
)

// client is a kgo client that sends one batch for each partition at a time.
type client struct {
	*kgo.Client
	timeout time.Duration

	// unbuffered counts the records of a send that kgo has yet to put in a batch. At zero, buffered is signalled.
	unbuffered atomic.Int64
	buffered   chan struct{}
	// dialErr is the last failure to connect during a send, which kgo's timeout error leaves out.
	dialErr atomic.Pointer[error]
	// lostRequest is set when a request that is part of a transaction gets no answer.
	lostRequest atomic.Bool
}

func (p *Producer) newClient() (c *client, err error) {
	c = &client{timeout: p.options.Timeout, buffered: make(chan struct{}, 1)}
	options := append(p.cluster.ClientOptions(),
		kgo.WithHooks(c),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ManualFlushing(),
		kgo.MaxBufferedRecords(math.MaxInt32),
		kgo.ProducerBatchMaxBytes(MaxMessageBytes+batchBytes), // nextBatch bounds the batches
		kgo.ProducerBatchCompression(p.codec),
		kgo.ProduceRequestTimeout(replicationTimeout),
		kgo.RecordDeliveryTimeout(c.timeout),
		kgo.UnknownTopicRetries(-1), // the topic exists, so some broker is behind
	)
	if p.transactionalID == "" {
		options = append(options, kgo.AllowIdempotentProduceCancellation()) // or a batch in doubt would be retried for ever
	} else {
		options = append(options, kgo.TransactionalID(p.transactionalID), kgo.TransactionTimeout(transactionTimeout),
			kgo.ConcurrentTransactionsBackoff(unfinishedDelay), kgo.MaxVersions(transactionVersions()))
	}
	// kgo is idempotent only with acks=all. Otherwise it has one request in flight, so the order holds.
	switch p.options.Acks {
	case AcksLeader:
		options = append(options, kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
	case AcksNone:
		options = append(options, kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite())
	case AcksAll:
	}
	if c.Client, err = kgo.NewClient(options...); err != nil {
		return nil, err
	}
	return c, nil
}

// transactionVersions keeps to the protocol from before KIP-890, which every broker
// speaks. kgo does not say which of the two it uses, and markers must use the same.
func transactionVersions() *kversion.Versions {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 11)
	versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), 4)
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 4)
	return versions
}

// send sends each queue's batch and sets its err.
func (c *client) send(ctx context.Context, queues []*queue) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout+inFlightTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, c.Close)() // which fails whatever is left

	var total int
	for _, q := range queues {
		total += len(q.batch)
	}
	c.unbuffered.Store(int64(total))
	c.dialErr.Store(nil)
	var done sync.WaitGroup
	done.Add(total)
	for _, q := range queues {
		promise := func(_ *kgo.Record, err error) { // kgo calls these one at a time
			if err != nil && q.err == nil {
				q.err, q.dialErr = kafka.Classify(err), c.dialErr.Load()
			}
			c.countBuffered()
			done.Done()
		}
		records := make([]kgo.Record, len(q.batch))
		for i, m := range q.batch {
			records[i] = kgo.Record{Topic: q.topic, Partition: q.number, Key: m.Key, Value: m.Value, Headers: m.Headers}
			c.Produce(context.WithoutCancel(ctx), &records[i], promise)
		}
	}
	// kgo buffers a new topic's records in the background. An early flush could
	// split a batch, and its second part could then get past a refused first.
	<-c.buffered
	_ = c.Flush(ctx)
	done.Wait()
}

func (c *client) countBuffered() {
	if c.unbuffered.Add(-1) == 0 {
		c.buffered <- struct{}{}
	}
}

// OnProduceRecordPartitioned implements [kgo.HookProduceRecordPartitioned].
func (c *client) OnProduceRecordPartitioned(*kgo.Record, int32) { c.countBuffered() }

// OnBrokerConnect implements [kgo.HookBrokerConnect].
func (c *client) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err != nil {
		c.dialErr.Store(&err)
	}
}

// OnBrokerE2E implements [kgo.HookBrokerE2E].
func (c *client) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	switch kmsg.Key(key) {
	case kmsg.Produce, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn:
		if e2e.Err() != nil {
			c.lostRequest.Store(true)
		}
	default:
	}
}
