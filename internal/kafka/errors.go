package kafka

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/vkconf/vkconf/internal/fault"
)

// Code turns the error code of a response into an error that wraps one of [kerr]'s,
// and has a [fault.Code]. Zero gives nil.
func Code(code int16) error {
	if code == 0 {
		return nil
	}
	switch err := kerr.TypedErrorForCode(code); {
	case err == kerr.UnknownTopicOrPartition, err == kerr.UnknownTopicID:
		return fault.MissingTopic.Wrap(err)
	case err.Retriable, err == kerr.UnknownServerError, err == kerr.BrokerNotAvailable, err == kerr.FencedLeaderEpoch:
		return fault.KafkaUnavailable.Wrap(err)
	case err == kerr.TopicAuthorizationFailed, err == kerr.GroupAuthorizationFailed, err == kerr.ClusterAuthorizationFailed, err == kerr.SaslAuthenticationFailed:
		return fault.KafkaAccessDenied.Wrap(err)
	default:
		return fault.KafkaError.Wrap(err)
	}
}

var errClosedInHandshake = errors.New("it closed the connection during the handshake, so it may be stopping, expect TLS, or not be Kafka")

// explainedError is a failure to secure a connection. It has its code, and says what to do.
type explainedError struct{ error }

func (e explainedError) Unwrap() error { return e.error }

func explained(err error) error {
	if fault.Of(err) == fault.Transient {
		return explainedError{fault.KafkaUnavailable.Wrap(err)}
	}
	return explainedError{fault.KafkaAccessDenied.Wrap(err)}
}

// classify gives the error of a round trip its code, and reduces it to its cause.
func classify(err error) error {
	if w, ok := errors.AsType[explainedError](err); ok {
		return w
	}
	if code, ok := errors.AsType[kafkago.Error](err); ok {
		return Code(int16(code)) // the broker refused the handshake
	}
	switch {
	case errors.Is(err, ErrClosed), errors.Is(err, errNotKafka):
		return fault.KafkaError.Wrap(err)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET):
		err = errClosedInHandshake
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err // the caller names the address
	}
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		err = call.Err
	}
	return fault.KafkaUnavailable.Wrap(err)
}
