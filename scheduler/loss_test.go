package scheduler_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

// expire deletes a partition's messages below an offset, as retention does.
func expire(t *testing.T, topic *sandboxtest.Topic, partition int32, below int64) {
	t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic.Name, partition, below, -1)
	deleted, err := topic.Admin.DeleteRecords(t.Context(), offsets)
	must(t, err)
	must(t, deleted.Error())
}

func TestMessagesThatExpireInANewPartitionAreLost(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 1)
	topic.Send(0, "-2", "-1")
	expire(t, topic, 0, 1)
	must(t, r.loadToEnd())

	_, err := topic.Admin.UpdatePartitions(t.Context(), 2, topic.Name)
	must(t, err)
	sandboxtest.Await(t, func() error {
		return sandboxtest.Client(t).ProduceSync(t.Context(), &kgo.Record{Topic: topic.Name, Partition: 1, Value: []byte("0")}).FirstErr()
	})
	for _, value := range numbers(1, 5) {
		must(t, sandboxtest.Client(t).ProduceSync(t.Context(), &kgo.Record{Topic: topic.Name, Partition: 1, Value: []byte(value)}).FirstErr())
	}
	expire(t, topic, 1, 3)

	expectError(t, r.loadToEnd(), "|1: offsets 0 to 2 are lost")
	r.Exec("UPDATE stream_microbatches SET on_data_loss = 'continue'")
	must(t, r.loadToEnd())
	r.awaitIDs("-1 3 4")
	r.Expect("SELECT start_offset, ended_by FROM stream_stints WHERE source_partition = 1 ORDER BY id", "0|loss", "3|NULL")
}

func TestTopicsThatComeAndGoUnderAPattern(t *testing.T) {
	r := newRig(t)
	prefix := sandboxtest.Name("logs")
	r.pipelineFrom(prefix+"_.*", "t", "topic_pattern => true")
	old := sandboxtest.NewNamedTopic(t, prefix+"_old", 1)
	old.Send(0, "0", "1")
	expire(t, old, 0, 1)
	must(t, r.loadToEnd())

	old.Send(0, "2")
	_, err := old.Admin.DeleteTopic(t.Context(), old.Name)
	must(t, err)
	later := sandboxtest.NewNamedTopic(t, prefix+"_later", 1)
	later.Send(0, "10", "11")
	expire(t, later, 0, 1)
	expectError(t, r.loadToEnd(), later.Name+"|0: offsets 0 to 0 are lost")

	// A topic that matches only since the pattern was edited may be of any age.
	other := sandboxtest.NewNamedTopic(t, prefix+"x", 1)
	other.Send(0, "20", "21")
	expire(t, other, 0, 1)
	r.Exec("SELECT reset_offsets('t', -2, topic => '" + later.Name + "'); UPDATE stream_sources SET topic_pattern = '" + prefix + ".*'")
	must(t, r.loadToEnd())
	r.awaitIDs("1 11 21")
	r.Expect("SELECT log_level, message FROM stream_events WHERE message LIKE '%deleted%'",
		"WARN|topic "+old.Name+" has been deleted, or may no longer be read; any messages from these offsets on were not loaded: "+old.Name+"|0 at 2")
}

// otherCluster starts a cluster with a topic of the given name and values, and returns its address.
func otherCluster(t *testing.T, versions *kversion.Versions, topic string, values ...string) string {
	t.Helper()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.ClusterID(sandboxtest.Name("cluster")), kfake.SeedTopics(1, topic), kfake.MaxVersions(versions))
	must(t, err)
	t.Cleanup(cluster.Close)
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...))
	must(t, err)
	defer client.Close()
	for _, value := range values {
		must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
	}
	return cluster.ListenAddrs()[0]
}

func TestAnotherClusterIsNoticedWithoutTopicIDs(t *testing.T) {
	r := newRig(t)
	r.Exec(fmt.Sprintf("SELECT create_pipeline('t', '%s', 'orders', 't', 'DELIMITED')", otherCluster(t, kversion.V2_7_0(), "orders", "1", "2")))
	must(t, r.loadToEnd())
	r.Exec(fmt.Sprintf("UPDATE stream_clusters SET hosts = '%s'", otherCluster(t, kversion.V2_7_0(), "orders", "3", "4", "5")))
	expectError(t, r.loadToEnd(), "the hosts are of another Kafka cluster")
	r.Exec("SELECT reset_offsets('t', -2)")
	must(t, r.loadToEnd())
	r.awaitIDs("1 2 3 4 5")
}

func TestOffsetsOfAnotherLogAreNeverCompared(t *testing.T) {
	for name, c := range map[string]struct{ table, arguments, carryOn string }{
		"a version": {"PRIMARY KEY (id)", "write_mode => 'upsert', version_column => 'kafka_offset'", "SELECT reset_offsets('u', -2)"},
		"a key":     {"PRIMARY KEY (kafka_partition, kafka_offset)", "write_mode => 'ignore'", "UPDATE stream_microbatches SET on_data_loss = 'continue'"},
		"a cast": {"PRIMARY KEY (kafka_offset)", "write_mode => 'ignore', target_columns => 'id, v, kafka_offset AS kafka_offset::bigint'",
			"SELECT reset_offsets('u', 0)"},
		"an append": {"UNIQUE (kafka_offset)", "write_mode => 'append'", "SELECT reset_offsets('u', 0)"},
		"a new pipeline": {"PRIMARY KEY (id)", "write_mode => 'upsert', version_column => 'kafka_offset'", `
			CREATE TABLE new_cluster AS SELECT hosts, source FROM stream_clusters, stream_sources; SELECT drop_pipeline('u');
			SELECT create_pipeline('u', hosts, source, 'u', 'DELIMITED', write_mode => 'upsert', version_column => 'kafka_offset') FROM new_cluster`},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Exec("CREATE TABLE u (id int, v text, kafka_partition int, kafka_offset bigint, " + c.table + ")")
			topic := r.pipeline("u", 1, c.arguments)
			topic.Send(0, "1|a", "2|a", "3|a")
			must(t, r.loadToEnd())
			r.Exec("SELECT reset_offsets('u', 3)") // in the same log, which is no cause to halt
			must(t, r.loadToEnd())

			values := []string{"3|new", "4|new", "5|new", "6|new"}
			r.Exec(fmt.Sprintf("UPDATE stream_clusters SET hosts = '%s'", otherCluster(t, kversion.Stable(), topic.Name, values...)))
			r.Exec(c.carryOn)
			expectError(t, r.loadToEnd(), "holds kafka_offset 2 from another cluster")
			r.Expect("SELECT string_agg(v, '') FROM u", "aaa")

			r.Exec("UPDATE u SET kafka_offset = kafka_offset - 3")
			must(t, r.loadToEnd())
			r.Expect("SELECT string_agg(id || '|' || v, ' ' ORDER BY id) FROM u WHERE v = 'new'", strings.Join(values, " "))
		})
	}
}

func TestAKeyOfOffsetsTakesOneTopicUnlessItTellsThemApart(t *testing.T) {
	const switchTopic = "UPDATE stream_sources SET source = '%[2]s'"
	const addPipeline = "SELECT create_pipeline('b', '%s', '%s', 'u', 'DELIMITED', write_mode => 'ignore')"
	for name, c := range map[string]struct{ key, edit, failure string }{
		"another topic":       {"kafka_partition, kafka_offset", switchTopic, "from another cluster or topic"},
		"a second pipeline":   {"kafka_partition, kafka_offset", addPipeline, "from another cluster or topic"},
		"with the topic":      {"kafka_topic, kafka_partition, kafka_offset", switchTopic, ""},
		"with another column": {"src, kafka_partition, kafka_offset", addPipeline, ""},
		"with no partition":   {"kafka_topic, kafka_offset", switchTopic, "lacks kafka_partition"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Exec("CREATE TABLE u (src text, kafka_topic text, kafka_partition int, kafka_offset bigint, PRIMARY KEY (" + c.key + "))")
			r.pipeline("u", 1, "write_mode => 'ignore'").Send(0, "a", "a")
			must(t, r.loadToEnd())
			second := sandboxtest.NewTopic(t, 2)
			second.Send(0, "b", "b", "b")
			r.Exec(fmt.Sprintf(c.edit, sandboxtest.Brokers(t)[0], second.Name))
			if c.failure != "" {
				expectError(t, r.loadToEnd(), c.failure)
				return
			}
			must(t, r.loadToEnd())
			r.Expect("SELECT string_agg(src, '' ORDER BY src) FROM u", "aabbb")
		})
	}
}
