// Package connect translates the config of a Kafka Connect JDBC sink, Confluent's or Debezium's, into pipelines.
//
// Each setting is translated, known to have no effect on the data, or refused by name.
package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/setup"
	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/pipeline"
)

// Options say what to translate.
type Options struct {
	// Worker may be nil, if the connector names its own converters.
	Connector, Worker map[string]string
	Cluster, Brokers  string
}

var (
	// harmless are the settings that decide how fast a sink works, how it logs in and what it does about errors.
	harmless = regexp.MustCompile(`^(tasks\.max(\.enforce)?|batch\.size|max\.retries|retry\.backoff\.ms|flush\.(max\.retries|retry\.delay\.ms)|` +
		`errors\..*|connection\..*|jdbc\.credentials\.provider\..*|hibernate\.(c3p0|agroal|hikari)\..*|header\.converter(\..*)?|` +
		`(connector|key\.converter|value\.converter)(\.plugin)?\.version|config\.action\.reload|openlineage\..*|custom\.metric\.tags|` +
		`auto\.create|table\.types|trim\.sensitive\.log|date\.(timezone|calendar\.system)|timestamp\.precision\.mode|mssql\..*|` +
		`dialect\.(postgres|sqlserver|starrocks)\..*|use\.reduction\.buffer|keyed\.message\.batch\.mode)$`)
	consumerSetting = regexp.MustCompile(`^(consumer|producer|admin)\.override\.`)
	consumerLogin   = regexp.MustCompile(`^consumer\.override\.(security|sasl|ssl)\.`)
)

// Import returns a pipeline for each of a connector's topics. It asks Kafka only to resolve a pattern, and the database only for a table's columns.
func Import(ctx context.Context, env *setup.Env, o Options) (definitions []pipeline.Definition, err error) {
	told := &notes{}
	r := reader{notes: told, values: o.Connector, asked: map[string]bool{}}
	s, err := readSink(r, reader{notes: told, values: o.Worker, asked: map[string]bool{}})
	if err != nil {
		return nil, err
	}
	common := pipeline.Definition{Name: r.text("name", ""), Cluster: strings.ToLower(o.Cluster)}
	if common.Name == "" {
		return nil, errors.New("the connector has no name, which its consumer group is named after; add one to the file")
	}
	if common.Brokers, err = pipeline.ParseBrokers(o.Brokers); err != nil {
		return nil, fmt.Errorf("--brokers: %w", err)
	}
	group := r.text("consumer.override.group.id", "connect-"+common.Name)
	r.choice("consumer.override.interceptor.classes", "none", "io.confluent.monitoring.clients.interceptor.MonitoringConsumerInterceptor")
	if r.ignore(consumerLogin) {
		told.warn("the connector's Kafka login is left out; give it to vkconf with --command-config")
	}
	r.ignore(consumerSetting)
	r.ignore(harmless)

	topics, isPattern, err := s.topics(ctx, env, common.Brokers)
	if err != nil {
		return nil, err
	}
	for _, topic := range topics {
		d := common
		if d.Source, d.IsPattern = topic, isPattern; len(topics) > 1 || r.has("topics.regex") && !isPattern {
			d.Name += "-" + topic
		}
		loads, err := s.translate(ctx, env, &d)
		if err != nil {
			return nil, err
		} else if loads {
			d.Options["start"] = "group:" + group
			definitions = append(definitions, d)
		}
	}
	if r.refuseOthers(); len(told.refusals) > 0 {
		return nil, fmt.Errorf("these settings cannot be translated:\n  %s", strings.Join(told.refusals, "\n  "))
	}
	for _, d := range definitions {
		if err := d.Validate(); err != nil {
			return nil, fmt.Errorf("pipeline %s would not be valid: %s", d.Name, err.Error())
		}
	}
	if len(definitions) == 0 {
		return nil, errors.New("the connector loads no topic")
	}
	for _, warning := range told.warnings {
		env.Warn(warning)
	}
	return definitions, nil
}

// topics returns the connector's topics, or its pattern if all that match it are treated alike.
func (s *sink) topics(ctx context.Context, env *setup.Env, brokers string) (topics []string, isPattern bool, _ error) {
	listed, text := s.list("topics"), s.text("topics.regex", "")
	if (len(listed) > 0) == (text != "") {
		return nil, false, errors.New("the connector needs either topics or topics.regex, with its value written out")
	} else if text == "" {
		return slices.Compact(slices.Sorted(slices.Values(listed))), false, nil
	}
	pattern, err := pipeline.CompilePattern(text)
	if err != nil {
		return nil, false, fmt.Errorf("topics.regex is not in RE2's syntax: %w", err)
	}
	perTopic := strings.Contains(s.tableFormat, "${topic}") || strings.Contains(strings.Join(slices.Concat(s.include, s.exclude), ","), ":") ||
		s.has("predicates") || slices.ContainsFunc(s.list("transforms"), func(name string) bool {
		return strings.HasSuffix(s.under("transforms."+name).text("type", ""), "RegexRouter")
	})
	if !perTopic {
		return []string{text}, true, nil
	}
	cluster, err := env.Kafka.Connect("", kafka.SplitBrokers(brokers), nil)
	if err != nil {
		return nil, false, err
	}
	defer cluster.Close()
	all, err := cluster.Topics(ctx)
	for _, topic := range all {
		if !topic.Internal && pattern.MatchString(topic.Name) {
			topics = append(topics, topic.Name)
		}
	}
	if len(topics) == 0 {
		return nil, false, cmp.Or(err, errors.New("no topic matches topics.regex"))
	}
	s.warn("each topic that matches topics.regex now has a pipeline; one that appears later needs its own")
	return topics, false, nil
}
