package sql

import (
	"context"
	"fmt"
	"strings"

	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/internal/pg"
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

// sql returns a subquery. Unlike VALUES, arrays keep their types when there is no row.
func (s *rowSet) sql() string {
	items := make([]string, len(s.columns))
	for i, column := range s.columns {
		name, typ, _ := strings.Cut(column, " ")
		items[i] = fmt.Sprintf("pg_catalog.unnest(ARRAY[%s]::%s[]) AS %s", strings.Join(s.values[i], ","), typ, name)
	}
	return "(SELECT " + strings.Join(items, ", ") + ")"
}

func (s *session) kafkaOffsets(_ context.Context, c *call) (*rowSet, error) {
	rows := newRowSet("ktopic text", "kpartition integer", "start_offset bigint", "end_offset bigint",
		"msg_count bigint", "bytes_read bigint", "duration interval", "ending text", "end_msg text")
	words := map[string]string{atEndOffset: "Reached the end offset", atEndOfStream: "No more messages", atDeadline: "The duration has passed"}
	duration := fmt.Sprintf("%.6f seconds", s.lastLoad.duration.Seconds())
	for _, p := range s.lastLoad.partitions {
		rows.add(p.Topic, p.Number, p.start, p.next-1, p.messages, p.bytes, duration, p.ending, words[p.ending])
	}
	return rows, params.Read(c.Call).Finish()
}

// ask puts a question to the cluster that a function's parameters name.
func ask[T any](s *session, r *params.Reader, question func(*source.Cluster) (T, error)) (answer T, err error) {
	at := address{brokerList(r.String("brokers", defaultBrokers)), s.readConf(r)}
	if err := r.Finish(); err != nil {
		return answer, err
	}
	return askAt(s, at, question)
}

func askAt[T any](s *session, at address, question func(*source.Cluster) (T, error)) (answer T, err error) {
	cluster, err := s.Connect(at.brokers, at.conf)
	if err != nil {
		return answer, err
	}
	defer cluster.Close()
	return question(cluster)
}

func topicsNamed(ctx context.Context, names ...string) func(*source.Cluster) ([]source.Topic, error) {
	return func(cluster *source.Cluster) ([]source.Topic, error) { return cluster.Topics(ctx, names...) }
}

func (s *session) kafkaListTopics(ctx context.Context, c *call) (*rowSet, error) {
	topics, err := ask(s, params.Read(c.Call), topicsNamed(ctx))
	rows := newRowSet("topic text", "num_partitions integer")
	for _, topic := range topics {
		rows.add(topic.Name, len(topic.Partitions))
	}
	return rows, err
}

func (s *session) kafkaListManyTopics(ctx context.Context, c *call) (*rowSet, error) {
	r := params.Read(c.Call)
	conf := s.readConf(r)
	if err := r.Finish(); err != nil {
		return nil, err
	}
	rows := newRowSet("brokers text", "topic text", "num_partitions integer")
	for brokers := range strings.SplitSeq(strings.Trim(c.arguments[0], "; "), ";") {
		topics, err := askAt(s, address{brokerList(brokers), conf}, topicsNamed(ctx))
		if err != nil {
			return nil, err
		}
		for _, topic := range topics {
			rows.add(strings.TrimSpace(brokers), topic.Name, len(topic.Partitions))
		}
	}
	return rows, nil
}

func (s *session) kafkaCheckBrokers(ctx context.Context, c *call) (*rowSet, error) {
	brokers, err := ask(s, params.Read(c.Call), func(cluster *source.Cluster) ([]source.Broker, error) { return cluster.Brokers(ctx) })
	rows := newRowSet("broker_id integer", "hostname text", "port integer")
	for _, broker := range brokers {
		rows.add(broker.ID, broker.Host, broker.Port)
	}
	return rows, err
}

func (s *session) kafkaTopicDetails(ctx context.Context, c *call) (*rowSet, error) {
	r := params.Read(c.Call)
	name := r.String("topic", "")
	if name == "" {
		r.Refuse("topic", "must be given")
	}
	topics, err := ask(s, r, topicsNamed(ctx, name))
	if err != nil {
		return nil, err
	}
	rows := newRowSet("partition_id integer", "lead_broker integer", "replica_brokers text", "in_sync_replica_brokers text")
	for _, p := range topics[0].Partitions {
		rows.add(p.Number, p.Leader, commaList(p.Replicas), commaList(p.InSync))
	}
	return rows, nil
}

func commaList(brokers []int32) string {
	ids := make([]string, len(brokers))
	for i, id := range brokers {
		ids[i] = fmt.Sprint(id)
	}
	return strings.Join(ids, ",")
}
