package producer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
)

const (
	// transactionTimeout is how long a dead producer's transaction holds up consumers, unless another fences it.
	transactionTimeout = time.Minute
	// coordinatorTimeout bounds each step that only the coordinators take part in.
	coordinatorTimeout = 20 * time.Second
	// abortTimeout is short, since the next Fence aborts too.
	abortTimeout = 2 * time.Second
	// epochLifetime keeps a producer from relying on a marker or an id that may have expired.
	epochLifetime = time.Minute
)

var (
	// ErrInDoubt is in the error of a Commit that may have succeeded.
	ErrInDoubt = errors.New("the commit was not confirmed")
	// ErrNoTransactions is in an error that would not arise without transactions.
	ErrNoTransactions = errors.New("transactions are refused")

	errAborted = errors.New("the transaction was aborted")
)

// Transactional sends messages in transactions, each of which also commits a [Marker].
// The calls are Fence and PlaceMarker, then Send and Commit for as long as it IsReady.
//
// A batch that a broker refuses was never written, so the rest of the
// transaction commits without it. After any other failure it is aborted.
type Transactional struct {
	producer *Producer
	id       string
	// control outlives the producer's client, so that it can abort what that one left open.
	control *client

	producerID int64
	epoch      int16
	fencedAt   time.Time
	isOpen     bool

	markerTopic string
	// unmarkable says why PlaceMarker could not use a topic.
	unmarkable map[string]error
}

// NewTransactional uses no network.
func NewTransactional(cluster Cluster, id string, options Options) (t *Transactional, err error) {
	t = &Transactional{id: id}
	if t.producer, err = New(cluster, options); err != nil {
		return nil, err
	}
	t.producer.transactionalID = id
	if t.control, err = t.producer.newClient(); err != nil {
		return nil, err
	}
	return t, nil
}

// Close aborts an open transaction, if it can, and closes the connections.
func (t *Transactional) Close() {
	t.Abort(context.Background())
	t.control.Close()
}

// Abort tries to abort an open transaction. The producer is not ready afterwards.
func (t *Transactional) Abort(ctx context.Context) {
	t.producer.Close()
	if t.isOpen {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
		defer cancel()
		t.isOpen = false
		_ = t.end(ctx, false)
	}
}

// IsReady is false if the next transaction needs a Fence first. A request that got
// no answer may still arrive, and under the same epoch it would act on a later transaction.
func (t *Transactional) IsReady() bool {
	c := t.producer.client
	return c != nil && !c.lostRequest.Load() && !t.control.lostRequest.Load() && time.Since(t.fencedAt) < epochLifetime
}

// Check asks for the coordinators of the id and of its group, which disturbs no other producer.
func (t *Transactional) Check(ctx context.Context) error {
	err := whileNotReady(ctx, func() error { return kadm.NewClient(t.control.Client).FindTxnCoordinators(ctx, t.id).Error() })
	if err != nil {
		return t.explain(err)
	}
	_, err = t.Markers(ctx)
	return err
}

// Fence takes over the transactional id. Once it has returned, every earlier
// transaction has committed or aborted, and no earlier producer can begin another.
func (t *Transactional) Fence(ctx context.Context) (err error) {
	t.Abort(ctx)
	ctx, cancel := context.WithTimeout(ctx, coordinatorTimeout)
	defer cancel()
	c, err := t.producer.newClient()
	if err != nil {
		return err
	}
	t.control.lostRequest.Store(false)
	err = whileNotReady(ctx, func() (err error) {
		t.producerID, t.epoch, err = c.ProducerID(ctx)
		return err
	})
	if err == nil && t.producerID < 0 {
		err = kerr.UnsupportedVersion
	}
	if err != nil {
		c.Close()
		return t.explain(err)
	}
	t.producer.client, t.fencedAt, t.markerTopic = c, time.Now(), ""
	return nil
}

// Send is [Producer.Send] in a new transaction. If that cannot commit, every
// message has an Err, which is [ErrHeld] for those that did nothing wrong.
func (t *Transactional) Send(ctx context.Context, messages []Message) error {
	err := t.producer.awaitTopics(ctx, messages)
	if err == nil {
		err = t.begin(messages)
	}
	if err == nil {
		err = t.producer.sendToKnownTopics(ctx, messages)
	}
	if err == nil && slices.ContainsFunc(messages, func(m Message) bool { return m.Err == nil }) {
		return nil
	}
	t.Abort(ctx)
	holdInnocent(messages, t.writableTopics(ctx, messages))
	switch {
	case err == nil, errors.Is(err, errAborted):
		return nil
	case isOfTransaction(err):
		return t.explain(err)
	}
	return err
}

// holdInnocent sets the errors of an aborted transaction. None of a key's messages
// has been sent, so only its first can be at fault, and takes its topic's error.
func holdInnocent(messages []Message, writable map[string]bool) {
	firsts := map[topicKey]*Message{}
	for i := range messages {
		m, key := &messages[i], topicKey{messages[i].Topic, string(messages[i].Key)}
		if m.Err == nil || errors.Is(m.Err, errAborted) || writable[m.Topic] && errors.Is(m.Err, kerr.TopicAuthorizationFailed) {
			m.Err = ErrHeld
		}
		switch first := firsts[key]; {
		case m.Key == nil:
		case first == nil:
			firsts[key] = m
		case errors.Is(first.Err, ErrHeld) && fault.Of(m.Err) != fault.Record:
			first.Err, m.Err = m.Err, ErrHeld
		default:
			m.Err = ErrHeld
		}
	}
}

func (t *Transactional) begin(messages []Message) error {
	if t.producer.client == nil || t.control.lostRequest.Load() { // a topic has changed, or PlaceMarker's commit may yet arrive
		return errAborted
	}
	if t.markerTopic == "" {
		for i := range messages {
			if topic := t.producer.topics[messages[i].Topic]; topic.err == nil {
				if topic.err = t.unmarkable[messages[i].Topic]; topic.err == nil {
					topic.err = errAborted // it is new since PlaceMarker
				}
			}
		}
		return nil
	}
	t.isOpen = true
	return t.producer.client.BeginTransaction()
}

// writableTopics tells the innocent topics from one that lacks an ACL, since
// kgo fails the messages of all. It is empty if there is no need, or no telling.
func (t *Transactional) writableTopics(ctx context.Context, messages []Message) map[string]bool {
	writable := map[string]bool{}
	request := kmsg.NewPtrMetadataRequest()
	request.IncludeTopicAuthorizedOperations = true
	for i := range messages {
		name := messages[i].Topic
		if _, seen := writable[name]; !seen && errors.Is(messages[i].Err, kerr.TopicAuthorizationFailed) && t.producer.topics[name].err == nil {
			writable[name], request.Topics = false, append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
		}
	}
	if len(writable) < 2 {
		return nil
	}
	response, err := request.RequestWith(ctx, t.control)
	if err != nil {
		return nil
	}
	innocent := 0
	for _, topic := range response.Topics {
		if topic.Topic != nil && slices.Contains(kadm.DecodeACLOperations(topic.AuthorizedOperations), kadm.OpWrite) {
			writable[*topic.Topic] = true
			innocent++
		}
	}
	if innocent == len(writable) {
		return nil
	}
	return writable
}

// Commit commits the messages that the last Send acknowledged, of which there must be some, together with a marker.
func (t *Transactional) Commit(ctx context.Context, number int64, note string) error {
	ctx, cancel := context.WithTimeout(ctx, coordinatorTimeout)
	defer cancel()
	// kgo recovers from some errors under a new epoch, which aborts what it had sent before.
	id, epoch, err := t.producer.client.ProducerID(ctx)
	if err == nil && (id != t.producerID || epoch != t.epoch) {
		err = kerr.InvalidProducerEpoch
	}
	if err == nil {
		err = t.mark(ctx, Marker{t.markerTopic, number, note})
	}
	if err != nil {
		t.Abort(ctx)
		return t.explain(err)
	}
	if err := t.producer.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		t.Abort(ctx)
		return fmt.Errorf("%w: %w", ErrInDoubt, t.explain(err))
	}
	t.isOpen = false
	return nil
}

func (t *Transactional) end(ctx context.Context, commit bool) error {
	return whileNotReady(ctx, func() error {
		request := kmsg.EndTxnRequest{TransactionalID: t.id, ProducerID: t.producerID, ProducerEpoch: t.epoch, Commit: commit}
		response, err := request.RequestWith(ctx, t.control)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.ErrorCode)
	})
}

// whileNotReady repeats a request until the coordinators have started, and have finished with the last transaction.
func whileNotReady(ctx context.Context, request func() error) error {
	for delay := unfinishedDelay; ; delay = min(2*delay, time.Second/2) {
		err := request()
		switch code, _ := errors.AsType[*kerr.Error](err); code {
		case kerr.ConcurrentTransactions, kerr.UnstableOffsetCommit, kerr.CoordinatorNotAvailable, kerr.CoordinatorLoadInProgress, kerr.NotCoordinator:
		default:
			return err
		}
		if kafka.Pause(ctx, delay); ctx.Err() != nil {
			return err
		}
	}
}

// isOfTransaction is true of an error that is not the fault of the partition that met it.
func isOfTransaction(err error) bool {
	code, _ := errors.AsType[*kerr.Error](err)
	return isFenced(code) || code == kerr.TransactionalIDAuthorizationFailed || code == kerr.ConcurrentTransactions
}

func isFenced(code *kerr.Error) bool {
	switch code {
	case kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidProducerIDMapping, kerr.UnknownProducerID,
		kerr.InvalidTxnState, kerr.TransactionAbortable, kerr.OutOfOrderSequenceNumber, kerr.TransactionCoordinatorFenced, kerr.OperationNotAttempted:
		return true
	}
	return false
}

func (t *Transactional) explain(err error) error {
	code, _ := errors.AsType[*kerr.Error](err)
	switch {
	case code == kerr.TransactionalIDAuthorizationFailed, code == kerr.GroupAuthorizationFailed:
		return fault.KafkaAccessDenied.Wrap(fmt.Errorf("%w (%s): they need the ACLs Write on the transactional id and Read on the group, both named %q",
			ErrNoTransactions, code.Message, t.id))
	case code == kerr.UnsupportedVersion, code == kerr.UnsupportedForMessageFormat, code == kerr.InvalidTransactionTimeout:
		return fault.KafkaError.Wrap(fmt.Errorf("%w (%s): the cluster must support them, with a transaction.max.timeout.ms of at least %d",
			ErrNoTransactions, code.Message, transactionTimeout.Milliseconds()))
	case code == kerr.CoordinatorNotAvailable:
		return fault.KafkaUnavailable.Wrap(fmt.Errorf("%w (%s): if that lasts, check that there are as many brokers as transaction.state.log.replication.factor",
			ErrNoTransactions, code.Message))
	case code == kerr.ConcurrentTransactions, code == kerr.UnstableOffsetCommit:
		return fault.KafkaUnavailable.Wrap(fmt.Errorf("the last transaction has not ended (%s): check that its partitions have a leader and enough replicas", code.Message))
	case isFenced(code):
		return fault.KafkaUnavailable.Wrap(fmt.Errorf("the transaction timed out, or another producer took over the transactional id %q (%s)", t.id, code.Message))
	case code == kerr.UnknownTopicOrPartition, code == kerr.TopicAuthorizationFailed, code == kerr.OffsetMetadataTooLarge:
		return fault.KafkaUnavailable.Wrap(fmt.Errorf("the transaction's marker was refused: %w", code))
	}
	return kafka.Classify(err)
}
