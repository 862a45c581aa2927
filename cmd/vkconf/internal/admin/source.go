package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/flagvalue"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

const sourceColumns = "s.source, s.partitions, s.enabled AS src_enabled, c.cluster, c.hosts"

// Source is a topic, or all that match a pattern.
func Source() *Object {
	return &Object{
		Tool:    "source",
		Summary: "Register a topic, or a pattern of topics, to read",
		Example: `vkconf source --create --conf kafka.props --cluster main --source orders
vkconf source --create --conf kafka.props --cluster main --source clicks --topic-pattern 'clicks-.*'`,
		table: schema.Sources,
		Fields: []Field{
			{Flag: "source", Help: "the `TOPIC`; with --topic-pattern only a label, by default the pattern",
				On: anyAction, needed: Update | Delete, key: true, column: "source", within: "cluster", allowed: "a name", filter: likeAny("s.source", "LIKE")},
			{Flag: "cluster", Help: "its cluster's `NAME`", On: anyAction, needed: Create, key: true, filter: anyCase("c.cluster")},
			{Flag: "partitions", Help: "the topic has `N` partitions (default: as Kafka says); a limit only without --auto-sync",
				On: write, column: "partitions", parse: flagvalue.Integer(32), allowed: "1 or more", checked: true, filter: among("s.partitions", flagvalue.Integer(32))},
			{Flag: "enabled", Help: "`TRUE|FALSE`: whether it is loaded (default TRUE)",
				On: write, column: "enabled", parse: flagvalue.Boolean, filter: compared("s.enabled", "=", flagvalue.Boolean)},
			{Flag: "topic-pattern", Help: "follow every topic whose whole name matches this `REGEX` (RE2), as they appear",
				On: write, column: "topic_pattern", parse: pattern, optional: true, checked: true, filter: likeText("s.topic_pattern")},
			{Flag: "new-source", Help: "read this `TOPIC` instead", On: Update, column: "source", allowed: "a name", checked: true},
			{Flag: "new-cluster", Help: "move it to the cluster of this `NAME`", On: Update, checked: true},
		},
		listing: listing{
			columns: sourceColumns + ", s.topic_pattern",
			from:    "stream_sources s JOIN stream_clusters c ON c.id = s.cluster",
			order:   "s.source, c.cluster",
		},
		prepare: prepareSource,
	}
}

func pattern(text string) (string, error) {
	_, err := pipeline.CompilePattern(text)
	return text, err
}

// plannedSource is a source as it will be after an edit.
type plannedSource struct {
	topic, pattern, cluster, hosts string
}

func prepareSource(ctx context.Context, e *edit) error {
	if e.action == Create {
		name := cmp.Or(e.values["source"], e.values["topic-pattern"])
		if name == "" {
			return output.Usagef("source --create needs --source or --topic-pattern")
		}
		e.values["source"] = name
		e.set("source", name)
	}
	var planned plannedSource
	if err := e.transact(ctx, func(tx pgx.Tx) error { return planned.read(ctx, tx, e) }); err != nil {
		return err
	}
	if planned.pattern != "" && e.values["partitions"] != "" {
		return output.Usagef("--partitions does not go with a topic pattern, whose topics each have their own count")
	}
	return e.validate(ctx, func() error {
		if planned.pattern != "" {
			return planned.checkPattern(ctx, e)
		}
		return planned.checkTopic(ctx, e)
	})
}

func (p *plannedSource) read(ctx context.Context, tx pgx.Tx, e *edit) (err error) {
	var cluster int64
	if e.action == Update {
		id, err := e.find(ctx, tx)
		if err != nil {
			return err
		}
		err = tx.QueryRow(ctx, "SELECT source, coalesce(topic_pattern, ''), cluster FROM stream_sources WHERE id = $1", id).
			Scan(&p.topic, &p.pattern, &cluster)
		if err != nil {
			return err
		}
	}
	if name, moved := e.values["new-cluster"]; moved || e.action == Create {
		if cluster, err = schema.Clusters.Lookup(ctx, tx, cmp.Or(name, e.values["cluster"])); err != nil {
			return err
		}
		e.columns.SetID("cluster", cluster)
	}
	if topic := e.columns["source"]; topic != nil {
		p.topic = *topic
	}
	if _, changed := e.columns["topic_pattern"]; changed {
		p.pattern = e.values["topic-pattern"]
	}
	return tx.QueryRow(ctx, "SELECT cluster, hosts FROM stream_clusters WHERE id = $1", cluster).Scan(&p.cluster, &p.hosts)
}

// checkTopic also supplies the count of partitions, if none was given.
func (p *plannedSource) checkTopic(ctx context.Context, e *edit) error {
	topics, err := e.topics(ctx, p.cluster, p.hosts, p.topic)
	if err != nil {
		return err
	}
	actual := len(topics[0].Partitions)
	switch stated, err := strconv.Atoi(e.values["partitions"]); {
	case err != nil:
		e.set("partitions", strconv.Itoa(actual))
	case stated > actual:
		return fmt.Errorf("--partitions is %d, but topic %s has %d; leave the flag out to take Kafka's count", stated, p.topic, actual)
	case stated < actual && stated > 0:
		e.Warn(fmt.Sprintf("--partitions is %d, but topic %s has %d; the rest are loaded only under --auto-sync", stated, p.topic, actual))
	}
	return nil
}

func (p *plannedSource) checkPattern(ctx context.Context, e *edit) error {
	whole, err := pipeline.CompilePattern(p.pattern)
	if err != nil {
		return err
	}
	topics, err := e.topics(ctx, p.cluster, p.hosts)
	if err == nil && !slices.ContainsFunc(topics, func(t source.Topic) bool { return !t.Internal && whole.MatchString(t.Name) }) {
		e.Warn(fmt.Sprintf("no topic's whole name matches %s yet", p.pattern))
	}
	return err
}

func (a *Admin) topics(ctx context.Context, cluster, hosts string, names ...string) ([]source.Topic, error) {
	return ask(a, cluster, hosts, func(cluster *source.Cluster) ([]source.Topic, error) { return cluster.Topics(ctx, names...) })
}
