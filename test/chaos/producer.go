package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Most transactions have a few messages for each partition, and some have a burst.
const usualMessages, burstMessages = 4, 200

// producer writes to every partition of every load, in transactions, and aborts some. It keeps no record.
type producer struct {
	loads  []*load
	random *rand.Rand
	// stop lets the transaction in progress end.
	stop func()
}

func (p *producer) start(ctx context.Context, w *world) {
	p.random = rand.New(rand.NewPCG(w.seed, 1))
	p.stop = inBackground(ctx, func(wanted context.Context) {
		// A new client with the same id settles the transaction that the last one left open.
		for clean := len(p.loads) == 0; !clean && ctx.Err() == nil; {
			client, err := w.kafka.connect(kgo.TransactionalID("chaos"), kgo.TransactionTimeout(awaitTimeout))
			if err != nil {
				w.fail(err)
				return
			}
			for err == nil && !clean {
				sleep(wanted, inputTick)
				last := wanted.Err() != nil
				err = p.transact(ctx, client, last)
				clean = err == nil && last
			}
			if client.Close(); err != nil && ctx.Err() == nil {
				log.Print("the producer starts again: ", err)
			}
		}
	})
	w.cleanups = append(w.cleanups, p.stop)
}

// transact always writes if it is the last, since that settles what an earlier client left open.
func (p *producer) transact(ctx context.Context, client *kgo.Client, last bool) error {
	var records []*kgo.Record
	now := time.Now()
	for _, l := range p.loads {
		if !l.pace.isDue(&l.producedAt, now) && !last {
			continue
		}
		count := usualMessages
		if p.random.IntN(200) == 0 {
			count = burstMessages
		}
		for i := range int32(count * partitions) {
			records = append(records, p.next(l, i%partitions))
		}
	}
	if len(records) == 0 {
		return nil
	}
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	return client.EndTransaction(ctx, p.random.IntN(8) > 0)
}

func (p *producer) next(l *load, partition int32) *kgo.Record {
	l.drawn++
	r := l.message(draw{p.random, l, partition})
	r.Topic, r.Partition = l.name, partition
	return r
}

// finish ends each of a load's partitions with a message outside any transaction. Whoever is served that has been served all.
func (p *producer) finish(ctx context.Context, w *world, l *load) (ends offsets, _ error) {
	p.stop()
	client, err := w.kafka.connect()
	if err != nil {
		return ends, err
	}
	defer client.Close()
	for partition := range int32(partitions) {
		last, err := client.ProduceSync(ctx, p.next(l, partition)).First()
		if err != nil {
			return ends, fmt.Errorf("writing a last message: %w", err)
		}
		ends[partition] = last.Offset + 1
	}
	return ends, nil
}
