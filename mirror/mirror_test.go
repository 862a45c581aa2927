package mirror_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

var (
	parents  = table{"public.parents", []string{"id"}, []string{"id int32", "name string"}}
	children = table{"public.children", []string{"id"}, []string{"id int32", "parent int32"}}
)

func TestCreatesTablesAsTheyAppear(t *testing.T) {
	r := newRig(t, `"map_schema": "public=Shop", "exclude_tables": "public.secret.*"`)
	lines := table{"public.Order Lines", []string{"OrderId", "No"}, []string{"OrderId int64", "No int16", "kafka_offset string"}}
	secrets := table{"public.secrets", nil, []string{"v string"}}
	r.launch(scheduler.Config{})
	r.Await("SELECT state, last_error LIKE 'no topic has the prefix%' FROM stream_status", "running|t")

	r.commit(lines.insert(1, 2, "mine"), secrets.insert("x"))
	r.Await("SELECT last_transaction FROM stream_mirror_status", r.lastID())
	r.commit(table{"other.t", nil, []string{"v boolean"}}.insert(true), lines.insert(1, 3, nil))
	r.Await("SELECT last_transaction, transactional, tables, source_time FROM stream_mirror_status", r.lastID()+"|t|2|2023-11-14 22:25:02+00")

	r.Expect(`SELECT *, pg_typeof("OrderId"), pg_typeof("No") FROM "Shop"."Order Lines" ORDER BY 2`, "1|2|mine|bigint|smallint", "1|3|NULL|bigint|smallint")
	r.Expect(`SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = '"Shop"."Order Lines"'::regclass AND contype = 'p'`, `PRIMARY KEY ("OrderId", "No")`)
	r.Expect(`SELECT v, to_regclass('"Shop".secrets') FROM other.t`, "t|NULL")
	r.Await("SELECT last_error FROM stream_status", "NULL")
}

func TestTriggersAndForeignKeysAreLeftToTheSource(t *testing.T) {
	r := newRig(t, "", `
		CREATE TABLE parents (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text, loud text GENERATED ALWAYS AS (upper(name)) STORED, own text DEFAULT 'kept');
		CREATE TABLE children (id serial PRIMARY KEY, parent int REFERENCES parents ON DELETE CASCADE);
		CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'fired'; END $$;
		CREATE TRIGGER refuse BEFORE INSERT OR UPDATE ON children FOR EACH ROW EXECUTE FUNCTION refuse()`)
	role := sandboxtest.Name("copier")
	r.Exec(fmt.Sprintf("CREATE ROLE %s; SELECT add_operator('%[1]s'); GRANT ALL ON parents, children TO %[1]s", role))
	withLoud := parents.with("id int32", "name string", "loud string")
	r.commit(children.insert(7, 1), withLoud.insert(1, "a", "A"))
	r.commit(slices.Concat(withLoud.move(1, 2, unchanged, unchanged), []change{children.update(7, 2)})...)

	err := r.tryLoad("&role=" + role)
	if grant := regexp.MustCompile("have a superuser run: (GRANT SET|ALTER ROLE) .*" + role); err == nil || !grant.MatchString(err.Error()) {
		t.Fatalf("got %v, want the statement that gives the privilege", err)
	}
	r.load()
	r.Expect("SELECT * FROM parents, children", "2|a|A|kept|7|2")

	r.Expect("SELECT * FROM set_mirror_sequences('m')", "children_id_seq|7", "parents_id_seq|2")
	r.Expect("INSERT INTO parents DEFAULT VALUES RETURNING id", "3")
	r.Exec("DELETE FROM parents WHERE id = 3")
	r.Expect("SELECT last_value FROM set_mirror_sequences('m')", "7", "3")
}

func TestRefusedChangeHaltsUntilSkipped(t *testing.T) {
	r := newRig(t, "", "CREATE TABLE parents (id int PRIMARY KEY, name varchar(9) CHECK (name <> 'private'))")
	for id := range 50 {
		r.commit(parents.insert(id, "good"))
	}
	r.commit(children.insert(1, 50), parents.insert(50, "private"))
	byServer := r.lastID()
	r.commit(parents.insert(51, "private and long"))
	byEncoder := r.lastID()
	r.commit(parents.insert(52, "good"))

	text := r.expectHalt("table public.parents refuses a change of transaction "+byServer, "parents_name_check", "--microbatch m --skip-transaction "+byServer)
	r.Expect("SELECT count(*), to_regclass('children') FROM parents", "50|NULL")
	r.alter(`"skip_transaction": "` + byServer + `"`)
	if text += r.expectHalt("transaction "+byEncoder, "column 2 (name)"); strings.Contains(text, "private") {
		t.Errorf("the errors show a value: %s", text)
	}
	r.Exec("ALTER TABLE parents ALTER name TYPE text")
	r.load()
	r.Expect("SELECT id FROM parents WHERE id >= 49 ORDER BY 1", "49", "51", "52")
	r.Expect("SELECT split_part(kafka_topic, '.', 3), error_code FROM stream_rejects ORDER BY 1", "children|skipped_transaction", "parents|skipped_transaction")
	r.Expect("SELECT rows_loaded, rows_rejected, transactional FROM stream_status, stream_mirror_status", "52|2|f")
	r.Exec("SELECT mark_mirror_repaired('m')")
	r.Expect("SELECT transactional FROM stream_mirror_status", "t")
}

func TestUnreadableMessage(t *testing.T) {
	r := newRig(t, "")
	r.commit(parents.insert(1, "a"))
	topic := r.prefix + ".public.parents"
	r.send([]*kgo.Record{{Topic: topic, Value: []byte(`{"id": 2}`)}})
	r.commit(parents.insert(3, "c"))
	r.expectHalt("offset 1", "--skip-transaction "+topic+":0:1")
	r.alter(`"skip_transaction": "` + topic + `:0:1"`)
	r.load()
	r.Expect("SELECT id FROM parents UNION ALL SELECT kafka_offset * 10 FROM stream_rejects ORDER BY 1", "1", "3", "10")
}

func TestWaitsForTheRestOfATransaction(t *testing.T) {
	r := newRig(t, "")
	r.commit(parents.insert(1, "a"), children.insert(1, 1))
	whole := r.lastID()
	// It is too large to be held, so its start is written before its end is known to be there.
	changes := []change{children.insert(2, 2)}
	for id := range 40 {
		changes = slices.Insert(changes, 0, parents.insert(id+2, strings.Repeat("x", 700_000)))
	}
	records := r.transaction(changes...)
	last := len(records) - 2
	r.send(records[:last], records[last+1:])

	r.launch(scheduler.Config{})
	r.Await("SELECT error_code FROM stream_status", "incomplete_transaction")
	r.Expect("SELECT last_transaction, (SELECT count(*) FROM parents) FROM stream_mirror_status", whole+"|1")
	r.send(records[last : last+1])
	r.Await("SELECT count(*), (SELECT count(*) FROM children) FROM parents", "41|2")
}

func TestEventsThatKafkaLacks(t *testing.T) {
	r := newRig(t, "")
	r.send(slices.Delete(r.transaction(parents.insert(1, "a"), parents.insert(2, "b")), 1, 2))
	r.commit(parents.insert(3, "c"))
	r.expectHalt("has 2 events for table public.parents, and Kafka lacks number 1", "--on-data-loss continue")
	r.alter(`"on_data_loss": "continue"`)
	r.load()
	r.Expect("SELECT id FROM parents ORDER BY 1", "2", "3")
	r.Expect("SELECT count(*) FROM stream_events WHERE error_code = 'offsets_skipped'", "1")
}

func TestTableIncludedLate(t *testing.T) {
	r := newRig(t, `"include_tables": "public.parents"`)
	r.partitions = 2
	r.send(r.snapshot(parents.insert(1, "a"), children.insert(1, 1), children.insert(2, 1)))
	r.commit(children.truncate(), children.insert(3, 1), parents.update(1, "b"))
	r.commit(children.move(3, 4, 1)...)
	r.load()
	r.Expect("SELECT name, to_regclass('children') FROM parents", "b|NULL")

	r.alter(`"include_tables": null`)
	r.commit(children.insert(5, 1))
	r.load()
	r.Expect("SELECT id FROM children ORDER BY 1", "4", "5")
	r.Expect("SELECT transactional, last_transaction FROM stream_mirror_status", "t|"+r.lastID())
}

func TestSnapshots(t *testing.T) {
	r := newRig(t, "")
	r.partitions = 2
	const all = "SELECT (SELECT string_agg(id || name, ' ' ORDER BY id) FROM parents), (SELECT count(*) FROM children), (SELECT count(*) FROM visits)"
	abandoned := r.snapshot(parents.insert(1, "a"), parents.insert(2, "a"), children.insert(1, 1), visits.insert(1, ""), visits.insert(2, ""))
	r.send(abandoned[:4])
	r.load()
	r.Expect("SELECT transactional, not_transactional FROM stream_mirror_status", "f|it is loading a snapshot")

	r.send(r.snapshot(parents.insert(2, "b"), visits.insert(1, ""), visits.insert(2, "")))
	r.load()
	r.Expect(all, "2b|0|2")
	r.Expect("SELECT transactional FROM stream_mirror_status", "t")

	// An incremental snapshot's rows come among the changes, and remove nothing.
	r.commit(parents.update(2, "c"))
	incremental := parents.insert(3, "c")
	incremental.op = "r"
	r.send([]*kgo.Record{r.event(incremental, "incremental", nil)})
	r.commit(parents.update(3, "d"))
	r.load()
	r.Expect(all, "2c 3d|0|2")

	r.commit(parents.insert(9, "d"))
	r.send(r.snapshot(parents.insert(4, "e")))
	r.expectHalt("another snapshot of table public.parents", "--on-new-snapshot replace")
	r.Expect(all, "2c 3d 9d|0|2")
	r.alter(`"on_new_snapshot": "merge"`)
	r.load()
	r.Expect(all, "2c 3d 4e 9d|0|2")
	r.alter(`"on_new_snapshot": "replace"`)
	r.send(r.snapshot(parents.insert(5, "f"), parents.insert(6, "f")))
	r.load()
	r.Expect(all, "5f 6f|0|2")

	// A blocking snapshot has a change that is sent after it.
	overlapping := r.transaction(visits.insert(3, ""))
	r.send(r.snapshot(visits.insert(3, "")), overlapping)
	r.load()
	r.Expect("SELECT page, not_transactional FROM visits, stream_mirror_status", "3|the changes have not yet caught up with a new snapshot")

	// A new connector's first transaction follows no commit.
	r.lastCommit = 0
	r.commit(parents.delete(5))
	r.load()
	r.Expect(all, "6f|0|1")
	r.Expect("SELECT transactional FROM stream_mirror_status", "t")
}

// A connector whose slot was behind resumes a transaction with its counts reset.
func TestTransactionThatIsNumberedAfresh(t *testing.T) {
	t.Parallel()
	for name, endArrived := range map[string]bool{"with no END before the kill": false, "with one": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "")
			r.xid++ // so that the LSNs of the next two do not overlap
			older := r.transaction(visits.insert(0, ""))
			r.xid++
			before := *r
			whole := r.transaction(children.insert(1, 1), visits.insert(1, ""), visits.insert(2, ""), visits.insert(3, ""), visits.insert(4, ""))
			if r.send(older, whole[:4]); endArrived {
				r.send(whole[len(whole)-1:])
			}
			r.xid, r.lsn, r.lastCommit = before.xid, before.lsn+2, before.lastCommit
			rest := r.transaction(visits.insert(2, ""), visits.insert(3, ""), visits.insert(4, ""))
			r.send(older[:1], older[len(older)-1:], rest)
			r.Exec(`CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ASSERT (SELECT count(*) IN (1, 5) FROM public.visits); RETURN NULL; END $$;
				CREATE TRIGGER look AFTER INSERT OR UPDATE ON stream_mirror_state FOR EACH ROW WHEN (NEW.commit_lsn > 0) EXECUTE FUNCTION look()`)
			r.load()
			r.Expect("SELECT string_agg(page::text, ' ' ORDER BY page), (SELECT count(*) FROM children) FROM visits", "0 1 2 3 4|1")
		})
	}
}

func TestKeysThatAreNoKeys(t *testing.T) {
	t.Parallel()
	for cause, changes := range map[string][]change{
		"deferrable":       slices.Concat(parents.move(1, 2, "a"), parents.move(2, 3, "b")),
		"duplicate":        {parents.insert(2, "outside a partial index")},
		"replica identity": {parents.delete(0)},
	} {
		t.Run(cause, func(t *testing.T) {
			r := newRig(t, "")
			r.send(r.snapshot(parents.insert(1, "a"), parents.insert(2, "b")))
			r.commit(changes...)
			r.expectHalt("refuses a change of transaction " + r.lastID())
			r.Expect("SELECT * FROM parents ORDER BY 1", "1|a", "2|b")
		})
	}
}

func TestInheritanceChildKeepsItsRows(t *testing.T) {
	r := newRig(t, "", "CREATE TABLE parents (id int PRIMARY KEY, name text); CREATE TABLE heirs () INHERITS (parents); INSERT INTO heirs VALUES (1, 'own')")
	r.commit(parents.insert(1, "a"))
	r.commit(parents.update(1, "b"), parents.truncate())
	r.load()
	r.Expect("SELECT * FROM parents", "1|own")
}

func TestHistoryBeginsForAllTablesAtOnce(t *testing.T) {
	r := newRig(t, "")
	r.commit(parents.insert(1, "a"), children.insert(1, 1))
	r.load()
	r.alter(`"history": true`)
	r.commit(parents.update(1, "b"))
	r.load()
	r.Expect(fmt.Sprintf("SELECT name, parent FROM parents_history p, children_history c, to_timestamp(%d) AS at WHERE p.valid_at @> at AND c.valid_at @> at",
		micros(r.xid-1)/1e6), "a|1")
}

func TestSourceThatWentBack(t *testing.T) {
	r := newRig(t, "")
	r.commit(parents.insert(1, "a"))
	r.commit(parents.insert(2, "b"))
	r.lsn, r.lastCommit = 500, 500
	r.commit(parents.insert(3, "c"))
	r.expectHalt("the source has been restored or replaced")
}

func TestReadingAgainIsNoRepeat(t *testing.T) {
	r := newRig(t, "")
	r.commit(parents.insert(1, "a"))
	r.load()
	r.Exec("TRUNCATE parents; SELECT reset_offsets('m')")
	r.load()
	r.Expect("SELECT * FROM parents", "1|a")
	r.Exec("SELECT drop_pipeline('m')")
	r.Expect("SELECT count(*) FROM stream_mirror_tables FULL JOIN stream_mirror_state USING (microbatch)", "0")
}

func TestSetUpsThatCannotWork(t *testing.T) {
	t.Parallel()
	t.Run("markers in several partitions", func(t *testing.T) {
		r := newRig(t, "")
		sandboxtest.NewNamedTopic(t, r.prefix+".transaction", 2)
		r.expectHalt("has 2 partitions, and needs just one")
	})
	t.Run("a topic that has lost its start", func(t *testing.T) {
		r := newRig(t, "")
		r.commit(parents.insert(1, "a"), parents.insert(2, "b"))
		var offsets kadm.Offsets
		offsets.AddOffset(r.prefix+".public.parents", 0, 1, -1)
		_, err := kadm.NewClient(r.client).DeleteRecords(t.Context(), offsets)
		must(t, err)
		r.expectHalt("would be read from offset 1", "--on-data-loss continue")
	})
	t.Run("a partition and its parent, with no key", func(t *testing.T) {
		r := newRig(t, "", "CREATE TABLE visits (page int, note text) PARTITION BY LIST (page); CREATE TABLE leaf PARTITION OF visits DEFAULT")
		leaf := visits
		leaf.name = "public.leaf"
		r.send(r.snapshot(visits.insert(1, ""), leaf.insert(1, "")))
		r.expectHalt("shares its rows with table")
	})
	t.Run("two tables into one", func(t *testing.T) {
		r := newRig(t, `"map_schema": "*=public"`)
		other := parents
		other.name = "other.parents"
		r.commit(parents.insert(1, "a"), other.insert(1, "b"))
		r.expectHalt("it is the copy of", "--map-schema")
	})
	t.Run("a table that lacks the key", func(t *testing.T) {
		r := newRig(t, "", "CREATE TABLE parents (id int, name text PRIMARY KEY)")
		r.commit(parents.insert(1, "a"))
		r.expectHalt("it needs the key of its source", "no unique index on just (id)")
	})
	t.Run("an option for tables", func(t *testing.T) {
		newRig(t, `"where_clause": "id > 0"`).expectHalt("a mirror takes no --where")
	})
	t.Run("a row that is not there", func(t *testing.T) {
		r := newRig(t, "")
		r.commit(visits.insert(1, "a"), visits.delete(1, "b"))
		r.expectHalt("a row that the table does not have")
	})
	t.Run("a value that is not there", func(t *testing.T) {
		r := newRig(t, "")
		r.commit(parents.update(1, unchanged))
		r.expectHalt("lacks a TOASTed value")
	})
}
