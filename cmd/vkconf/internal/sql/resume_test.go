package sql

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/source"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// next is a COPY from -3 into a table, with more parameters.
func next(table string, more ...string) string {
	return "COPY " + table + " SOURCE KafkaSource(" + strings.Join(append(more, "stream='TOPIC|*|-3', stop_on_eof=true"), ", ") + ") "
}

// moveGroup commits an offset of partition 0 as Kafka's tools do, and as a COPY did before tables had positions.
func (f *kafkaFixture) moveGroup(group string, offset int64) {
	f.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(f.topic.Name, 0, offset, -1)
	if err := f.topic.Admin.CommitAllOffsets(f.t.Context(), group, offsets); err != nil {
		f.t.Fatal(err)
	}
}

func TestEachTableHasItsOwnPosition(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	f.Exec("CREATE TABLE u (a int); CREATE PUBLICATION everything FOR ALL TABLES")
	f.prints(next("t"), "4")
	f.topic.Send(0, "3")
	f.prints(next("u"), "5")
	f.topic.Send(2, "20")
	f.prints(next("t")+";"+next("t"), "2", "0")
	f.Expect("SELECT a FROM t ORDER BY a", "0", "1", "2", "3", "10", "20")
	f.groupIs(4, 1, 1)

	f.prints("BEGIN; SAVEPOINT a;"+next("u")+"NO COMMIT;"+next("u")+"NO COMMIT; ROLLBACK TO a; COMMIT;"+next("u"), "1", "0", "1")
	f.prints("TRUNCATE u;"+next("u"), "0")
	f.prints("COPY u SOURCE KafkaSource(stream='TOPIC|0|0|2');"+next("u"), "2", "2")
}

func TestLoadsAtOnceTakeTurns(t *testing.T) {
	t.Parallel()
	for name, parameters := range map[string][]string{"table": nil, "group": {"group_id='TOPIC'"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newKafkaFixture(t)
			for _, loaded := range []string{"4", "1"} { // the first round also makes the offsets table
				script, typed := io.Pipe()
				first := f.start(t.Context(), script)
				fmt.Fprint(typed, f.names.Replace(next("t", parameters...)+"NO COMMIT;"))
				f.stdout.await(t, loaded)
				second := f.start(t.Context(), strings.NewReader(f.names.Replace(next("t", parameters...))))
				sandboxtest.Await(t, func() error {
					if f.stdout.String() == "" && f.Query("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'") == "0" {
						return errors.New("the second load neither waits nor has ended")
					}
					return nil
				})
				fmt.Fprint(typed, "COMMIT;")
				if err := errors.Join(typed.Close(), first(), second()); err != nil {
					t.Fatal(err)
				}
				f.topic.Send(2, "2"+loaded)
			}
			f.Expect("SELECT a FROM t ORDER BY a", "0", "1", "2", "10", "24")
		})
	}
}

func TestThePositionFollowsTheTable(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	f.prints(next("t")+"; ALTER TABLE t RENAME TO u;"+next("u"), "4", "0")
	f.prints("CREATE SCHEMA s; ALTER TABLE u SET SCHEMA s;"+next("s.u"), "0")
	f.prints("CREATE TABLE t (a int);"+next("t")+"; DROP TABLE t; CREATE TABLE t (a int);"+copyAll+";"+next("t"), "4", "4", "0")
	f.Expect("SELECT DISTINCT target FROM vkconf_copy_offsets WHERE target <> 0", "t")
	f.fails("CREATE TABLE v AS TABLE t; DROP TABLE t; ALTER TABLE v RENAME TO t;"+next("t"), "stream='TOPIC|0|3,TOPIC|1|1,TOPIC|2|0'")

	restored := newFixture(t)
	restored.names = f.names
	restore := exec.CommandContext(t.Context(), "sh", "-c", `"$0" "$1" | "$2" -qX -v ON_ERROR_STOP=1 "$3"`,
		filepath.Join(f.Bin, "pg_dump"), f.URL, filepath.Join(f.Bin, "psql"), restored.URL)
	if text, err := restore.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	f.topic.Send(0, "3")
	restored.prints(next("s.u"), "1")

	f.fails("CREATE TEMP TABLE stage (a int);"+next("stage"), "group_id")
	f.fails("CREATE UNLOGGED TABLE fast (a int);"+next("fast"), "group_id")
	staged := "CREATE TEMP TABLE stage (a int);" + next("stage", "group_id='TOPIC'")
	f.prints(staged, "5")
	f.prints(staged, "0")
}

func TestAPositionCountsInOneTopicOfOneCluster(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	f.prints(next("t"), "4")

	other, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.ClusterID("other"), kfake.SeedTopics(1, f.topic.Name))
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	producer, err := kgo.NewClient(kgo.SeedBrokers(other.ListenAddrs()...), kgo.DefaultProduceTopic(f.topic.Name))
	if err != nil {
		t.Fatal(err)
	}
	defer producer.Close()
	if err := producer.ProduceSync(t.Context(), kgo.StringRecord("99")).FirstErr(); err != nil {
		t.Fatal(err)
	}
	ours := f.options.Kafka.Connect
	f.options.Kafka.Connect = func([]string, map[string]string) (*source.Cluster, error) {
		return source.Connect(source.Config{Brokers: other.ListenAddrs()})
	}
	f.prints(next("t"), "1")
	f.options.Kafka.Connect = ours
	f.prints(next("t"), "0")

	f.topic.Recreate().Send(0, "5", "6", "7", "8")
	f.fails(next("t"), "deleted and made again")
	f.prints(copyAll+";"+next("t"), "4", "0")
}

func TestScriptsResumeFromTheDefaultGroup(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	f.Exec("INSERT INTO t VALUES (0), (1); CREATE TABLE empty (a int); CREATE TABLE other AS TABLE t")
	f.moveGroup(f.group, 2)
	f.fails(next("empty"), "group_id='"+f.group+"'")
	f.prints(next("t"), "2")
	f.Expect("SELECT a FROM t ORDER BY a", "0", "1", "2", "10")
	f.fails(next("other"), "has no position")

	// Such a script may swap in a new table, and expect it to resume.
	f.fails("ALTER TABLE t RENAME TO yesterday; CREATE TABLE t (a int);"+next("t"), "has no position")
	f.prints(next("t", "group_id='"+f.group+"'"), "0")
}

func TestALoadFromAnOffsetNeedsNoTableForTheNextToResume(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	f.prints(copyAll, "4")
	f.Expect("SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace", "t")
	f.topic.Send(0, "3")
	f.prints(next("t"), "1")
}

func TestRolesShareAPosition(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	role := sandboxtest.Name("loader")
	f.Exec(fmt.Sprintf("CREATE ROLE %[1]s; GRANT INSERT ON t TO %[1]s; REVOKE CREATE ON SCHEMA public FROM PUBLIC", role))
	as := "SET ROLE " + role + ";"
	f.fails(as+next("t"), "GRANT CREATE ON SCHEMA")
	f.prints(next("t"), "4")
	f.fails(as+next("t"), `GRANT SELECT, INSERT, UPDATE, DELETE ON "public"."vkconf_copy_offsets"`)
	f.Exec("GRANT SELECT, INSERT, UPDATE, DELETE ON vkconf_copy_offsets TO " + role)
	f.topic.Send(0, "3")
	f.prints(as+next("t")+"; RESET ROLE;"+next("t"), "1", "0")

	// Whoever owns the offsets table cannot have its code run by another role's load.
	f.Exec("ALTER TABLE vkconf_copy_offsets OWNER TO " + role + ", ADD CHECK (next_offset < 100)")
	f.fails(next("t"), "would run with your rights")
}

func TestSkipLeavesAResumedPartitionAlone(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	f.prints(next("t")+"SKIP 1", "2")
	f.topic.Send(0, "3")
	f.topic.Send(2, "header", "20")
	f.prints(next("t")+"SKIP 1; SELECT get_num_rejected_rows()", "2", "0")
	f.Expect("SELECT a FROM t ORDER BY a", "1", "2", "3", "20")
}

func TestANamedGroupThatDidNotMoveDoublesNothing(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	f.group = f.topic.Name
	load := next("t", "group_id='TOPIC'")
	f.moveGroup(f.group, 1)
	member := sandboxtest.Client(t, kgo.ConsumerGroup(f.group), kgo.ConsumeTopics(f.topic.Name), kgo.DisableAutoCommit())
	if err := member.PollFetches(t.Context()).Err(); err != nil {
		t.Fatal(err)
	}
	f.prints(load+";"+load, "3", "0")
	f.stderr.await(t, "did not move")
	f.groupIs(1)

	member.Close()
	f.prints("BEGIN;"+load+"NO COMMIT; COMMIT AND CHAIN; COMMIT", "0")
	f.groupIs(3, 1, 0)
	f.moveGroup(f.group, 1)
	f.prints(load, "2")

	// Kafka forgets a group that has been idle for a week.
	if _, err := f.topic.Admin.DeleteGroup(t.Context(), f.group); err != nil {
		t.Fatal(err)
	}
	f.prints(load, "0")
	f.stderr.await(t, "so -3 resumes from offset 3")
}

func TestAStagingTableNeedsAGroup(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	const replace, refusal = "DROP TABLE t; CREATE TABLE t (a int);", "an earlier table of that name"
	f.prints(copyAll, "4") // leaves its position in the default group
	f.fails(replace+next("t"), refusal)
	f.prints(copyAll+";"+next("t"), "4", "0")
	f.prints("DROP TABLE t; CREATE TABLE other (a int);"+next("other"), "4")
	f.fails("CREATE TABLE t (a int);"+next("t"), refusal)
	f.topic.Send(0, "3")
	f.prints(next("t", "group_id='"+f.group+"'"), "1")
}

func TestABackfillDoesNotMoveThePositionBack(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	const backfill = "COPY t SOURCE KafkaSource(stream='TOPIC|0|0|1') "
	f.prints(copyAll+";"+backfill+";"+backfill+"NO COMMIT;"+next("t"), "4", "1", "1", "0") // in the default group
	f.prints(backfill+";"+next("t"), "1", "0")                                             // in the offsets table
}

func TestATableWithRowsAndNoPositionIsRefused(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	f.prints(next("t", "group_id='TOPIC'"), "4")
	f.fails(next("t"), "has rows but no position")
	f.prints("COPY t SOURCE KafkaSource(stream='TOPIC|*|-1', stop_on_eof=true);"+next("t"), "0", "0")
}

func TestMovingTheDefaultGroupIsNoticed(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	f.prints(next("t"), "4")
	f.moveGroup(f.group, 0)
	f.prints(next("t"), "0")
	f.stderr.await(t, "-3 resumes from the position of table public.t, which is 3")
}

func TestALoadByARoleThatCannotStoreItsPositionCounts(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	role := sandboxtest.Name("loader")
	f.Exec(fmt.Sprintf("CREATE ROLE %[1]s; GRANT INSERT ON t TO %[1]s", role))
	f.prints(next("t"), "4")
	f.topic.Send(0, "3")
	f.prints("SET ROLE "+role+"; COPY t SOURCE KafkaSource(stream='TOPIC|0|3|4'); RESET ROLE;"+next("t"), "1", "0")
}
