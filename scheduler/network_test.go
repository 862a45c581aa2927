package scheduler_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/test/faultproxy"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// launchAt connects as the command line does.
func (r *rig) launchAt(url string) {
	r.t.Helper()
	pool, err := pg.NewPool(r.t.Context(), pg.Options{Environment: url}, 6)
	must(r.t, err)
	r.t.Cleanup(pool.Close)
	r.launch(scheduler.Config{Pool: pool})
}

// catchBatch launches an instance, and holds its first connection that sends the texts.
func (r *rig) catchBatch(texts ...string) *faultproxy.Link {
	r.t.Helper()
	proxy, url := r.Proxy()
	trap := faultproxy.NewTrap(texts...)
	proxy.Set(trap)
	r.launchAt(url)
	link, err := trap.Await(r.timely())
	must(r.t, err)
	r.t.Cleanup(link.Cut)
	return link
}

func (r *rig) timely() context.Context {
	ctx, cancel := context.WithTimeout(r.t.Context(), 90*time.Second)
	r.t.Cleanup(cancel)
	return ctx
}

func TestACommitWhoseReplyIsCutIsNotRepeated(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 1)
	topic.Send(0, "1", "two", "3")
	link := r.catchBatch("_record_batch", "commit")
	must(t, link.LoseReply(r.timely()))
	r.awaitIDs("1 3")
	link.Cut()

	topic.Send(0, "4")
	r.Await("SELECT state, next_offset FROM stream_status, stream_offsets", "running|4")
	r.awaitIDs("1 3 4")
	r.Expect("SELECT rows_loaded, rows_rejected, (SELECT count(*) FROM stream_rejects) FROM stream_status", "3|1|1")
	r.Expect("SELECT count(*) FROM stream_events WHERE message = 'retrying'", "1")
}

func TestASilentConnectionIsGivenUp(t *testing.T) {
	for name, texts := range map[string][]string{
		"inside a COPY": {"_claim", "PGCOPY"},
		"before COMMIT": {"_record_batch", "commit"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.pipeline("t", 1).Send(0, "1", "2")
			r.catchBatch(texts...).BlackHole()

			r.awaitIDs("1 2")
			r.Expect("SELECT exception FROM stream_events WHERE message = 'retrying'", "the connection to the database has gone silent")
			r.Expect("SELECT count(*) FROM stream_scheduler_history", "1") // the lead's own connection was sound
		})
	}
}

func TestASlowServerIsNotTakenForASilentOne(t *testing.T) {
	r := newRig(t)
	r.Exec("ALTER TABLE t ADD CHECK (pg_sleep(id) IS NOT NULL)")
	r.pipeline("t", 1).Send(0, "11") // longer than a silent connection is given
	must(t, r.loadToEnd())
	r.awaitIDs("11")
	r.Expect("SELECT exception FROM stream_events WHERE exception IS NOT NULL")
}

func TestADemotedPrimaryIsLeftForTheWritableHost(t *testing.T) {
	t.Parallel()
	db := sandboxtest.NewReplicatedDatabase(t)
	old, promoted := rigIn(t, db.Primary), &rig{db.Replica, t}
	topic := old.pipeline("t", 1)
	old.launchAt(db.URL)
	topic.Send(0, "1")
	old.awaitIDs("1")
	promoted.Await(fmt.Sprintf("SELECT pg_last_wal_replay_lsn() >= '%s'", old.Query("SELECT pg_current_wal_lsn()")), "t")

	db.Replication.Close()
	topic.Send(0, "2") // only the old primary gets this commit
	old.awaitIDs("1 2")
	old.Exec("ALTER SYSTEM SET default_transaction_read_only = on")
	old.Exec("SELECT pg_reload_conf()")
	must(t, db.ReplicaServer.Promote(t.Context()))

	promoted.awaitIDs("1 2") // with no new message to prompt it
	topic.Send(0, "3")
	promoted.awaitIDs("1 2 3")
	promoted.Expect("SELECT rows_loaded, rows_rejected FROM stream_config.stream_status", "3|0")
	old.Expect("SELECT count(*), (SELECT count(*) FROM stream_rejects) FROM t", "2|0")
}

func TestARegistryOutageRejectsNothing(t *testing.T) {
	r := newRig(t)
	registry := srfake.New()
	t.Cleanup(registry.Close)
	for id := 1; id <= 2; id++ {
		registry.SeedSchema("s", id, id, sr.Schema{Schema: fmt.Sprintf(`{"type": "record", "name": "v%d", "fields": [{"name": "id", "type": "int"}]}`, id)})
	}
	address := strings.TrimPrefix(registry.URL(), "http://")
	proxy := sandboxtest.NewProxy(t, address)
	topic := r.pipeline("t", 1)
	r.Exec(fmt.Sprintf("UPDATE stream_load_specs SET parser = 'KafkaAvroParser', parser_parameters = $$schema_registry_url='http://%s'$$", proxy.Address))
	send := func(schemaID, id byte) { topic.Send(0, string([]byte{0, 0, 0, 0, schemaID, 2 * id})) }
	r.launch(scheduler.Config{})
	send(1, 1)
	r.awaitIDs("1")

	proxy.Redirect("")
	proxy.Cut()
	send(1, 2)
	r.awaitIDs("1 2") // a known schema needs no registry
	send(2, 3)
	send(1, 4)
	r.awaitStatus("t", "retrying", proxy.Address)
	r.awaitIDs("1 2")

	proxy.Redirect(address)
	r.awaitIDs("1 2 3 4")
	r.Await("SELECT state, rows_rejected FROM stream_status", "running|0")
}
