// Package kafkatool is what the tools topic, produce, consume and group share.
// They stand in for Kafka's own scripts, and need no database.
package kafkatool

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/source"
)

// controllerTimeout is how long the controller may take over an admin request.
const controllerTimeout = 8 * time.Second

// Env is the cluster that a tool works on, and where it writes.
type Env struct {
	Cluster *source.Cluster
	// Out takes data, as JSON lines if JSON is set. Note and Warn take all else.
	Out        io.Writer
	JSON       bool
	Note, Warn func(message string)

	// client is nil until Admin needs it.
	client *kgo.Client
}

// Admin returns an admin client, which lasts until Close.
func (e *Env) Admin(ctx context.Context) (_ *kadm.Client, err error) {
	if e.client == nil {
		// This fails at once, and says why, where kgo would go on retrying.
		if _, err := e.Cluster.ID(ctx); err != nil {
			return nil, err
		}
		if e.client, err = kgo.NewClient(e.Cluster.ClientOptions()...); err != nil {
			return nil, err
		}
	}
	admin := kadm.NewClient(e.client)
	admin.SetTimeoutMillis(int32(controllerTimeout.Milliseconds()))
	return admin, nil
}

// Close closes the admin client and the cluster.
func (e *Env) Close() {
	if e.client != nil {
		e.client.Close()
	}
	e.Cluster.Close()
}

// ReadProperties parses the NAME=VALUE pairs of --property.
func ReadProperties(pairs []string) (*params.Reader, error) {
	call := loadspec.Call{Name: "--property"}
	for _, pair := range pairs {
		name, value, found := strings.Cut(pair, "=")
		if !found {
			return nil, errors.New("--property takes NAME=VALUE")
		}
		call.Params = append(call.Params, loadspec.Param{Name: strings.ToLower(strings.TrimSpace(name)), Value: value})
	}
	return params.Read(call), nil
}
