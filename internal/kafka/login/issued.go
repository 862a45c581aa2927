package login

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/vkconf/vkconf/internal/fault"
)

const (
	// waitLimit is within the time that a connection has for its handshake.
	waitLimit = 4 * time.Second
	// fetchLimit is longer, so that a slow issuer's answer serves the next connection.
	fetchLimit = 30 * time.Second
)

// issued keeps what a token endpoint, a KDC or AWS has issued, until it is due for renewal.
type issued[T any] struct {
	issuer string
	fetch  func(ctx context.Context, key string) (_ T, keep time.Duration, _ error)

	fetches singleflight.Group
	kept    sync.Map // of held[T], by key
}

type held[T any] struct {
	value T
	until time.Time
}

func (i *issued[T]) get(ctx context.Context, key string) (none T, _ error) {
	if h, ok := i.kept.Load(key); ok && time.Now().Before(h.(held[T]).until) {
		return h.(held[T]).value, nil
	}
	fetched := i.fetches.DoChan(key, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchLimit)
		defer cancel()
		value, keep, err := i.fetch(ctx, key)
		if err == nil {
			i.kept.Store(key, held[T]{value, time.Now().Add(keep)})
		}
		return value, err
	})
	select {
	case result := <-fetched:
		return result.Val.(T), result.Err
	case <-time.After(waitLimit):
	case <-ctx.Done():
	}
	return none, fault.Mark(fault.Transient, fmt.Errorf("%s has not answered", i.issuer))
}

func (i *issued[T]) forget() { i.kept.Clear() }
