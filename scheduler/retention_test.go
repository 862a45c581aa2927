package scheduler_test

import (
	"strings"
	"testing"

	"github.com/vkconf/vkconf/scheduler"
)

func TestRetentionDropsOnlyWhatItMay(t *testing.T) {
	r := newRig(t)
	r.Exec(`CREATE TABLE days (at date PRIMARY KEY) PARTITION BY RANGE (at); CREATE TABLE own PARTITION OF days FOR VALUES FROM (MINVALUE) TO ('2020-01-01');
		CREATE TABLE notes (at date REFERENCES days)`)
	topic := r.pipeline("days", 1, `options => '{"create_partitions": "day", "partition_max_past": "500 years"}'`)
	topic.Send(0, "2019-01-01", "2021-01-01", "2021-01-02", "2021-01-03", "2021-01-04", "2021-01-05", r.Query("SELECT current_date"))
	must(t, r.loadToEnd())
	const old = "SELECT relname FROM pg_class WHERE relkind = 'r' AND (relname = 'own' OR relname LIKE 'days_2021%') ORDER BY 1"
	all := strings.Split(r.Query(old), "\n")

	// Another microbatch of the table keeps them for longer.
	r.Exec(`SELECT create_pipeline('other', 'unused:9092', 'other', 'days', enabled => false, options => '{"create_partitions": "day", "partition_retention": "400 years"}'),
		alter_pipeline('days', '{"partition_retention": "1 month"}')`)
	must(t, r.loadToEnd())
	r.Expect(old, all...)

	// A person keeps two, a row refers to one, and a reader holds up the first of the rest.
	r.Exec(`SELECT alter_pipeline('other', '{"partition_retention": null}');
		ALTER TABLE days DETACH PARTITION days_2021_01_03; COMMENT ON TABLE days_2021_01_04 IS NULL; INSERT INTO notes VALUES ('2021-01-05')`)
	reader := r.For(t)
	reader.Exec("BEGIN; TABLE days")
	instance := r.launch(scheduler.Config{})
	r.Await("SELECT inhrelid::regclass FROM pg_inherits WHERE inhdetachpending", "days_2021_01_01")
	topic.Send(0, "2021-01-01")
	r.Await("SELECT error_code, (SELECT count(*) FROM days) FROM stream_rejects", "partition_expired|5")
	must(t, instance.stop())
	r.Await("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state = 'active' AND query LIKE 'ALTER TABLE%'", "0")
	reader.Exec("COMMIT")

	for r.Query("SELECT count(*) FROM stream_events WHERE message LIKE '%days_2021_01_05 cannot be dropped%'") == "0" {
		must(t, r.loadToEnd()) // on a slow machine, one round may run out of time
	}
	r.Expect(old, "days_2021_01_03", "days_2021_01_04", "days_2021_01_05", "own")
	r.Expect("SELECT count(*), (SELECT count(*) FROM days) FROM stream_events WHERE error_code = 'partition_dropped'", "2|4")
}
