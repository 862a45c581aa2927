package scheduler

import (
	"strings"

	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/schema"
)

// Reading is how a microbatch reads Kafka, for a tool that must read it alike.
type Reading struct {
	// Brokers and Conf are what Connect of [Config] is given.
	Brokers         []string
	Conf            map[string]string
	MessageMaxBytes int
	// Matches reports whether one of its patterns takes a topic. It is nil if there is none.
	Matches func(topic string) bool
}

// ReadingOf fails only for a fault in the sources or their parameters.
func ReadingOf(m *schema.Microbatch) (*Reading, error) {
	if m.Hosts == "" {
		return nil, errNoSource
	}
	j, err := readJob(&schema.Microbatch{
		Stored: loadspec.Stored{SourceParameters: m.Stored.SourceParameters}, Sources: m.Sources, MessageMaxBytes: m.MessageMaxBytes,
	})
	if err != nil {
		return nil, err
	}
	r := &Reading{Brokers: strings.Fields(strings.ReplaceAll(m.Hosts, ",", " ")), Conf: j.kafkaConf, MessageMaxBytes: j.MessageMaxBytes}
	if len(j.patterns) > 0 {
		r.Matches = j.matches
	}
	return r, nil
}
