package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/kafka/conf"
)

// broker is one address. Each has Transports to itself, because a shared one
// routes by cached metadata, and so cannot reach a broker that is new or has moved.
type broker struct {
	address  string
	lifetime context.Context
	dialer   *dialer

	fetches, control pool

	versions    atomic.Pointer[kmsg.ApiVersionsResponse]
	correlation atomic.Int32
}

func (b *broker) closeIdleConnections() {
	b.fetches.transport.CloseIdleConnections()
	b.control.transport.CloseIdleConnections()
}

func (b *broker) send(ctx context.Context, request kmsg.Request, allocate Allocator) (kmsg.Response, error) {
	for retried := false; ; retried = true {
		versions := b.versions.Load()
		if versions == nil {
			var err error
			if versions, err = b.askVersions(ctx); err != nil {
				return nil, err
			}
		}
		if err := chooseVersion(request, versions); err != nil {
			return nil, err
		}
		response, err := b.roundTrip(ctx, request, allocate)
		if err == nil || ctx.Err() != nil || errors.Is(err, errTooManyConnects) {
			return response, err
		}
		// The broker may have restarted: in another version, and without the idle connections.
		if b.versions.CompareAndSwap(versions, nil) {
			b.closeIdleConnections()
		}
		if retried || !errors.Is(err, errClosedByBroker) {
			return nil, b.dialer.explainClose(ctx, b.address, err)
		}
	}
}

func (b *broker) askVersions(ctx context.Context) (*kmsg.ApiVersionsResponse, error) {
	request := kmsg.NewPtrApiVersionsRequest() // version 0, which every broker knows
	response, err := b.roundTrip(ctx, request, onHeap)
	if errors.Is(err, errClosedByBroker) {
		b.closeIdleConnections()
		response, err = b.roundTrip(ctx, request, onHeap)
	}
	if err != nil {
		return nil, b.dialer.explainClose(ctx, b.address, err)
	}
	versions := response.(*kmsg.ApiVersionsResponse)
	if err := Code(versions.ErrorCode); err != nil {
		return nil, err
	}
	b.versions.Store(versions)
	return versions, nil
}

func (b *broker) roundTrip(ctx context.Context, request kmsg.Request, allocate Allocator) (response kmsg.Response, err error) {
	err = whenAdmitted(ctx, b.dialer.requestTimeout(), func() (err error) {
		response, err = b.try(ctx, request, allocate)
		return err
	})
	return response, err
}

func (b *broker) try(ctx context.Context, request kmsg.Request, allocate Allocator) (kmsg.Response, error) {
	if b.lifetime.Err() != nil {
		return nil, ErrClosed
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(b.lifetime, func() { cancel(ErrClosed) })()
	pool := &b.control
	if _, isFetch := request.(*kmsg.FetchRequest); isFetch {
		pool = &b.fetches
		pool.awaitThrottle(ctx) // only here: a heartbeat that waits for other requests' throttles may come too late
	}
	timeout := b.dialer.requestTimeout()
	deadline := time.AfterFunc(timeout+pollTime(request), func() {
		cancel(fmt.Errorf("%w for %v (%s)", ErrTimeout, timeout, conf.RequestTimeout))
	})
	defer deadline.Stop()

	e := &exchange{ctx: ctx, dialer: b.dialer, deadline: deadline, pool: pool, request: request, correlation: b.correlation.Add(1), allocate: allocate}
	_, err := pool.transport.RoundTrip(ctx, kafkago.TCP(b.address), e)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	cancel(nil)
	e.wait()
	if b.lifetime.Err() != nil {
		b.closeIdleConnections() // this call may have opened the pool again
	}
	if err != nil {
		return nil, classify(err)
	}
	return e.response, nil
}

// pollTime is how long the request allows the broker to hold its answer back.
func pollTime(request kmsg.Request) time.Duration {
	switch request := request.(type) {
	case *kmsg.FetchRequest:
		return time.Duration(request.MaxWaitMillis) * time.Millisecond
	case *kmsg.JoinGroupRequest:
		return time.Duration(request.RebalanceTimeoutMillis) * time.Millisecond
	case *kmsg.ListOffsetsRequest:
		if len(request.Topics) > 0 && looksUpTime(request) {
			return time.Duration(request.TimeoutMillis) * time.Millisecond
		}
		return 0
	default:
		return 0
	}
}

// looksUpTime is false of a request for a log's start or end, which needs no tiered storage.
func looksUpTime(request *kmsg.ListOffsetsRequest) bool {
	timestamp := request.Topics[0].Partitions[0].Timestamp
	return timestamp >= 0 || timestamp == MaxTimestamp
}
