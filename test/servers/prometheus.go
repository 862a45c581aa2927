package servers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"github.com/vkconf/vkconf/internal/sandbox"
)

// Prometheus is a server on loopback, whose files go when it stops.
type Prometheus struct {
	address, dir string
	server       *exec.Cmd
}

// StartPrometheus starts a server with the text of a prometheus.yml.
func StartPrometheus(ctx context.Context, config string) (*Prometheus, error) {
	dir, err := os.MkdirTemp("", "vkconf-prometheus-")
	if err != nil {
		return nil, err
	}
	p := &Prometheus{dir: dir}
	if err := p.start(ctx, config); err != nil {
		return nil, errors.Join(err, p.Stop())
	}
	return p, nil
}

// listening finds the port in the log. The server chooses it, so that no other can take it first.
var listening = regexp.MustCompile(`msg="Listening on".* address=(127\.0\.0\.1:\d+)`)

func (p *Prometheus) start(ctx context.Context, config string) error {
	if err := os.WriteFile(filepath.Join(p.dir, "prometheus.yml"), []byte(config), 0o600); err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(p.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	server := exec.CommandContext(context.WithoutCancel(ctx), "prometheus",
		"--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0")
	server.Dir, server.SysProcAttr, server.Stderr = p.dir, sandbox.ChildAttributes(nil), log
	if err := server.Start(); err != nil {
		return err
	}
	p.server = server

	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for {
		said, _ := os.ReadFile(log.Name())
		if found := listening.FindSubmatch(said); found != nil {
			p.address = string(found[1])
			if p.Ask(ctx, "query", url.Values{"query": {"1"}}, new(struct{})) == nil {
				return nil
			}
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("waiting for Prometheus: %w\n%s", ctx.Err(), said)
		}
	}
}

// Ask gets a path under /api/v1/, and decodes the data of the answer.
func (p *Prometheus) Ask(ctx context.Context, path string, query url.Values, data any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.address+"/api/v1/"+path+"?"+query.Encode(), nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  json.RawMessage
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return fmt.Errorf("%s: %w", response.Status, err)
	}
	if answer.Error != "" {
		return errors.New(answer.Error)
	}
	return json.Unmarshal(answer.Data, data)
}

// Stop ends the server and removes its files.
func (p *Prometheus) Stop() error {
	if p.server != nil {
		_ = p.server.Process.Kill() // fails only if it is gone already
		_ = p.server.Wait()
	}
	return os.RemoveAll(p.dir)
}
