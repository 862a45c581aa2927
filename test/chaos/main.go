// Chaos injects faults into three instances of vkconf launch, an Apache Kafka
// cluster and a replicated PostgreSQL while messages load. It then compares the
// topics with the tables, offset by offset. Run it with make chaos.
//
// The seed fixes the order of the faults, their aim and the messages' contents.
// It cannot fix the timing of so many processes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

type options struct {
	vkconf    string
	seed      uint64
	faults    int
	messages  int64
	only      string
	unguarded bool
}

func main() {
	var o options
	flag.StringVar(&o.vkconf, "vkconf", "vkconf", "the program to test")
	flag.Uint64Var(&o.seed, "seed", 1, "decides the faults and the messages")
	flag.IntVar(&o.faults, "faults", 0, "how many faults to inject at least; each kind comes once in any case")
	flag.Int64Var(&o.messages, "messages", 200_000, "how many messages to commit at least")
	flag.StringVar(&o.only, "only", "", "a regular expression for the kinds of fault to inject")
	flag.BoolVar(&o.unguarded, "unguarded", false, "take the compare-and-set and the fencing out of the database, to see the check fail")
	flag.Parse()
	log.SetFlags(log.Ltime)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) (err error) {
	random := rand.New(rand.NewPCG(o.seed, 0))
	kinds, err := chooseKinds(o.only)
	if err != nil {
		return err
	}
	logs, err := os.MkdirTemp("", "vkconf-chaos-")
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("%w\nthe seed was %d; the instances' logs are %s", err, o.seed, filepath.Join(logs, "*.log"))
		} else {
			err = os.RemoveAll(logs)
		}
	}()

	w := &world{options: o, random: random, report: newReport(kinds)}
	ctx, w.fail = context.WithCancelCause(ctx)
	defer w.close()
	if err := w.start(ctx, logs); err != nil {
		return err
	}
	if err := w.injectAll(ctx, deal(kinds, o.faults, random)); err != nil {
		return err
	}
	ends, err := w.drain(ctx)
	if err != nil {
		return err
	}
	log.Print("checking")
	if w.report.tally, err = check(ctx, w.kafka.direct, w.database.pool, ends); err != nil {
		return err
	}
	return errors.Join(w.report.print(os.Stdout), w.report.result(), checkTotals(ctx, w.database.pool, w.report.tally))
}

// awaitTimeout is long, since it matters only to a run that is about to fail.
const awaitTimeout = 2 * time.Minute

// await waits until check returns nil.
func await(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, awaitTimeout)
	defer cancel()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if sleep(ctx, 25*time.Millisecond); ctx.Err() != nil {
			return fmt.Errorf("waiting for %s: %w: %w", what, context.Cause(ctx), err)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
