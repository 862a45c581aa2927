package producer

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// causes remembers why kgo retried during one send, since its timeout error does not say.
type causes struct {
	mu        sync.Mutex
	dialErr   error
	responses []string // kgo's summaries of those that made it retry
}

func (c *causes) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dialErr, c.responses = nil, nil
}

// of returns the last error that a partition's leader gave, or else the last failure to connect, or nil.
func (c *causes) of(p partition) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	retried := regexp.MustCompile(fmt.Sprintf(`(?:^| )%s\[(?:[^\]]* )?%d\{retrying@[^(]*\((.*?)\)\}`, regexp.QuoteMeta(p.topic), p.number))
	for _, response := range slices.Backward(c.responses) {
		if match := retried.FindStringSubmatch(response); match != nil {
			return errors.New(match[1])
		}
	}
	return c.dialErr
}

// Level implements [kgo.Logger].
func (*causes) Level() kgo.LogLevel { return kgo.LogLevelDebug }

// Log implements [kgo.Logger]. It matches text because kgo shows a retried error
// nowhere else. Only the wording of our own error depends on it.
func (c *causes) Log(_ kgo.LogLevel, message string, keyvals ...any) {
	if message != "produced" || len(keyvals) == 0 {
		return
	}
	if response, _ := keyvals[len(keyvals)-1].(string); strings.Contains(response, "{retrying@") {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.responses = append(c.responses, response)
	}
}

// OnBrokerConnect implements [kgo.HookBrokerConnect].
func (c *causes) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.dialErr = err
	}
}
