package kafkasql

import (
	"context"
	"fmt"
	"strings"

	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/internal/settings"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/source"
)

// rowSet is a function's result.
type rowSet struct {
	// columns are each a name, a space and a type.
	columns []string
	// values holds the literals of each column.
	values [][]string
}

func newRowSet(columns ...string) *rowSet {
	return &rowSet{columns: columns, values: make([][]string, len(columns))}
}

func (s *rowSet) add(row ...any) {
	for i, value := range row {
		s.values[i] = append(s.values[i], pg.Literal(fmt.Sprint(value)))
	}
}

// sql returns a query. Unlike VALUES, arrays keep their types when there is no row.
func (s *rowSet) sql() string {
	items := make([]string, len(s.columns))
	for i, column := range s.columns {
		name, typ, _ := strings.Cut(column, " ")
		items[i] = fmt.Sprintf("pg_catalog.unnest(ARRAY[%s]::%s[]) AS %s", strings.Join(s.values[i], ","), typ, name)
	}
	return "SELECT " + strings.Join(items, ", ")
}

var (
	kafkaOffsets = rowFunction{fill: (*Session).listOffsets, columns: []string{
		"ktopic text", "kpartition integer", "start_offset bigint", "end_offset bigint",
		"msg_count bigint", "bytes_read bigint", "duration interval", "ending text", "end_msg text",
	}}
	kafkaListTopics     = rowFunction{fill: (*Session).listTopics, columns: []string{"topic text", "num_partitions integer"}}
	kafkaListManyTopics = rowFunction{fill: (*Session).listManyTopics, arguments: 1, columns: []string{"brokers text", "topic text", "num_partitions integer"}}
	kafkaCheckBrokers   = rowFunction{fill: (*Session).listBrokers, columns: []string{"broker_id integer", "hostname text", "port integer"}}
	kafkaTopicDetails   = rowFunction{fill: (*Session).listPartitions, columns: []string{
		"partition_id integer", "lead_broker integer", "replica_brokers text", "in_sync_replica_brokers text",
	}}
)

func (s *Session) listOffsets(_ context.Context, c *call, rows *rowSet) error {
	words := map[loader.StopReason]string{loader.EndOffset: "Reached the end offset", loader.EndOfStream: "No more messages", loader.Deadline: "The duration has passed"}
	duration := fmt.Sprintf("%.6f seconds", s.lastCopy.Duration.Seconds())
	for _, p := range s.lastCopy.Partitions {
		rows.add(p.Topic, p.Number, p.Start, p.Next-1, p.Messages, p.Bytes, duration, p.StopReason, words[p.StopReason])
	}
	return params.Read(c.Call).Finish()
}

// openCluster opens the cluster that a function's parameters name. The caller has read its other parameters.
func (s *Session) openCluster(ctx context.Context, r *params.Reader, brokers []string) (*source.Cluster, error) {
	conf := settings.ReadClientConf(r)
	if err := r.Finish(); err != nil {
		return nil, err
	}
	if err := s.authorize(ctx); err != nil {
		return nil, err
	}
	return s.connector()(brokers, conf)
}

func (s *Session) topics(ctx context.Context, r *params.Reader, brokers []string, names ...string) ([]source.Topic, error) {
	cluster, err := s.openCluster(ctx, r, brokers)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	return cluster.Topics(ctx, names...)
}

func (s *Session) listTopics(ctx context.Context, c *call, rows *rowSet) error {
	r := params.Read(c.Call)
	topics, err := s.topics(ctx, r, settings.ReadBrokers(r))
	for _, topic := range topics {
		rows.add(topic.Name, len(topic.Partitions))
	}
	return err
}

func (s *Session) listManyTopics(ctx context.Context, c *call, rows *rowSet) error {
	for brokers := range strings.SplitSeq(strings.Trim(c.arguments[0], "; "), ";") {
		topics, err := s.topics(ctx, params.Read(c.Call), kafka.SplitBrokers(brokers))
		if err != nil {
			return err
		}
		for _, topic := range topics {
			rows.add(strings.TrimSpace(brokers), topic.Name, len(topic.Partitions))
		}
	}
	return nil
}

func (s *Session) listBrokers(ctx context.Context, c *call, rows *rowSet) error {
	r := params.Read(c.Call)
	cluster, err := s.openCluster(ctx, r, settings.ReadBrokers(r))
	if err != nil {
		return err
	}
	defer cluster.Close()
	brokers, err := cluster.Brokers(ctx)
	for _, broker := range brokers {
		rows.add(broker.ID, broker.Host, broker.Port)
	}
	return err
}

func (s *Session) listPartitions(ctx context.Context, c *call, rows *rowSet) error {
	r := params.Read(c.Call)
	name := r.String("topic", "")
	if name == "" {
		r.Refuse("topic", "must be given")
	}
	topics, err := s.topics(ctx, r, settings.ReadBrokers(r), name)
	if err != nil {
		return err
	}
	for _, p := range topics[0].Partitions {
		rows.add(p.Number, p.Leader, commaList(p.Replicas), commaList(p.InSync))
	}
	return nil
}

func commaList(brokers []int32) string {
	ids := make([]string, len(brokers))
	for i, id := range brokers {
		ids[i] = fmt.Sprint(id)
	}
	return strings.Join(ids, ",")
}
