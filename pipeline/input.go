package pipeline

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/internal/settings"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/mirror"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// Connector reaches a cluster, given its name, its hosts and the load spec's kafka_conf.
// Those come from the config tables, so it must not send a login to hosts that it does not trust.
type Connector func(cluster string, brokers []string, conf map[string]string) (*source.Cluster, error)

// ErrNoSource means that a microbatch reads no topic.
var ErrNoSource = fault.MissingSource.Wrap(errors.New("it has no source; add one with: vkconf microbatch --update --add-source"))

// Input is what a microbatch reads from Kafka, and how.
type Input struct {
	// Cluster and Brokers are empty if it has no source.
	Cluster         string
	Brokers         []string
	Conf            map[string]string
	Group           string
	MessageMaxBytes int

	sources  []schema.Source
	autoSync bool
	patterns []*regexp.Regexp
	// mirror is nil unless it is one. It then decides which of the topics are read.
	mirror *mirror.Config
}

// ParseInput looks only at the sources and their parameters, so it works for a microbatch whose parser is wrong.
func ParseInput(m *schema.Microbatch) (*Input, error) {
	spec, err := loadspec.Stored{SourceParameters: m.Stored.SourceParameters}.Spec()
	if err != nil {
		return nil, err
	}
	r := params.Read(spec.Source)
	given := settings.ReadSource(r, m.Group, m.MessageMaxBytes)
	in := &Input{
		Cluster: m.Cluster, Brokers: kafka.SplitBrokers(m.Hosts), Conf: given.Conf, Group: given.Group, MessageMaxBytes: given.MessageMaxBytes,
		sources: m.Sources, autoSync: m.AutoSync,
	}
	r.Lookup("eof_timeout") // these two have no effect in a microbatch
	r.Lookup("stop_on_eof")
	if err := r.Finish(); err != nil {
		return nil, err
	}

	if in.mirror, err = readMirror(m.Columns); err != nil {
		return nil, err
	}
	for _, s := range m.Sources {
		if s.Pattern == "" {
			continue
		}
		pattern, err := CompilePattern(s.Pattern)
		if err != nil {
			return nil, fmt.Errorf("the topic pattern of source %s: %w", s.Name, err)
		}
		in.patterns = append(in.patterns, pattern)
	}
	return in, nil
}

// CompilePattern compiles a topic pattern, which must match a topic's whole name.
func CompilePattern(pattern string) (*regexp.Regexp, error) {
	if _, err := regexp.Compile(pattern); err != nil {
		return nil, err
	}
	return regexp.Compile("^(?:" + pattern + ")$")
}

// Connect opens the cluster, which the caller closes.
func (in *Input) Connect(connect Connector) (*source.Cluster, error) {
	if len(in.Brokers) == 0 {
		return nil, ErrNoSource
	}
	cluster, err := connect(in.Cluster, in.Brokers, in.Conf)
	if err != nil {
		return nil, fmt.Errorf("cluster %s: %w", in.Cluster, err)
	}
	return cluster, nil
}

// HasPattern reports whether any source is a pattern.
func (in *Input) HasPattern() bool { return len(in.patterns) > 0 }

// Matches reports whether one of the patterns takes a topic.
func (in *Input) Matches(topic string) bool {
	if in.mirror != nil {
		return in.mirror.Reads(topic)
	}
	return slices.ContainsFunc(in.patterns, func(p *regexp.Regexp) bool { return p.MatchString(topic) })
}
