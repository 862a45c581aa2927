package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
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
func measure(ctx context.Context, env []string, commands ...[]string) (usage, error) {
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
	if filepath.Base(command[0]) != "psql" { // whose peak is below this program's, and so cannot be seen
		u.PeakBytes = cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	}
	if runtime.GOOS != "darwin" {
		u.PeakBytes *= 1024
	}
	return json.NewEncoder(os.Stdout).Encode(u)
}

var peakKiB = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// usageSoFar reads a living process's CPU time and peak memory, which takes Linux.
func usageSoFar(pid int) (usage, error) {
	stat, statErr := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	status, statusErr := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	peak := peakKiB.FindSubmatch(status)
	if statErr != nil || peak == nil {
		return usage{}, errors.Join(fmt.Errorf("process %d is gone", pid), statErr, statusErr)
	}
	const tick = 10 * time.Millisecond
	afterName := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')'):]))
	user, userErr := strconv.Atoi(afterName[12])
	system, systemErr := strconv.Atoi(afterName[13])
	kib, peakErr := strconv.ParseInt(string(peak[1]), 10, 64)
	return usage{CPU: time.Duration(user+system) * tick, PeakBytes: kib << 10}, errors.Join(userErr, systemErr, peakErr)
}
