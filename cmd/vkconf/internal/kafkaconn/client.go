package kafkaconn

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/internal/kafka/conf"
	"github.com/vkconf/vkconf/source"
)

// ConnectForClient opens a cluster for a statement of a gateway's client. Its
// settings have the limits of a load spec's, and the process's login goes only to
// brokers that the process names. Warn gets what the client should know.
func (c *Connector) ConnectForClient(brokers []string, own map[string]string, warn func(string)) (*source.Cluster, error) {
	settings, err := c.forClient(brokers, own)
	if err != nil {
		return nil, err
	}
	if settings.withheld && len(own) == 0 {
		warn(fmt.Sprintf("the gateway's Kafka login is not sent to %s, which is not in its %s", strings.Join(brokers, ","), conf.Bootstrap))
	}
	reread := func() (map[string]string, error) {
		now, err := c.forClient(brokers, own)
		return now.merged, err
	}
	return source.Connect(source.Config{Brokers: settings.brokers, Settings: settings.merged, Reread: reread, Warn: func(message string) {
		if slices.Contains(settings.processWarnings, message) {
			c.warnOnce(message)
		} else {
			warn(message)
		}
	}})
}

// clientSettings say how a client's statement reaches its brokers.
type clientSettings struct {
	brokers []string
	merged  conf.Settings
	// withheld is true if the process has a login, but not for these brokers.
	withheld        bool
	processWarnings []string
}

func (c *Connector) forClient(brokers []string, own map[string]string) (s clientSettings, _ error) {
	given, err := conf.Read(own)
	if err != nil {
		return s, err
	}
	if s.merged, s.brokers, err = c.settingsOf(brokers); err != nil {
		return s, err
	}
	if s.brokers == nil {
		s.brokers, s.withheld = brokers, s.merged.LogsIn()
	}
	if s.withheld {
		maps.DeleteFunc(s.merged, func(name, _ string) bool {
			return conf.IsSecurity(name) && name != conf.EnableTLS && name != conf.AllowedHosts
		})
	}
	s.processWarnings, _ = s.merged.Check() // an error comes again when it connects
	return s, s.merged.AddStored(given)
}

// settingsOf returns the settings that name some of the brokers, and those brokers; or else the general settings.
func (c *Connector) settingsOf(brokers []string) (_ conf.Settings, named []string, _ error) {
	general, err := c.Settings.For("", nil)
	if err != nil {
		return nil, nil, err
	}
	for _, cluster := range c.Settings.Clusters() {
		settings, err := c.Settings.For(cluster, nil)
		if err != nil {
			return nil, nil, err
		}
		// What a cluster only inherits does not say that the brokers are its own.
		own := maps.Clone(settings)
		maps.DeleteFunc(own, func(name, value string) bool { return general[name] == value })
		if named, err := kafka.NamedBrokers(brokers, own, nil); err == nil {
			return settings, named, nil
		}
	}
	named, _ = kafka.NamedBrokers(brokers, general, nil)
	return general, named, nil
}
