package admin

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/vkconf/vkconf/internal/settings"
	"github.com/vkconf/vkconf/source"
)

// Connector is the one way from any tool to Kafka. It is safe for concurrent use.
type Connector struct {
	Settings settings.Kafka
	Warn     func(message string)

	warned sync.Map
}

// Connect opens a cluster, whose name is empty if it has none. Own holds the
// settings of a load spec or a statement.
func (c *Connector) Connect(cluster string, brokers []string, own map[string]string) (*source.Cluster, error) {
	if err := c.Check(cluster, own); err != nil {
		return nil, err
	}
	return source.Connect(source.Config{Brokers: brokers})
}

// Check refuses settings that ask for security, which a plaintext connection
// would betray, and warns once of each of the others.
func (c *Connector) Check(cluster string, own map[string]string) error {
	conf, err := c.Settings.For(cluster, own)
	if err != nil {
		return err
	}
	if c.Settings.EnableSSL {
		return fmt.Errorf("--enable-ssl asks for TLS to Kafka, %s; for TLS to the database alone, use sslmode=verify-full in --db-url", plaintextOnly)
	}
	for _, key := range slices.Sorted(maps.Keys(conf)) {
		switch name := strings.ToLower(key); {
		case name == "security.protocol" && strings.EqualFold(conf[key], "plaintext"):
		case name == "security.protocol", strings.Contains(name, "ssl"), strings.Contains(name, "sasl"):
			return fmt.Errorf("the Kafka setting %s asks for TLS or SASL, %s", key, plaintextOnly)
		default:
			if _, again := c.warned.LoadOrStore(key, true); !again {
				c.Warn(fmt.Sprintf("the Kafka setting %s has no effect", key))
			}
		}
	}
	return nil
}

const plaintextOnly = "and this vkconf reaches Kafka only in plaintext"
