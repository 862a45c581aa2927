package export_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/export"
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/test/faultproxy"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

var errCrash = errors.New("crash")

// roundWith calls before ahead of each transaction of a round, which are numbered from 1.
func (r *rig) roundWith(before func(number int) error) (export.Outcome, error) {
	number := 0
	return r.drainer.Round(r.t.Context(), func(ctx context.Context, work func(context.Context, pgx.Tx) error) error {
		number++
		if err := before(number); err != nil {
			return err
		}
		return on(r.conn)(ctx, work)
	})
}

// crashBeforeSending leaves a claim that Kafka never hears of, and a new drainer.
func (r *rig) crashBeforeSending() {
	r.t.Helper()
	_, err := r.roundWith(func(number int) error { return map[bool]error{true: errCrash}[number > 1] })
	if r.drainer = r.newDrainer(); !errors.Is(err, errCrash) {
		r.t.Fatalf("the round ended with %v", err)
	}
}

// crashAfterSending loses the COMMIT that follows Kafka's, or only its reply, and leaves a new drainer.
func (r *rig) crashAfterSending(losesOnlyReply bool) {
	r.t.Helper()
	ctx := r.t.Context()
	proxy, url := r.Proxy()
	conn, err := pgx.Connect(ctx, url)
	must(r.t, err)
	trap := faultproxy.NewTrap("rows_sent", "commit\x00")
	running, end := context.WithCancelCause(ctx)
	proxy.Set(trap)
	go func() {
		outcome, err := r.drainer.Round(ctx, on(conn))
		end(errors.Join(fmt.Errorf("the round ended with %+v", outcome), err))
	}()
	link, err := trap.Await(running)
	if err != nil {
		r.t.Fatal(context.Cause(running))
	}
	if losesOnlyReply {
		must(r.t, link.LoseReply(ctx))
	}
	link.Cut()
	<-running.Done()
	r.Exec("SELECT FROM stream_exports FOR UPDATE") // waits for the server to notice
	r.drainer = r.newDrainer()
}

// drainThroughErrors runs rounds until the outbox is empty.
func (r *rig) drainThroughErrors() {
	r.t.Helper()
	sandboxtest.Await(r.t, func() error {
		outcome, err := r.round()
		if err = errors.Join(err, outcome.ClusterFailure); err != nil && fault.Of(err) != fault.Transient {
			r.t.Fatal(err)
		}
		if left := r.Query("SELECT count(*) FROM outbox"); left != "0" {
			return errors.Join(fmt.Errorf("%s rows are left", left), err)
		}
		return nil
	})
}

func (r *rig) uncommittedToo() []*kgo.Record {
	return sandboxtest.Records(r.t, r.topic.Name, kgo.FetchIsolationLevel(kgo.ReadUncommitted()))
}

// expectHalt also settles the export, as the error says to.
func (r *rig) expectHalt(code fault.Code, firstDelete string) {
	r.t.Helper()
	for range 2 {
		if outcome, err := r.round(); fault.CodeOf(err) != code {
			r.t.Fatalf("got %+v and %v, want %s", outcome, err, code)
		}
	}
	_, err := r.round()
	r.Exec("INSERT INTO stream_export_state (export, state) VALUES (1, 'halted') ON CONFLICT (export) DO UPDATE SET state = 'halted'")
	r.Exec("DELETE FROM outbox WHERE " + firstDelete)
	_, statement, _ := strings.Cut(err.Error(), "then run: ")
	r.Exec(statement)
}

func TestACrashBetweenTheCommits(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		before, after  string
		losesOnlyReply bool
		want           []string
	}{
		"the commit is lost": {want: []string{"a", "b", "c"}},
		"its reply is lost":  {losesOnlyReply: true, want: []string{"a", "b", "c"}},
		"at least once":      {before: "UPDATE stream_exports SET delivery = 'at-least-once'", want: []string{"a", "b", "a", "b", "c"}},
		"rows change": {
			after: "INSERT INTO outbox (id, value) VALUES (0, 'late'); UPDATE outbox SET value = 'B' WHERE id = 2; UPDATE outbox SET note = 'unsent' WHERE id = 1",
			want:  []string{"a", "b", "late", "B", "c"},
		},
		"the table is rewritten and replaced": {
			after: "ALTER TABLE outbox ALTER id TYPE integer; ALTER TABLE outbox RENAME TO old; CREATE TABLE outbox (LIKE old INCLUDING ALL); DELETE FROM old WHERE id = 1",
			want:  []string{"a", "b", "c"},
		},
		"the export is edited": {
			after: "UPDATE stream_exports SET export = 'new', delivery = 'at-least-once', transactional_id = DEFAULT",
			want:  []string{"a", "b", "c"},
		},
		"the export is replaced": {
			after: "DELETE FROM stream_exports; INSERT INTO stream_exports VALUES (2, 'new', 1, 'public', 'outbox')",
			want:  []string{"a", "b", "c"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, "value text, note text")
			r.Exec("INSERT INTO outbox (value) VALUES ('a'), ('b');" + c.before)
			r.crashAfterSending(c.losesOnlyReply)
			r.Exec(c.after + "; INSERT INTO outbox (value) VALUES ('c')")
			r.drainer = r.newDrainer()
			r.drain()
			expectValues(t, r.topic.Records(), c.want...)
			r.Expect("SELECT count(*) FROM outbox", "0")
			if r.Query("SELECT to_regclass('old') IS NOT NULL") == "t" {
				r.Expect("SELECT count(*) FROM old", "0")
			}
			r.Expect("SELECT count(row_ids) FROM stream_export_transactions", "0")
		})
	}
}

func TestACrashKeepsTheRowsThatWereRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, usualColumns, "max.message.bytes=1000")
	r.Exec(`INSERT INTO outbox (key, value) SELECT n % 8, CASE n WHEN 3 THEN repeat('x', 2000) ELSE n::text END FROM generate_series(1, 12) AS n`)
	r.crashAfterSending(false)
	r.retry("3", "11")
	r.retry("3", "11")
	r.Exec("UPDATE outbox SET value = '3' WHERE id = 3")
	r.retry()
	want := strings.Fields("1 2 4 5 6 7 8 9 10 12 3 11")
	expectValues(t, r.topic.Records(), want...)
	expectValues(t, r.uncommittedToo(), want...)
	r.Expect("SELECT rows_sent, rows_failed FROM stream_export_status", "12|0")
}

func TestAClaimThatWasNotSentIsSentOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, "value text")
	for _, value := range []string{"the first batch", "a later one"} {
		r.Exec("INSERT INTO outbox (value) VALUES ('" + value + "')")
		r.crashBeforeSending()
		r.drain()
	}
	expectValues(t, r.topic.Records(), "the first batch", "a later one")
}

func TestRowsThatChangeOnceClaimed(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, usualColumns)
	r.Exec(`ALTER TABLE outbox RENAME TO part; CREATE TABLE outbox (LIKE part INCLUDING ALL) PARTITION BY RANGE (id); ALTER TABLE outbox ATTACH PARTITION part DEFAULT;
		INSERT INTO outbox (key, value) VALUES ('k', 'old'), ('j', 'withdrawn'), ('k', 'last'), ('j', 'other')`)
	_, err := r.roundWith(func(number int) error {
		if number == 2 {
			r.Exec("UPDATE outbox SET value = 'new' WHERE id = 1; DELETE FROM outbox WHERE id = 2")
		}
		return nil
	})
	must(t, err)
	r.drain()
	expectValues(t, r.topic.Records(), "other", "new", "last")
}

func TestPausingOnceClaimedLeavesNothingInDoubt(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, "value text")
	r.Exec("INSERT INTO outbox (value) VALUES ('a')")
	_, err := r.roundWith(func(number int) error {
		r.Exec(fmt.Sprint("UPDATE stream_exports SET enabled = ", number == 1))
		return nil
	})
	must(t, err)
	r.Expect("SELECT row_ids, (SELECT count(*) FROM outbox) FROM stream_export_transactions", "NULL|1")
	expectValues(t, r.uncommittedToo())
}

func TestALostMarkerHalts(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, "value text")
	r.Exec("INSERT INTO outbox (value) VALUES ('a')")
	r.crashAfterSending(false)
	r.Exec("INSERT INTO outbox (value) VALUES ('b')")
	group := r.Query("SELECT transactional_id FROM stream_exports")
	sandboxtest.Await(t, func() error { // the marker is there a moment after the commit
		offsets, err := r.topic.Admin.FetchOffsets(t.Context(), group)
		if offset, _ := offsets.Lookup(r.topic.Name, 0); offset.At != 1 {
			return errors.Join(errors.New("the batch has no marker"), err)
		}
		_, err = r.topic.Admin.DeleteGroup(t.Context(), group)
		return err
	})
	r.expectHalt(fault.ExportInDoubt, "id = 1")
	r.drain()
	expectValues(t, r.topic.Records(), "a", "b")
	_, err := r.conn.Exec(t.Context(), "SELECT stream_config.settle_export('out')")
	expectError(t, err, "nothing to settle")
}

func TestADatabaseThatWentBackInTimeHalts(t *testing.T) {
	t.Parallel()
	for name, backUp := range map[string]func(*rig){"at rest": func(*rig) {}, "with a claim": (*rig).crashBeforeSending} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, "value text")
			r.Exec("UPDATE stream_exports SET transactional_id = 'team.' || transactional_id; INSERT INTO outbox (value) VALUES ('a')")
			r.drain()
			r.Exec("INSERT INTO outbox (value) VALUES ('b')")
			backUp(r)
			r.Exec("CREATE TABLE saved_rows AS TABLE outbox; CREATE TABLE saved_state AS TABLE stream_export_transactions")
			r.drain()
			r.Exec(`DELETE FROM stream_export_transactions; INSERT INTO stream_export_transactions TABLE saved_state;
				INSERT INTO outbox TABLE saved_rows; INSERT INTO outbox (value) VALUES ('c')`)
			r.expectHalt(fault.ExportDiverged, "id = 2")
			r.drain()
			expectValues(t, r.topic.Records(), "a", "b", "c")
			r.Expect("SELECT transactional_id ~ '^team.vkconf-export-.{36}$' FROM stream_exports", "t")
		})
	}
}

func TestACopyOfTheDatabaseDoesNotFenceTheOriginal(t *testing.T) {
	t.Parallel()
	original, copied := newRig(t, 1, "value text"), newRig(t, 1, "value text")
	copied.Exec("UPDATE stream_exports SET transactional_id = '" + original.Query("SELECT transactional_id FROM stream_exports") + "'; INSERT INTO outbox DEFAULT VALUES")
	original.Exec("INSERT INTO outbox (value) VALUES ('a')")
	original.drain()
	original.Exec("INSERT INTO outbox (value) VALUES ('b')")
	original.drain() // so the first marker is there for all to see
	copied.expectHalt(fault.ExportDiverged, "true")
	original.Exec("INSERT INTO outbox (value) VALUES ('c')")
	original.drain()
	expectValues(t, original.topic.Records(), "a", "b", "c")
	expectValues(t, copied.uncommittedToo())
}
