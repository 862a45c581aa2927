// Chaos runs vkconf in each of its modes at once, on an Apache Kafka cluster and a replicated
// PostgreSQL, and aims faults at one mode after another. It then compares what is stored with
// a model, which shares no code with vkconf. Run it with make chaos.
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
	"os"
	"os/signal"
	"syscall"
	"time"
)

type options struct {
	vkconf       string
	seed         uint64
	faults       int
	modes, kinds string
	unguarded    bool
	// logs is the folder for what the processes print.
	logs string
}

func main() {
	var o options
	flag.StringVar(&o.vkconf, "vkconf", "vkconf", "the program to test")
	flag.Uint64Var(&o.seed, "seed", 1, "decides the faults and the messages")
	flag.IntVar(&o.faults, "faults", 0, "how many faults to inject at least, shared evenly by the modes; 0 is the short run")
	flag.StringVar(&o.modes, "modes", "", "a regular expression for the modes to run")
	flag.StringVar(&o.kinds, "only", "", "a regular expression for the kinds of fault to inject")
	flag.BoolVar(&o.unguarded, "unguarded", false, "run each mode without its guard, and fail unless the check notices")
	flag.StringVar(&o.logs, "logs", "", "a folder to keep the processes' logs in; by default they are kept only after a failure")
	flag.Parse()
	log.SetFlags(log.Ltime)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	modes, modesErr := choose(allModes(), o.modes, func(m *mode) string { return m.name })
	kinds, kindsErr := choose(allKinds(), o.kinds, func(k *kind) string { return k.name })
	err := errors.Join(modesErr, kindsErr)
	keepsLogs := o.logs != ""
	if err == nil && !keepsLogs {
		o.logs, err = os.MkdirTemp("", "vkconf-chaos-")
	}
	if err != nil {
		return err
	}

	log.Print("starting Kafka")
	kafka := new(cluster)
	defer kafka.close()
	if err = errors.Join(os.MkdirAll(o.logs, 0o700), kafka.start(ctx)); err == nil && o.unguarded {
		err = runUnguarded(ctx, o, kafka, modes)
	} else if err == nil {
		err = inWorld(ctx, o, kafka, modes, func(ctx context.Context, w *world) error { return w.test(ctx, kinds) })
	}
	if err != nil {
		return fmt.Errorf("%w\nthe seed was %d; the logs are in %s", err, o.seed, o.logs)
	} else if keepsLogs {
		return nil
	}
	return os.RemoveAll(o.logs)
}

// awaitTimeout is long, since it matters only to a run that is about to fail.
const awaitTimeout = 2 * time.Minute

// await waits until check returns nil.
func await(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, awaitTimeout)
	defer cancel()
	for last := error(nil); ; {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil { // a check that was cut short says nothing
			last = err
		}
		if sleep(ctx, 50*time.Millisecond); ctx.Err() != nil {
			return fmt.Errorf("waiting for %s: %w: %w", what, context.Cause(ctx), last)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// inBackground runs work until the function that it returns is called, which waits for its end.
func inBackground(ctx context.Context, work func(wanted context.Context)) (stop func()) {
	wanted, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		work(wanted)
	}()
	return func() {
		cancel()
		<-stopped
	}
}
