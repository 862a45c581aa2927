package ingest

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/flagvalue"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/pipeline"
)

// readFlags refuses wrong usage, before anything is asked of a server.
func (p *planner) readFlags() (err error) {
	if p.Brokers == "" {
		return output.Usagef("ingest needs --brokers")
	}
	if err := p.readTopics(); err != nil {
		return err
	}
	onePerTopic := p.Pattern != "" && p.Table == ""
	switch {
	case p.TableFormat != "" && !onePerTopic:
		return output.Usagef("--table-format goes with --topic-pattern or several topics, and in place of --table")
	case onePerTopic && p.Microbatch != "":
		return output.Usagef("--microbatch names one pipeline, and this makes one for each topic; for one that reads them all, give --table")
	case p.PartitionBy != "" && p.Values.Get("create-partitions") == "":
		return output.Usagef("--partition-by needs --create-partitions")
	case strings.Contains(p.RegistryURL, "@"):
		return output.Usagef("--schema-registry-url is stored, so it must hold no login; give that as basic.auth.user.info, beside schema.registry.url in --command-config")
	}
	if p.registryGiven = p.RegistryURL != ""; !p.registryGiven && len(p.Registries) > 0 {
		p.RegistryURL = login.ReplaceAllString(p.Registries[0]["schema.registry.url"], "$1")
	}
	if p.Brokers, err = pipeline.ParseBrokers(p.Brokers); err != nil {
		return output.Usagef("--brokers: %w", err)
	}
	if p.values, err = p.Values.Parse(); err != nil {
		return err
	}
	if p.Table != "" {
		if p.table, err = loadspec.ParseTable(p.Table); err != nil {
			return output.Usagef("--table: %w", err)
		}
	}
	if p.Pattern == "" {
		return nil
	}
	if p.pattern, err = pipeline.CompilePattern(p.Pattern); err != nil {
		return output.Usagef("--topic-pattern: %w", err)
	}
	if p.format, err = newTableFormat(cmp.Or(p.TableFormat, "$0"), p.pattern); err != nil {
		return output.Usagef("--table-format: %w", err)
	}
	return nil
}

// readTopics turns a list of topics into the pattern that matches just those.
func (p *planner) readTopics() error {
	listed := slices.Compact(slices.Sorted(slices.Values(flagvalue.Split(p.Topic))))
	switch {
	case (len(listed) == 0) == (p.Pattern == ""):
		return output.Usagef("give exactly one of --topic and --topic-pattern")
	case len(listed) > 1:
		p.listed, p.Topic, p.Pattern = listed, "", strings.ReplaceAll(regexp.QuoteMeta(strings.Join(listed, ",")), ",", "|")
	default:
		p.Topic = strings.Join(listed, "")
	}
	return nil
}

// login matches what stands between an address's scheme and its host.
var login = regexp.MustCompile(`(^|://)[^/]*@`)

// pipelines lists what the flags ask for.
func (p *planner) pipelines(ctx context.Context) (wanted []draft, err error) {
	newDraft := func(name, source string, table loadspec.Table, topics ...string) draft {
		return draft{topics: topics, tableGiven: p.Table != "" || p.TableFormat != "", Definition: pipeline.Definition{
			Name: cmp.Or(p.Microbatch, name), Cluster: p.Cluster, Brokers: p.Brokers, Source: source, IsPattern: p.Pattern != "" && p.Table != "",
			Table: table, LoadSpec: p.LoadSpec, Options: p.Values,
		}}
	}
	if p.Topic != "" {
		one := newDraft(p.Topic, p.Topic, cmp.Or(p.table, loadspec.Table{Name: plainName(p.Topic)}), p.Topic)
		one.Table, err = p.preferSpelt(ctx, one, cmp.Or(p.table, loadspec.Table{Name: cut(p.Topic, longestName)}))
		return []draft{one}, err
	}
	all, err := p.cluster.Topics(ctx, p.listed...)
	if err != nil {
		return nil, err
	}
	var topics []string
	for _, topic := range all {
		if (!topic.Internal || p.listed != nil) && p.pattern.MatchString(topic.Name) {
			topics = append(topics, topic.Name)
		}
	}
	switch {
	case p.Table != "":
		return []draft{newDraft(p.table.Name, p.Pattern, p.table, topics...)}, nil
	case len(topics) == 0:
		return nil, fmt.Errorf("no topic's whole name matches %s; vkconf topic --list shows them", p.Pattern)
	}
	topicOf := map[loadspec.Table]string{}
	for _, topic := range topics {
		table, spelt := p.format.tableOf(topic)
		if table.Name == "" {
			return nil, fmt.Errorf("--table-format gives topic %s a table with no name", topic)
		}
		if table, err = p.preferSpelt(ctx, newDraft(topic, topic, table, topic), spelt); err != nil {
			return nil, err
		}
		if topicOf[table] != "" {
			return nil, fmt.Errorf("topics %s and %s would both have table %s; tell them apart with --table-format, or load them together with --table", topicOf[table], topic, table)
		}
		topicOf[table] = topic
		wanted = append(wanted, newDraft(topic, topic, table, topic))
	}
	return wanted, nil
}

// preferSpelt returns the table that is spelt as the topic is, such as "OrderLines", if there
// is one. Otherwise, or if the topic is loaded into that one already, it returns the draft's.
func (p *planner) preferSpelt(ctx context.Context, wanted draft, spelt loadspec.Table) (loadspec.Table, error) {
	plain := wanted.Table
	if spelt == plain {
		return plain, nil
	}
	if state, err := p.place(ctx, &spelt); err != nil || !state.exists {
		return plain, err
	}
	if _, err := p.place(ctx, &wanted.Table); err != nil {
		return plain, err
	}
	if m, found := p.existing(wanted); found && m.Stored.Table == wanted.Table {
		return plain, nil
	}
	return spelt, nil
}
