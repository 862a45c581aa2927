package scheduler_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func times(n int, values ...string) []string { return slices.Repeat(values, n) }

// jsonPipeline loads JSON into the side's table.
func (s side) jsonPipeline(arguments ...string) *sandboxtest.Topic {
	topic := s.pipeline(s.name, 1, append(arguments, "enabled => false")...)
	s.Exec(`SELECT alter_pipeline('` + s.name + `', '{"parser": "KafkaJSONParser", "enabled": true}')`)
	return topic
}

func (s side) awaitEvents(codes string, rows ...string) {
	s.t.Helper()
	s.Await(fmt.Sprintf(`SELECT error_code, message FROM stream_events WHERE microbatch = _microbatch_named('%s') AND error_code ~ '%s' ORDER BY event_time`,
		s.name, codes), rows...)
}

func TestRejectsAndFieldsShowInTheHealth(t *testing.T) {
	r := newRig(t)
	r.launch(scheduler.Config{})
	const good, bad = `{"id":1,"note":"a"}`, `{"id":"x"}`
	r.sides(map[string]func(side){
		"flood": func(s side) {
			topic := s.jsonPipeline("batch_records => 250")
			topic.Send(0, times(900, bad)...)
			s.await("stream_status", "state, health, health_code, rejects_in_a_row, rejects_open", "running|failing|reject_flood|900|900")
			s.Exec("SELECT alter_pipeline('flood', '{\"batch_records\": 200}')") // the count outlasts an attempt
			topic.Send(0, times(100, bad)...)
			s.await("stream_status", "state, error_code, last_error LIKE '1000 records in a row%', rows_rejected + lag", "halted|reject_flood|t|1000")
			topic.Send(0, good)
			s.await("stream_status", "state, rows_loaded, rejects_in_a_row, health_code", "running|1|0|rejects_rising")
		},
		"filtered": func(s side) {
			topic := s.jsonPipeline("where_clause => 'id > 1'")
			topic.Send(0, bad)
			s.await("stream_status", "rejects_in_a_row, health_code", "1|reject_flood")
			topic.Send(0, good)
			s.await("stream_status", "rejects_in_a_row, health", "0|ok")
		},
		"rise": func(s side) {
			topic := s.jsonPipeline("rejection_table => 'rise_rejects'")
			topic.Send(0, times(9, bad, good)...)
			s.await("stream_status", "health, rejects_open, rows_loaded", "ok|9|9")
			topic.Send(0, times(11, bad, good)...)
			s.await("stream_status", "health, health_code, rejects_open, rows_loaded", "warning|rejects_rising|20|20")
			s.Expect("SELECT count(*) FROM stream_events WHERE microbatch = _microbatch_named('rise') AND error_code = 'rejects_rising'", "1")
			s.Exec("DELETE FROM rise_rejects")
			s.await("stream_status", "health, rejects_open, rows_rejected", "ok|0|20")
			s.Exec("ALTER TABLE rise_rejects RENAME statement_id TO other")
			s.await("stream_status", "rejects_open", "NULL")
		},
		"renamed": func(s side) {
			const renamed, vanished = `{"id":1,"remark":"a"}`, `field_vanished|the records no longer have the field "note", which used to be loaded into public.renamed`
			topic := s.jsonPipeline()
			topic.Send(0, append(times(20, good), times(19, renamed)...)...)
			s.Await("SELECT gap FROM stream_fields WHERE microbatch = _microbatch_named('renamed') AND field = 'note'", "19")
			s.Exec("SELECT alter_pipeline('renamed', '{\"batch_records\": 200}')")
			topic.Send(0, renamed)
			s.await("stream_status", "health, health_code, vanished_fields", "warning|field_vanished|{note}")
			s.awaitEvents("^field", vanished)
			topic.Send(0, good)
			s.await("stream_status", "health, vanished_fields", "ok|{}")
			s.awaitEvents("^field", vanished, `field_returned|the records have the field "note" again`)
		},
		"optional": func(s side) {
			topic := s.jsonPipeline()
			topic.Send(0, times(30, append([]string{good}, times(25, `{"id":1}`)...)...)...)
			topic.Send(0, times(30, `{"id":1}`)...)
			s.Await("SELECT filled, gap, vanished_at FROM stream_fields WHERE microbatch = _microbatch_named('optional') AND field = 'note'", "20|55|NULL")
			s.awaitEvents("^field")
		},
	})
}
