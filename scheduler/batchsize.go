package scheduler

import (
	"errors"
	"sync/atomic"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/mirror"
)

// batchSize caps a microbatch's batches after one has failed in a way that a
// smaller one might not. The cap falls fast, and rises slowly.
type batchSize struct {
	records atomic.Int64 // 0 is no cap
}

// limit returns the lower of the cap and a configured limit, where 0 is none.
func (b *batchSize) limit(configured int64) int64 {
	if records := b.records.Load(); records > 0 && (configured == 0 || records < configured) {
		return records
	}
	return configured
}

// grow follows a batch of so many records that has committed.
func (b *batchSize) grow(committed int64) {
	if records := b.records.Load(); records > 0 && committed >= records {
		b.records.CompareAndSwap(records, records+records/8+1)
	}
}

// shrinkAfter follows a batch that failed with so many records under way. A closed connection
// counts too, since the error of transaction_timeout or the OOM killer may never arrive.
func (b *batchSize) shrinkAfter(err error, records int64, disconnected bool) error {
	failed := b.limit(records)
	if _, fromKafka := errors.AsType[kafkaError](err); fromKafka || failed <= 1 || !disconnected && !pg.ExceedsLimit(err) && !errors.Is(err, mirror.ErrRefusedInBatch) {
		return err
	}
	if b.records.Store(max(1, failed/4)); pg.ExceedsLimit(err) {
		return oversizedError{err}
	}
	return err
}

// oversizedError is a failure that the next batch, which is smaller, may avoid.
type oversizedError struct{ error }

func (e oversizedError) Unwrap() error { return e.error }
