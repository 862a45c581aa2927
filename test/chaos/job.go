package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// job runs a tool whenever that is wanted, and again until it succeeds, as an orchestrator would.
type job struct {
	// The rival runs once while a fault holds the usual worker, as if someone had given up on that.
	usual, rival         worker
	stopUsual, stopRival func()

	// succeeded is when the usual worker's last good run began.
	succeeded atomic.Pointer[time.Time]
	failure   atomic.Pointer[error]
	runs      atomic.Int64
}

type worker struct {
	process *process
	// wanted takes a token when the worker is idle.
	wanted chan struct{}
}

const (
	rerunPause = 200 * time.Millisecond
	// rivalTimeout is how long a rival is waited for. It may have to wait for the other's locks.
	rivalTimeout = time.Second
)

func (j *job) start(ctx context.Context, w *world, usual, rival *process, run func(context.Context, *process) error) {
	j.usual, j.rival = worker{usual, make(chan struct{})}, worker{rival, make(chan struct{})}
	j.succeeded.Store(new(time.Time))
	j.failure.Store(new(errors.New("none has failed")))
	try := func(p *process) bool {
		err := run(ctx, p)
		if err == nil {
			j.runs.Add(1)
			return true
		}
		j.failure.Store(&err)
		if failed, is := errors.AsType[*toolError](err); is && failed.state.ExitCode() > 1 {
			w.fail(fmt.Errorf("%s ended with %w", p.name, err))
		}
		return false
	}
	j.stopUsual = j.usual.serve(ctx, func() {
		for ; ctx.Err() == nil; sleep(ctx, rerunPause) {
			if began := time.Now(); try(usual) {
				j.succeeded.Store(&began)
				return
			}
		}
	})
	j.stopRival = j.rival.serve(ctx, func() { try(rival) })
	w.cleanups = append(w.cleanups, j.stop)
}

// stop lets the runs in progress end.
func (j *job) stop() {
	j.stopRival()
	j.stopUsual()
}

func (k *worker) serve(ctx context.Context, work func()) (stop func()) {
	return inBackground(ctx, func(wanted context.Context) {
		for {
			select {
			case <-k.wanted:
				work()
			case <-wanted.Done():
				return
			}
		}
	})
}

// wake has the worker run, unless it does.
func (k *worker) wake() {
	select {
	case k.wanted <- struct{}{}:
	default:
	}
}

func (j *job) keepRunning(ctx context.Context) (stop func()) {
	return inBackground(ctx, func(wanted context.Context) {
		for ; wanted.Err() == nil; sleep(wanted, 20*time.Millisecond) {
			j.usual.wake()
		}
	})
}

// awaitRun waits for a good run that began after a time.
func (j *job) awaitRun(ctx context.Context, since time.Time) error {
	return await(ctx, j.usual.process.name+" to succeed", func(context.Context) error {
		if j.succeeded.Load().After(since) {
			return nil
		}
		j.usual.wake()
		return *j.failure.Load()
	})
}

func (j *job) runRival(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, rivalTimeout)
	defer cancel()
	runs := j.runs.Load()
	for j.rival.wake(); ctx.Err() == nil && j.runs.Load() == runs; {
		sleep(ctx, 20*time.Millisecond)
	}
}

// startTool is [job.start] for a command of vkconf's.
func (j *job) startTool(ctx context.Context, w *world, name string, run func(context.Context, *process) error) error {
	usual, usualErr := w.newProcess(ctx, name)
	rival, rivalErr := w.newProcess(ctx, name+"-rival")
	err := errors.Join(usualErr, rivalErr)
	if err == nil {
		j.start(ctx, w, usual, rival, run)
	}
	return err
}
