package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"
)

// process is where vkconf runs, one command after another, with its own way to the database and its own log.
type process struct {
	name, program string
	route         route
	log           *os.File
	// server starts a command that runs until it is ended. It is nil for a tool.
	server  func(context.Context) error
	current atomic.Pointer[command]
}

type command struct {
	*exec.Cmd
	ending atomic.Bool
	exited chan struct{}
}

func (w *world) newProcess(ctx context.Context, name string) (_ *process, err error) {
	p := &process{name: name, program: w.vkconf}
	if p.route, err = w.database.newRoute(ctx); err != nil {
		return nil, err
	}
	if p.log, err = os.OpenFile(filepath.Join(w.logs, name+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600); err != nil {
		return nil, err
	}
	w.cleanups = append(w.cleanups, func() {
		p.kill()
		warn(p.log.Close())
	})
	return p, nil
}

// newServer starts a process that fails the run if it ends unasked.
func (w *world) newServer(ctx context.Context, name string, awaitReady func(ctx context.Context, pid int) error, args ...string) (*process, error) {
	p, err := w.newProcess(ctx, name)
	if err != nil {
		return nil, err
	}
	p.server = func(ctx context.Context) error {
		c, err := p.start(ctx, p.log, args)
		if err != nil {
			return err
		}
		go func() {
			if <-c.exited; !c.ending.Load() {
				w.fail(fmt.Errorf("%s ended by itself, with %s", name, c.ProcessState))
			}
		}()
		return awaitReady(ctx, c.Process.Pid)
	}
	return p, p.server(ctx)
}

func (p *process) start(ctx context.Context, output io.Writer, args []string) (*command, error) {
	c := &command{Cmd: exec.CommandContext(ctx, p.program, args...), exited: make(chan struct{})}
	c.Env, c.Stdout, c.Stderr = append(os.Environ(), "DATABASE_URL="+p.route.url+"&application_name="+p.name), output, output
	if err := c.Start(); err != nil {
		return nil, err
	}
	p.current.Store(c)
	go func() {
		_ = c.Wait() // its ProcessState says as much
		close(c.exited)
	}()
	return c, nil
}

// toolError is the end of a tool that did not succeed.
type toolError struct {
	state  *os.ProcessState
	output string
}

func (e *toolError) Error() string { return fmt.Sprintf("%s: %s", e.state, e.output) }

// run runs a tool to its end.
func (p *process) run(ctx context.Context, args ...string) error {
	var output bytes.Buffer
	fmt.Fprintln(p.log, time.Now().Format(time.TimeOnly), args)
	c, err := p.start(ctx, io.MultiWriter(p.log, &output), args)
	if err != nil {
		return err
	}
	if <-c.exited; !c.ProcessState.Success() {
		return &toolError{c.ProcessState, output.String()}
	}
	return nil
}

func (p *process) signal(signal syscall.Signal) {
	_ = p.current.Load().Process.Signal(signal) // fails only if it is gone
}

func (p *process) kill() {
	if c := p.current.Load(); c != nil {
		c.ending.Store(true)
		_ = c.Process.Kill() // fails only if it is gone
		<-c.exited
	}
}

// restart leaves a tool to its job.
func (p *process) restart(ctx context.Context) error {
	if p.server == nil {
		return nil
	}
	return p.server(ctx)
}

func (p *process) stop(ctx context.Context) error {
	c := p.current.Load()
	c.ending.Store(true)
	p.signal(syscall.SIGTERM)
	select {
	case <-c.exited:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(awaitTimeout):
		return fmt.Errorf("%s ignored SIGTERM", p.name)
	}
	if !c.ProcessState.Success() {
		return fmt.Errorf("%s answered SIGTERM with %s", p.name, c.ProcessState)
	}
	return nil
}
