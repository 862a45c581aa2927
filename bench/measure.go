package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// usage is what running some commands side by side took.
type usage struct {
	Wall, CPU time.Duration
	PeakBytes int64
}

const measureCommand = "measure"

// measure runs commands side by side, each under a fresh copy of this program:
// the kernel counts a parent's peak memory towards that of a child it starts.
func measure(ctx context.Context, env []string, commands [][]string) (usage, error) {
	self, err := os.Executable()
	if err != nil {
		return usage{}, err
	}
	each := make([]usage, len(commands))
	var group errgroup.Group
	for i, command := range commands {
		group.Go(func() error {
			cmd := exec.CommandContext(ctx, self, append([]string{measureCommand}, command...)...)
			cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
			output, err := cmd.Output()
			if err != nil {
				return err
			}
			return json.Unmarshal(output, &each[i])
		})
	}
	err = group.Wait()
	var total usage
	for _, u := range each {
		total = usage{max(total.Wall, u.Wall), total.CPU + u.CPU, total.PeakBytes + u.PeakBytes}
	}
	return total, err
}

// measureHere runs a command and prints its usage. What the command says is shown only if it fails.
func measureHere(ctx context.Context, command []string) error {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	began := time.Now()
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command[0], err, output)
	}
	u := usage{Wall: time.Since(began), CPU: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}
	if u.PeakBytes = cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss; runtime.GOOS != "darwin" {
		u.PeakBytes *= 1024
	}
	return json.NewEncoder(os.Stdout).Encode(u)
}
