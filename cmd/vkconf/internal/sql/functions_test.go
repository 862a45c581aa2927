package sql

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestKafkaOffsets(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	f.prints("CREATE TABLE saved AS SELECT KafkaOffsets() OVER (); SELECT count(*) FROM saved", "0")
	f.prints(copyAll+`; INSERT INTO saved SELECT public.kafkaoffsets() OVER (PARTITION BY (1)) FROM public.t WHERE msg_count > 0;
		SELECT ktopic, kpartition, end_offset + 1, bytes_read, duration > '0' FROM saved ORDER BY 2`,
		"4", "TOPIC|0|3|3|t", "TOPIC|1|1|2|t")
	f.fails("SELECT 1, KafkaOffsets() OVER ()", "column 11: this function must be a whole select list")
	f.fails("SELECT KafkaOffsets() OVER (), 1", "must be a whole select list")
	f.fails("SELECT KafkaOffsets(a)", "takes only literals")
	f.fails("SELECT KafkaOffsets() OVER () WHERE nope", `column 37: ERROR:  column "nope"`)
	f.fails("CREATE OR REPLACE VIEW v AS SELECT KafkaOffsets() OVER ()", "not in the server")
	f.fails("SELECT other.KafkaOffsets()", `schema "other" does not exist`)
}

func TestBrokerFunctions(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	brokers := strings.Join(sandboxtest.Brokers(t), ",")
	f.names = strings.NewReplacer("TOPIC", f.topic.Name, "USING", "USING PARAMETERS brokers='"+brokers+"'")
	f.prints("SELECT KafkaListTopics(USING) OVER () WHERE topic = 'TOPIC'", "TOPIC|3")
	f.prints(`SELECT KafkaListManyTopics('one''; t\wo') OVER () WHERE topic = 'TOPIC'`, "one'|TOPIC|3", `t\wo|TOPIC|3`)

	metadata, err := f.topic.Admin.Metadata(t.Context(), f.topic.Name)
	if err != nil {
		t.Fatal(err)
	}
	var members, partitions []string
	for _, broker := range metadata.Brokers {
		members = append(members, fmt.Sprintf("%d|%s|%d", broker.NodeID, broker.Host, broker.Port))
	}
	for _, p := range metadata.Topics[f.topic.Name].Partitions.Sorted() {
		partitions = append(partitions, fmt.Sprintf("%d|%d|%d|%d", p.Partition, p.Leader, p.Replicas[0], p.ISR[0]))
	}
	f.prints("SELECT KafkaCheckBrokers(USING) OVER ()", members...)
	f.prints("SELECT KafkaTopicDetails(USING, topic='TOPIC') OVER ()", partitions...)
	f.fails("SELECT KafkaTopicDetails(USING) OVER ()", "topic must be given")
	f.fails("SELECT KafkaListTopics(USING, broker='x') OVER ()", "did you mean brokers")
}
