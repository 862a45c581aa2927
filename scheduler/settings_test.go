package scheduler_test

import (
	"testing"

	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/source"
)

func connectWithSettings(_ string, brokers []string, settings map[string]string) (*source.Cluster, error) {
	return source.Connect(source.Config{Brokers: brokers, Settings: settings})
}

func TestAutoOffsetResetAppliesToAFirstStartOnly(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 1)
	r.Exec(`UPDATE stream_load_specs SET uds_kv_parameters = '{"auto.offset.reset": "latest"}'`)
	load := func() { must(t, r.launch(scheduler.Config{StopOnEOF: true, Connect: connectWithSettings}).wait()) }
	r.Exec("CREATE TABLE u (id int)")
	r.pipelineFrom(topic.Name, "u", "start_from => 'earliest'")
	r.Exec("UPDATE stream_load_specs SET uds_kv_parameters = (SELECT max(uds_kv_parameters) FROM stream_load_specs)")
	sendOld(topic, 0, "1", "2")
	load()
	r.Expect("SELECT * FROM u", "1", "2")
	r.Expect("SELECT count(*) FROM stream_events WHERE message LIKE '%auto.offset.reset%'", "1")
	topic.Send(0, "3")
	load()
	r.awaitIDs("3")

	r.Exec("SELECT reset_offsets('t', -2)")
	load()
	r.awaitIDs("1 2 3 3")
}

func TestAStoredPasswordDrawsAWarning(t *testing.T) {
	r := newRig(t)
	r.pipeline("t", 1)
	r.Exec(`UPDATE stream_load_specs SET uds_kv_parameters = '{"security.protocol": "plaintext", "sasl.password": "hunter2"}'`)
	must(t, r.launch(scheduler.Config{StopOnEOF: true, Connect: connectWithSettings}).wait())
	r.Expect("SELECT e::text LIKE '%hunter2%' FROM stream_events e WHERE message LIKE '%holds a Kafka password%--command-config%'", "f")
}
