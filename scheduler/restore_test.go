package scheduler_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/vkconf/vkconf/internal/sandbox"
	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// runTool runs one of PostgreSQL's programs on the rig's database.
func (r *rig) runTool(program string, arguments ...string) {
	r.t.Helper()
	output, err := exec.CommandContext(r.t.Context(), filepath.Join(r.Bin, program), append(arguments, "--dbname", r.URL)...).CombinedOutput()
	if err != nil {
		r.t.Fatalf("%s: %v\n%s", program, err, output)
	}
}

func (r *rig) dump() (file string) {
	r.t.Helper()
	file = filepath.Join(r.t.TempDir(), "dump")
	r.runTool("pg_dump", "--format=custom", "--file", file)
	return file
}

// restored returns another database with what a dump holds.
func (r *rig) restored(dump string) *rig {
	r.t.Helper()
	other := &rig{sandboxtest.NewDatabase(r.t), r.t}
	other.runTool("pg_restore", dump)
	other.Exec("SET search_path = public, stream_config")
	return other
}

// restoredElsewhere is restored for a database of the same name on another server.
func (r *rig) restoredElsewhere(dump string) *rig {
	r.t.Helper()
	server, err := sandbox.StartPostgres(r.t.Context(), "fsync=off")
	must(r.t, err)
	r.t.Cleanup(func() { must(r.t, server.Stop()) })
	other := &rig{sandboxtest.NewNamedDatabase(r.t, server, r.Query("SELECT current_database()")), r.t}
	other.runTool("pg_restore", dump)
	other.Exec("SET search_path = public, stream_config")
	return other
}

func TestARestoreUnderARunningSchedulerIsNoticed(t *testing.T) {
	for name, restore := range map[string]func(r *rig, dump string){
		"at once": func(r *rig, dump string) { r.runTool("pg_restore", "--clean", "--single-transaction", dump) },
		"in steps": func(r *rig, dump string) {
			r.Exec("SET deadlock_timeout = '1h'; DROP SCHEMA stream_config CASCADE; DROP TABLE t")
			r.runTool("pg_restore", "--section=pre-data", "--section=data", dump)
			r.Await("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())", "0")
			r.Expect("SELECT id FROM t", "1")
			r.runTool("pg_restore", "--section=post-data", dump)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			topic := r.pipeline("t", 1)
			topic.Send(0, "1")
			must(t, r.loadToEnd())
			r.Exec("UPDATE stream_scheduler SET frame_duration = '1 hour'")
			dump := r.dump()
			topic.Send(0, "2")
			r.launch(scheduler.Config{})
			r.awaitIDs("1 2")
			r.awaitStatus("t", "running", "")

			restore(r, dump)
			r.awaitIDs("1 2")
			r.awaitStatus("t", "running", "")
		})
	}
}

func TestACopyOfTheDatabaseTakesNoPartitionsFromIt(t *testing.T) {
	for name, group := range map[string]string{"the default group": "NULL", "a named group": "microbatch || '-' || (SELECT source FROM stream_sources)"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			topic := r.pipeline("t", 2)
			r.Exec("UPDATE stream_scheduler SET scale_out = true; UPDATE stream_microbatches SET consumer_group_id = " + group)
			// The default group is named after the database, which the copy on another server shares.
			staging := r.restoredElsewhere(r.dump())
			r.launch(scheduler.Config{})
			topic.Send(0, "1")
			r.awaitIDs("1")

			staging.launch(scheduler.Config{})
			if group == "NULL" {
				staging.awaitIDs("1")
			} else {
				staging.awaitStatus("t", "halted", "use another group")
			}
			topic.Send(0, "2")
			topic.Send(1, "3")
			r.awaitIDs("1 2 3")
		})
	}
}
