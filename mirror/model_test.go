package mirror_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

var (
	users  = table{"public.users", []string{"id"}, []string{"id int32", "email int32", "doc string"}}
	visits = table{"public.visits", nil, []string{"page int32", "note string"}}
)

// model is a source with a table that has a key, a second unique column and a TOASTed one, and a table with no key.
type model struct {
	*rand.Rand
	users  map[int]row
	visits []row
	serial int
}

func (m *model) next() int {
	m.serial++
	return m.serial
}

func (m *model) anyUser() row {
	ids := slices.Sorted(maps.Keys(m.users))
	return m.users[ids[m.IntN(len(ids))]]
}

func (m *model) setEmail(user row, email any) change {
	user[1] = email
	return users.update(user[0], email, unchanged)
}

func (m *model) changeUsers() []change {
	id := m.IntN(12)
	switch choice := m.IntN(40); {
	case choice == 0:
		clear(m.users)
		return []change{users.truncate()}
	case m.users[id] == nil && (choice > 12 || len(m.users) == 0):
		m.users[id] = row{id, m.next(), fmt.Sprint("doc", m.serial)}
		return []change{users.insert(slices.Clone(m.users[id])...)}
	case m.users[id] == nil:
		user := m.anyUser()
		old := user[0].(int)
		delete(m.users, old)
		user[0], m.users[id] = id, user
		return users.move(old, id, user[1], unchanged)
	case choice < 10:
		delete(m.users, id)
		return []change{users.delete(id)}
	case choice < 20:
		m.users[id][2] = fmt.Sprint("doc", m.next())
		return []change{users.update(slices.Clone(m.users[id])...)}
	default:
		a, b := m.users[id], m.anyUser()
		first, second := a[1], b[1]
		return []change{m.setEmail(a, -1), m.setEmail(b, first), m.setEmail(a, second)}
	}
}

func (m *model) changeVisits() change {
	visit := row{m.IntN(3), []any{nil, "", "x"}[m.IntN(3)]}
	if len(m.visits) == 0 || m.IntN(2) == 0 {
		m.visits = append(m.visits, visit)
		return visits.insert(visit...)
	}
	i := m.IntN(len(m.visits))
	old := m.visits[i]
	if m.IntN(2) == 0 {
		m.visits = slices.Delete(m.visits, i, i+1)
		return visits.delete(old...)
	}
	m.visits[i] = visit
	return change{table: visits, op: "u", before: old, after: visit}
}

func (m *model) transaction() (changes []change) {
	for range 1 + m.IntN(4) {
		if m.IntN(3) == 0 {
			changes = append(changes, m.changeVisits())
		} else {
			changes = append(changes, m.changeUsers()...)
		}
	}
	return changes
}

func listed(rows []row) string {
	var lines []string
	for _, values := range rows {
		lines = append(lines, fmt.Sprint(values))
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

// The same as listed, in SQL.
const (
	listUsers  = `SELECT coalesce(string_agg(line, '' ORDER BY line COLLATE "C"), '') FROM %s, format('[%%s %%s %%s]', id, email, doc) AS line`
	listVisits = `SELECT coalesce(string_agg(line, '' ORDER BY line COLLATE "C"), '') FROM visits, format('[%s %s]', page, coalesce(note, '<nil>')) AS line`
)

// play sends a connector's output in random parts, and now and then kills it: each partition
// then loses some of what was on its way, and the connector goes back to before all of that.
func (r *rig) play(random *rand.Rand, output []*kgo.Record, floor int, between func(sent int)) {
	type partition struct {
		topic  string
		number int32
	}
	for at := 0; at < len(output); between(at) {
		to := min(at+1+random.IntN(60), len(output))
		if at < floor || random.IntN(3) > 0 {
			r.send(output[at:to])
			at = to
			continue
		}
		cut := map[partition]bool{}
		var arrived []*kgo.Record
		for _, record := range output[at:to] {
			placed := r.place(record)
			key := partition{placed.Topic, placed.Partition}
			if cut[key] = cut[key] || random.IntN(8) == 0; !cut[key] {
				arrived = append(arrived, placed)
			}
		}
		r.produce(arrived)
		at = max(floor, at-random.IntN(30))
		floor = at
	}
}

// Each commit of the mirror must leave the tables as one of the source's commits left them, and so must each time in the history.
func TestModel(t *testing.T) {
	t.Parallel()
	for _, seed := range sandboxtest.Seeds(t, "0-3") {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := &model{Rand: rand.New(rand.NewPCG(seed, 0)), users: map[int]row{}}
			r := newRig(t, fmt.Sprintf(`"history": true, "batch_duration": "0", "batch_records": %d`, []int{0, 0, 1, 9}[seed%4]),
				"CREATE TABLE users (id int PRIMARY KEY, email int UNIQUE, doc text NOT NULL); CREATE TABLE visits (page int, note text)")
			r.partitions = int32(1 + seed%3)
			r.Exec(fmt.Sprintf(`
				CREATE TABLE seen (xid bigint, users text, visits text);
				CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql SET search_path = public AS $$ BEGIN INSERT INTO seen SELECT NEW.commit_xid, (%s), (%s); RETURN NULL; END $$;
				CREATE TRIGGER look AFTER INSERT OR UPDATE ON stream_mirror_state FOR EACH ROW WHEN (NEW.not_transactional = '') EXECUTE FUNCTION look()`,
				fmt.Sprintf(listUsers, "users"), listVisits))

			rows := []change{m.changeVisits()}
			for id := range 6 {
				m.users[id] = row{id, m.next(), "first"}
				rows = append(rows, users.insert(slices.Clone(m.users[id])...))
			}
			r.send(r.snapshot(rows...))
			var output []*kgo.Record
			firstXID := r.xid
			states := map[int64][2]string{}
			var ends []int
			for n := range 80 {
				if n > 0 {
					output = append(output, r.transaction(m.transaction()...)...)
					ends = append(ends, len(output))
				}
				states[r.xid] = [2]string{listed(slices.Collect(maps.Values(m.users))), listed(m.visits)}
			}

			stop, replayer := r.launch(scheduler.Config{}), r.newReplayer()
			r.play(m.Rand, output, 0, func(sent int) {
				if sent%3 == 0 {
					replayer.check()
				}
				if whole, _ := slices.BinarySearch(ends, sent+1); whole > 0 && m.IntN(2) == 0 { // let it come up against what is missing
					r.Await(fmt.Sprintf("SELECT commit_xid >= %d FROM stream_mirror_state", firstXID+int64(whole)), "t")
				}
				if m.IntN(8) == 0 {
					must(t, stop())
					stop = r.launch(scheduler.Config{})
				}
			})
			r.Await("SELECT last_transaction, transactional FROM stream_mirror_status", r.lastID()+"|t")
			must(t, stop())
			r.load()
			replayer.check()

			expectOnlyStates(t, r.Query("SELECT DISTINCT * FROM seen"), states, firstXID)
			for xid, want := range states {
				r.Expect(fmt.Sprintf(listUsers, fmt.Sprintf("(SELECT * FROM users_history WHERE valid_at @> to_timestamp(%d)) AS past", micros(xid)/1e6)), want[0])
			}
			r.Expect("SELECT (SELECT sum(log_end_offset - next_offset) FROM stream_offsets), rows_rejected, (SELECT count(*) FROM users_history WHERE isempty(valid_at)) FROM stream_status", "0|0|0")
		})
	}
}

// expectOnlyStates compares what readers could see at each commit with the source after that transaction.
func expectOnlyStates(t *testing.T, seen string, states map[int64][2]string, firstXID int64) {
	t.Helper()
	for line := range strings.Lines(seen) {
		var xid int64
		_, _ = fmt.Sscanf(line, "%d|", &xid)
		if want := states[cmp.Or(xid, firstXID)]; strings.TrimSpace(line) != fmt.Sprintf("%d|%s|%s", xid, want[0], want[1]) {
			t.Errorf("a reader could see %s, and the source had %s", line, want)
		}
	}
}

// Without markers there is no promise on the way, but the end is the source's.
func TestConvergesWithoutMarkers(t *testing.T) {
	t.Parallel()
	for _, seed := range sandboxtest.Seeds(t, "0-1") {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := &model{Rand: rand.New(rand.NewPCG(seed, 1)), users: map[int]row{}}
			r := newRig(t, "", "CREATE TABLE users (id int PRIMARY KEY, email int UNIQUE, doc text NOT NULL)")
			r.noMarkers, r.partitions = true, int32(1+2*(seed%2))
			var output []*kgo.Record
			for range 80 {
				output = append(output, r.transaction(m.transaction()...)...)
			}
			r.play(m.Rand, output, len(output), func(int) {})
			r.load()
			r.Expect(fmt.Sprintf(listUsers, "users"), listed(slices.Collect(maps.Values(m.users))))
			r.Expect(listVisits, listed(m.visits))
			r.Expect("SELECT transactional, not_transactional LIKE '%provide.transaction.metadata=true' FROM stream_mirror_status", "f|t")
		})
	}
}
