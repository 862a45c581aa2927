// Package kafkaconn connects the tools to Kafka, with the client settings of the process.
package kafkaconn

import (
	"sync"

	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/internal/settings"
	"github.com/vkconf/vkconf/source"
)

// Connector is the one way from any tool to Kafka. It is safe for concurrent use.
type Connector struct {
	Settings settings.Kafka
	// Typed are the brokers that the command line names.
	Typed []string
	Warn  func(message string)

	warned sync.Map
}

// Connect opens a cluster. Own holds a load spec's settings or, if the cluster
// has no name, a statement's. A cluster with a name is from the config tables,
// whose authors must not be able to choose where the process's login goes.
func (c *Connector) Connect(cluster string, brokers []string, own map[string]string) (*source.Cluster, error) {
	conf, err := c.Settings.For(cluster, own)
	if err != nil {
		return nil, err
	}
	if cluster != "" {
		process, err := c.Settings.For(cluster, nil)
		if err == nil && process.LogsIn() {
			brokers, err = kafka.NamedBrokers(brokers, process, c.Typed)
		}
		if err != nil {
			return nil, err
		}
	}
	reread := func() (map[string]string, error) { return c.Settings.For(cluster, own) }
	return source.Connect(source.Config{Brokers: brokers, Settings: conf, Reread: reread, Warn: c.warnOnce})
}

// Check refuses what is wrong for every cluster. It leaves what is missing,
// and the warnings, until a cluster's own settings are known.
func (c *Connector) Check() error {
	conf, err := c.Settings.For("", nil)
	if err != nil {
		return err
	}
	return conf.CheckNames()
}

func (c *Connector) warnOnce(message string) {
	if _, again := c.warned.LoadOrStore(message, true); !again {
		c.Warn(message)
	}
}
