package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"
)

// instance is a vkconf launch. It fails the run if it ends unasked.
type instance struct {
	program string
	route   route
	log     string
	fail    context.CancelCauseFunc

	command *exec.Cmd
	ending  atomic.Bool
	exited  chan struct{}
}

// start waits for the instance's first report, since it gives up on a fault before that.
func (in *instance) start(ctx context.Context, d *database) error {
	log, err := os.OpenFile(in.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	command, exited := exec.CommandContext(ctx, in.program, "launch"), make(chan struct{})
	command.Env, command.Stderr = append(os.Environ(), "DATABASE_URL="+d.url(in.route)), log
	if err := command.Start(); err != nil {
		return err
	}
	in.command, in.exited = command, exited
	in.ending.Store(false)
	go func() {
		defer close(exited)
		if _ = command.Wait(); !in.ending.Load() {
			in.fail(fmt.Errorf("an instance ended by itself, with %s; see %s", command.ProcessState, in.log))
		}
	}()
	return d.await(ctx, "an instance to start", "SELECT count(*) > 0 FROM stream_instances WHERE pid = $1 AND seen_at > started_at", command.Process.Pid)
}

func (in *instance) signal(signal syscall.Signal) {
	_ = in.command.Process.Signal(signal) // fails only if it is gone, which has failed the run
}

func (in *instance) kill() {
	in.ending.Store(true)
	in.signal(syscall.SIGKILL)
	<-in.exited
}

func (in *instance) stop(ctx context.Context) error {
	in.ending.Store(true)
	in.signal(syscall.SIGTERM)
	select {
	case <-in.exited:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(awaitTimeout):
		return fmt.Errorf("an instance ignored SIGTERM; see %s", in.log)
	}
	if state := in.command.ProcessState; !state.Success() {
		return fmt.Errorf("an instance answered SIGTERM with %s; see %s", state, in.log)
	}
	return nil
}
