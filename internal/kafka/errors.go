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

// Code turns an error code of a response into a classed error that wraps one
// of [kerr]'s. Zero gives nil.
func Code(code int16) error {
	if code == 0 {
		return nil
	}
	err := kerr.TypedErrorForCode(code)
	switch {
	case err == kerr.UnknownTopicOrPartition, err == kerr.UnknownTopicID:
		return fault.Mark(fault.Config, err)
	case err.Retriable, err == kerr.UnknownServerError, err == kerr.BrokerNotAvailable, err == kerr.FencedLeaderEpoch:
		return fault.Mark(fault.Transient, err)
	default:
		return fault.Mark(fault.Config, err)
	}
}

var errRebuffed = errors.New("it hung up at the greeting, so it may be stopping, expect TLS, or not be Kafka")

// explainedError is a failure to connect that already has its class, and says what to do.
type explainedError struct{ error }

func (w explainedError) Unwrap() error { return w.error }

// classify marks the error of a round trip, and cuts it down to its cause.
func classify(err error) error {
	if w, ok := errors.AsType[explainedError](err); ok {
		return w
	}
	if code, ok := errors.AsType[kafkago.Error](err); ok {
		return Code(int16(code)) // the broker refused the greeting
	}
	switch {
	case errors.Is(err, ErrClosed), errors.Is(err, errNotKafka):
		return fault.Mark(fault.Config, err)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET):
		err = errRebuffed
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err // the caller names the address
	}
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		err = call.Err
	}
	return fault.Mark(fault.Transient, err)
}
