package servers

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/vkconf/vkconf/internal/sandbox"
)

// Chromium is a headless browser with one tab, driven by the DevTools protocol
// over a pipe. It is not safe for concurrent use.
type Chromium struct {
	// Problems are the exceptions that pages threw, and what the browser refused them or could not parse.
	Problems []string

	browser           *exec.Cmd
	dir, session      string
	commands, replies *os.File
	reader            *bufio.Reader
	lastID            int
}

// Params are those of a DevTools command.
type Params map[string]any

// StartChromium starts a browser, whose files go when it stops.
func StartChromium(ctx context.Context) (*Chromium, error) {
	dir, err := os.MkdirTemp("", "vkconf-chromium-")
	if err != nil {
		return nil, err
	}
	c := &Chromium{dir: dir}
	if err := c.start(ctx); err != nil {
		said, _ := os.ReadFile(filepath.Join(dir, "log"))
		c.Stop()
		return nil, fmt.Errorf("starting Chromium: %w\n%s", err, said)
	}
	return c, nil
}

func (c *Chromium) start(ctx context.Context) (err error) {
	program, err := exec.LookPath("chromium")
	if err != nil {
		program = "chromium-browser" // Fedora's; scripts/need looks for it too
	}
	browser := exec.CommandContext(context.WithoutCancel(ctx), program,
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--disable-dev-shm-usage", "--hide-scrollbars", "--remote-debugging-pipe", "--user-data-dir="+c.dir)
	if os.Geteuid() == 0 {
		browser.Args = append(browser.Args, "--no-sandbox") // it has none for root
	}
	var itsInput, itsOutput *os.File
	if itsInput, c.commands, err = os.Pipe(); err != nil {
		return err
	}
	defer itsInput.Close()
	if c.replies, itsOutput, err = os.Pipe(); err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(c.dir, "log"))
	if err == nil {
		defer log.Close()
		browser.ExtraFiles, browser.Stderr, browser.SysProcAttr = []*os.File{itsInput, itsOutput}, log, sandbox.ChildAttributes(nil)
		err = browser.Start()
	}
	if err := errors.Join(err, itsOutput.Close()); err != nil {
		return err
	}
	c.browser, c.reader = browser, bufio.NewReader(c.replies)

	var tab struct{ TargetID, SessionID string }
	if err := c.Call("Target.createTarget", Params{"url": "about:blank"}, &tab); err != nil {
		return err
	}
	if err := c.Call("Target.attachToTarget", Params{"targetId": tab.TargetID, "flatten": true}, &tab); err != nil {
		return err
	}
	c.session = tab.SessionID
	return errors.Join(c.Call("Runtime.enable", nil, nil), c.Call("Log.enable", nil, nil))
}

// Call runs a command in the tab, and decodes its result unless that is nil.
func (c *Chromium) Call(method string, params Params, result any) error {
	c.lastID++
	command, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Method  string `json:"method"`
		Params  Params `json:"params,omitempty"`
		Session string `json:"sessionId,omitempty"`
	}{c.lastID, method, params, c.session})
	if err == nil {
		_, err = c.commands.Write(append(command, 0))
	}
	err = errors.Join(err, c.replies.SetReadDeadline(time.Now().Add(3*time.Minute)))
	for err == nil {
		var reply devToolsMessage
		switch reply, err = c.read(); {
		case err != nil || reply.ID != c.lastID:
		case reply.Error != nil:
			err = errors.New(string(reply.Error))
		case result == nil:
			return nil
		default:
			return json.Unmarshal(reply.Result, result)
		}
	}
	return fmt.Errorf("%s: %w", method, err)
}

type devToolsMessage struct {
	ID            int
	Method        string
	Result, Error json.RawMessage
	Params        struct {
		Entry struct{ Source, Level string }
	}
}

func (c *Chromium) read() (m devToolsMessage, _ error) {
	text, err := c.reader.ReadBytes(0)
	if err != nil {
		return m, err
	}
	err = json.Unmarshal(text[:len(text)-1], &m)
	if entry := m.Params.Entry; m.Method == "Runtime.exceptionThrown" || entry.Level == "error" && entry.Source != "network" {
		c.Problems = append(c.Problems, string(text))
	}
	return m, err
}

// Evaluate returns the value of a JavaScript expression, as a string.
func (c *Chromium) Evaluate(expression string) (string, error) {
	var reply struct {
		Result           struct{ Value string }
		ExceptionDetails json.RawMessage
	}
	err := c.Call("Runtime.evaluate", Params{"expression": "String(" + expression + ")"}, &reply)
	if err == nil && reply.ExceptionDetails != nil {
		err = fmt.Errorf("%s: %s", expression, reply.ExceptionDetails)
	}
	return reply.Result.Value, err
}

// Stop ends the browser and removes its files.
func (c *Chromium) Stop() {
	_, _ = c.commands.Close(), c.replies.Close() // at which it exits, with its children
	if c.browser != nil {
		kill := time.AfterFunc(20*time.Second, func() { _ = c.browser.Process.Kill() })
		_ = c.browser.Wait()
		kill.Stop()
	}
	_ = os.RemoveAll(c.dir) // a child that is still exiting may leave a file
}
