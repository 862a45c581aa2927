package scheduler_test

import (
	"testing"

	"github.com/vkconf/vkconf/scheduler"
)

// onEachRow gives t a trigger that runs a PL/pgSQL statement.
func (r *rig) onEachRow(statement string) {
	r.t.Helper()
	r.Exec(`CREATE OR REPLACE FUNCTION each_row() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ` + statement + `; RETURN NEW; END $$;
		CREATE OR REPLACE TRIGGER each_row BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION each_row()`)
}

func TestABatchShrinksUntilTheServerTakesIt(t *testing.T) {
	// Each server gives up on a transaction at its 41st row.
	for name, limit := range map[string]struct{ setting, giveUp string }{
		"statement_timeout":   {"statement_timeout", "PERFORM pg_sleep(60)"},
		"transaction_timeout": {"transaction_timeout", "PERFORM pg_terminate_backend(pg_backend_pid())"},
		"configuration limit": {"", "RAISE configuration_limit_exceeded"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Exec("ALTER TABLE t ADD tx bigint DEFAULT txid_current()")
			if r.Query("SELECT count(*) FROM pg_settings WHERE name = '"+limit.setting+"'") == "1" {
				limit.giveUp = "PERFORM pg_sleep(60)"
				r.Exec("ALTER DATABASE " + r.Query("SELECT current_database()") + " SET " + limit.setting + " = '2s'")
			}
			r.onEachRow("IF (SELECT count(*) FROM t WHERE tx = txid_current()) = 40 THEN " + limit.giveUp + "; END IF")
			topic := r.pipeline("t", 1, "target_columns => 'id'")
			topic.Send(0, numbers(0, 60)...)
			r.launch(scheduler.Config{})
			r.Await("SELECT count(*), count(DISTINCT id) FROM t", "60|60")

			r.onEachRow("NULL")
			topic.Send(0, numbers(60, 5000)...)
			r.Await("SELECT state, rows_loaded, rows_rejected FROM stream_status", "running|5000|0")
			r.Expect("SELECT count(*) > 200 FROM t GROUP BY tx ORDER BY count(*) DESC LIMIT 1", "t")
		})
	}
}

func TestABatchOfOneThatTimesOutIsReported(t *testing.T) {
	r := newRig(t)
	r.onEachRow("RAISE query_canceled")
	r.pipeline("t", 1).Send(0, numbers(0, 100)...)
	r.launch(scheduler.Config{})
	r.awaitStatus("t", "retrying", "57014")
	r.Expect("SELECT count(*) FROM stream_rejects", "0")
}
