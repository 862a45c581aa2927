//go:build apache && !race

package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// hugeBatch is one message of so many MiB. Like Java's producer, it streams the
// message through zstd, so that the frame does not state its size.
func hugeBatch(t *testing.T, mebibytes int) []byte {
	t.Helper()
	var packed bytes.Buffer
	w, err := zstd.NewWriter(&packed, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		t.Fatal(err)
	}
	size := int64(mebibytes) << 20
	head := binary.AppendVarint([]byte{0, 0, 0, 1}, size) // attributes, two deltas, a null key
	_, _ = w.Write(append(binary.AppendVarint(nil, int64(len(head))+size+1), head...))
	for filler := bytes.Repeat([]byte("x"), 1<<20); size > 0; size -= 1 << 20 {
		_, _ = w.Write(filler)
	}
	_, _ = w.Write([]byte{0}) // no headers
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	const zstdCodec, afterLength, atChecksum, afterChecksum, headerBytes = 4, 12, 17, 21, 61
	now := time.Now().UnixMilli()
	batch := (&kmsg.RecordBatch{
		Length: int32(headerBytes - afterLength + packed.Len()), PartitionLeaderEpoch: -1, Magic: 2, Attributes: zstdCodec,
		FirstTimestamp: now, MaxTimestamp: now, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: 1, Records: packed.Bytes(),
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(batch[atChecksum:], crc32.Checksum(batch[afterChecksum:], crc32.MakeTable(crc32.Castagnoli)))
	return batch
}

func produceBatch(t *testing.T, topic *sandboxtest.Topic, partition int32, batch []byte) {
	t.Helper()
	topics, err := topic.Admin.ListTopics(t.Context(), topic.Name)
	if err != nil {
		t.Fatal(err)
	}
	described := topics[topic.Name]
	request := &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: topic.Name, TopicID: described.ID, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: batch}},
	}}}
	response, err := request.RequestWith(t.Context(), sandboxtest.Client(t).Broker(int(described.Partitions[partition].Leader)))
	if err == nil {
		err = kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestHugeMessagesAreHeldOneAtATime(t *testing.T) {
	t.Parallel()
	db, topic := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int)"), sandboxtest.NewTopic(t, 2)
	if err := schema.Default.Create(t.Context(), db.Conn, nil); err != nil {
		t.Fatal(err)
	}
	db.Exec(fmt.Sprintf(`SET search_path = public, stream_config; SELECT create_pipeline('t', '%s', '%s', 't', 'DELIMITED', max_parallelism => 2)`,
		strings.Join(sandboxtest.Brokers(t), ","), topic.Name))
	huge := hugeBatch(t, 250)
	for partition := range int32(2) {
		produceBatch(t, topic, partition, huge)
		produceBatch(t, topic, partition, huge)
		topic.Send(partition, "1")
	}

	launch := exec.CommandContext(t.Context(), "vkconf", "launch")
	launch.Env, launch.Stderr = append(os.Environ(), "DATABASE_URL="+db.URL), t.Output()
	if err := launch.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = launch.Wait() }) // the context has killed it
	db.Await("SELECT count(*) FROM t", "2")
	db.Expect("SELECT count(*), min(length(rejected_bytes)) >> 20 FROM stream_rejects", "4|250")

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", launch.Process.Pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var peak int
	if _, scanErr := fmt.Sscan(rest, &peak); err != nil || scanErr != nil {
		t.Fatal(err, scanErr)
	}
	if t.Logf("the peak was %d MiB", peak>>10); peak>>10 >= 512 {
		t.Error("that is not under 512 MiB")
	}
}
