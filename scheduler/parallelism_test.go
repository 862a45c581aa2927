package scheduler_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/vkconf/vkconf/scheduler"
)

// perConnection is the backlog for which the scheduler adds a connection.
const perConnection = 50_000

const selectParallelism = "SELECT DISTINCT last_batch_parallelism FROM stream_microbatch_history WHERE partition_messages > 0"

func TestDefaultParallelismFollowsTheTable(t *testing.T) {
	t.Parallel()
	const function = "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'; "
	several := min(2, runtime.GOMAXPROCS(0))
	for name, c := range map[string]struct {
		table, columns string
		want           int
	}{
		"a primary key": {"CREATE TABLE u (id int PRIMARY KEY, at timestamptz DEFAULT now(), r uuid DEFAULT gen_random_uuid())", "id", several},
		"an immutable check": {
			"CREATE FUNCTION fits(int) RETURNS boolean IMMUTABLE RETURN true; CREATE TABLE u (id int PRIMARY KEY CHECK (fits(id) AND id >= 0))", "id", several},
		"a serial key":            {"CREATE TABLE u (id int, n bigserial PRIMARY KEY)", "id", 1},
		"a key and an expression": {"CREATE TABLE u (id int PRIMARY KEY, n int)", "id, n AS (SELECT max(id) FROM u)", 1},
		"a foreign key to itself": {"CREATE TABLE u (id int PRIMARY KEY, parent int REFERENCES u)", "id", 1},
		"a foreign key to its parent table": {
			"CREATE TABLE v (id int PRIMARY KEY, parent int REFERENCES v) PARTITION BY RANGE (id); CREATE TABLE u PARTITION OF v DEFAULT", "id", 1},
		"a partition's trigger": {function + "CREATE TABLE u (id int) PARTITION BY RANGE (id); CREATE TABLE v PARTITION OF u DEFAULT; " +
			"CREATE TRIGGER f AFTER INSERT ON v FOR EACH ROW WHEN (NEW.id < 0) EXECUTE FUNCTION f()", "id", 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Exec(c.table)
			topic := r.pipeline("u", 2, "target_columns => '"+c.columns+"'")
			topic.Send(0, numbers(0, perConnection)...)
			topic.Send(1, numbers(perConnection, 2*perConnection)...)
			must(t, r.loadToEnd())
			r.Expect("SELECT count(*) FROM u", fmt.Sprint(2*perConnection))
			r.Expect(selectParallelism, fmt.Sprint(c.want))
		})
	}
}

func TestACheckSeesTheRowsOfEveryPartition(t *testing.T) {
	t.Parallel()
	// Each partition begins with a negative id, of which the table takes one.
	const function = "CREATE FUNCTION fits(n int) RETURNS boolean LANGUAGE plpgsql AS " +
		"'BEGIN IF n >= 0 THEN RETURN true; END IF; RETURN NOT EXISTS (SELECT FROM u WHERE id < 0); END'; "
	for name, table := range map[string]string{
		"of the table": "CREATE TABLE u (id int PRIMARY KEY CHECK (fits(id)))",
		"of a domain":  "CREATE DOMAIN d AS int CHECK (fits(VALUE)); CREATE TABLE u (id d PRIMARY KEY)",
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Exec(function + table)
			topic := r.pipeline("u", 2)
			for partition := range 2 {
				topic.Send(int32(partition), fmt.Sprint(-1-partition))
				topic.Send(int32(partition), numbers(partition*perConnection, (partition+1)*perConnection)...)
			}
			must(t, r.loadToEnd())
			r.Expect("SELECT count(*) FILTER (WHERE id < 0), (SELECT count(*) FROM stream_rejects) FROM u", "1|1")
			r.Expect(selectParallelism, "1")
		})
	}
}

func TestConnectionsThatDeadlockGiveWayToOne(t *testing.T) {
	if runtime.GOMAXPROCS(0) < 2 {
		t.Fatal("it takes two cores for the scheduler to choose two connections")
	}
	r := newRig(t)
	r.Exec("ALTER TABLE t ADD PRIMARY KEY (id)")
	topic := r.pipeline("t", 2)
	topic.Send(0, append([]string{"-1", "-3", "-2"}, numbers(0, perConnection)...)...)
	topic.Send(1, append([]string{"-2", "-4", "-1"}, numbers(perConnection, 2*perConnection)...)...)

	// Each connection is held up after its first row, which is the other's third.
	r.Exec("BEGIN; INSERT INTO t VALUES (-3), (-4)")
	load := r.launch(scheduler.Config{StopOnEOF: true})
	r.Await(`SELECT count(*) = 2 OR EXISTS (SELECT FROM stream_events WHERE error_code = 'parallelism_reduced')
		FROM pg_locks WHERE NOT granted AND transactionid = pg_current_xact_id()::xid`, "t")
	r.Exec("ROLLBACK")
	must(t, load.wait())

	r.Expect("SELECT count(*) FROM t", fmt.Sprint(2*perConnection+4))
	r.Expect("SELECT error_code, count(*) FROM stream_rejects GROUP BY 1", "unique_violation|2")
	r.Expect("SELECT error_code FROM stream_events WHERE log_level <> 'INFO'", "parallelism_reduced")
	r.Expect(selectParallelism+" ORDER BY 1 LIMIT 1", "1")
}

func TestConnectionsSkipEachOthersDuplicates(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 2, "batch_records => 5000", `options => '{"dedupe_by": "id"}'`)
	ids := numbers(0, perConnection)
	topic.Send(0, ids...)
	slices.Reverse(ids)
	topic.Send(1, ids...)
	must(t, r.loadToEnd())
	r.Expect("SELECT count(*), count(DISTINCT id) FROM t", fmt.Sprintf("%[1]d|%[1]d", perConnection))
	r.Expect("SELECT sum(rows_skipped), sum(rows_rejected) FROM stream_offsets", fmt.Sprint(perConnection, "|0"))
	r.Expect(selectParallelism+" ORDER BY 1 DESC LIMIT 1", fmt.Sprint(min(2, runtime.GOMAXPROCS(0))))
}
