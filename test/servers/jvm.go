package servers

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/magiconair/properties"
)

var smallJVM = []string{"-Xms64m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:-UsePerfData"}

// Classpath returns the classpath of a POM's dependencies, which scripts/jars
// fetches the first time. The POM's path is from the root of the project.
func Classpath(ctx context.Context, pom string) (string, error) {
	folder, err := fetch(ctx, "scripts/jars", pom)
	return folder + "/*", err
}

// fetch runs one of the project's scripts, and returns the folder that it prints.
func fetch(ctx context.Context, name string, args ...string) (string, error) {
	module, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the project: %w", err)
	}
	script := exec.CommandContext(ctx, name, args...)
	script.Dir, script.Stderr = filepath.Dir(string(module)), os.Stderr
	folder, err := script.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", script, err)
	}
	return strings.TrimSpace(string(folder)), nil
}

// jvm is a Java server whose files last from one start to the next.
type jvm struct {
	java, dir string
	options   []string
	server    *exec.Cmd
	exited    chan struct{} // nil until the first start
}

func newJVM(dir, classpath string, options []string) jvm {
	return jvm{java: "java", dir: dir, options: append([]string{"-Djava.io.tmpdir=" + dir, "-cp", classpath}, options...)}
}

func (j *jvm) writeProperties(name string, settings map[string]string) error {
	var text bytes.Buffer
	if _, err := properties.LoadMap(settings).Write(&text, properties.ISO_8859_1); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(j.dir, name), text.Bytes(), 0o600)
}

func (j *jvm) command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, j.java, slices.Concat(j.options, args)...)
	command.Dir, command.SysProcAttr = j.dir, javaChild()
	return command
}

func (j *jvm) start(args ...string) error {
	log, err := os.Create(filepath.Join(j.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	server, exited := j.command(context.Background(), args...), make(chan struct{})
	server.Stdout, server.Stderr = log, log
	if err := server.Start(); err != nil {
		return err
	}
	j.server, j.exited = server, exited
	go func() {
		_ = server.Wait() // its log says more than its exit status
		close(exited)
	}()
	return nil
}

func (j *jvm) await(ctx context.Context, name string, ready func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	for !ready() {
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w\n%s", name, ctx.Err(), j.Log())
		case <-j.exited:
			return fmt.Errorf("%s stopped while starting:\n%s", name, j.Log())
		}
	}
	return nil
}

// Pid returns the id of a started server's process.
func (j *jvm) Pid() int { return j.server.Process.Pid }

// Log returns what the server has written since it was last started.
func (j *jvm) Log() []byte {
	text, _ := os.ReadFile(filepath.Join(j.dir, "log")) // there is none before the first start
	return text
}

// Stop lets the server shut down cleanly, and waits for it to end.
func (j *jvm) Stop() { j.end(syscall.SIGTERM) }

// Kill ends the server as a crash would.
func (j *jvm) Kill() { j.end(syscall.SIGKILL) }

func (j *jvm) end(signal syscall.Signal) {
	if j.exited != nil {
		_ = j.server.Process.Signal(signal) // fails only if it is gone already
		<-j.exited
	}
}

// Remove kills the server and removes its files.
func (j *jvm) Remove() error {
	j.Kill()
	return os.RemoveAll(j.dir)
}
