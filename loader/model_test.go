package loader_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

// modelRow is a row of the model test's table; a column that is missing is NULL.
type modelRow map[string]int

// model applies changes one at a time, by the rules that the docs state.
type model struct {
	rows                       map[int]modelRow
	rejected                   []string
	checked, unique, versioned bool
	// whole messages have every key, and seldom the same id, so that ON CONFLICT can take them.
	whole bool
}

func (m *model) apply(offset, id int, change modelRow, nulled string) {
	row := modelRow{"b": 7}
	if stored, exists := m.rows[id]; exists {
		if m.versioned && change["v"] < stored["v"] {
			return
		}
		row = maps.Clone(stored)
	}
	maps.Copy(row, change)
	delete(row, nulled)
	_, ok := row["a"]
	ok = ok && (!m.checked || row["b"] != 13)
	for otherID, other := range m.rows {
		ok = ok && (!m.unique || otherID == id || row["u"] == 0 || other["u"] != row["u"])
	}
	if ok {
		m.rows[id] = row
	} else {
		m.rejected = append(m.rejected, fmt.Sprint(offset))
	}
}

// generate returns a random message, having applied it. One value in odds is a bad one.
func (m *model) generate(random *rand.Rand, offset, odds int) string {
	id := random.IntN([]int{3, 150}[random.IntN(2)])
	if m.whole {
		id = random.IntN(150)
	}
	often := func(oneIn int) bool { return random.IntN(oneIn) == 0 || m.whole }
	switch random.IntN(odds) {
	case 0:
		m.rejected = append(m.rejected, fmt.Sprint(offset))
		return fmt.Sprintf(`{"id":%d,"v":1,"a":"many"}`, id)
	case 1:
		m.apply(offset, id, modelRow{"v": offset}, "a")
		return fmt.Sprintf(`{"id":%d,"v":%d,"a":null}`, id, offset)
	}
	if random.IntN(12) == 0 && !m.whole {
		delete(m.rows, id)
		return fmt.Sprint("-", id)
	}
	change := modelRow{"v": offset - random.IntN(2)*random.IntN(2)*random.IntN(40)}
	if _, exists := m.rows[id]; often(2) || !exists && random.IntN(odds) > 0 {
		change["a"] = offset
	}
	if often(2) {
		change["b"] = random.IntN(max(odds, 20))
	}
	if often(3) {
		change["u"] = 1 + random.IntN(10*odds)
	}
	m.apply(offset, id, change, "")
	change["id"] = id
	message, _ := json.Marshal(change)
	return string(message)
}

func TestUpsertsMatchAOneAtATimeModel(t *testing.T) {
	for seed := range uint64(24) {
		m := &model{rows: map[int]modelRow{}, checked: seed&1 != 0, unique: seed&6 == 2, versioned: seed&4 != 0, whole: seed >= 16}
		odds := []int{40, 400, 200}[seed/8]
		t.Run(fmt.Sprintf("checked %t, unique %t, versioned %t, odds %d", m.checked, m.unique, m.versioned, odds), func(t *testing.T) {
			t.Parallel()
			db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL, b int DEFAULT 7, u int, v int)")
			how := upsertAndDelete
			if m.checked {
				db.Exec("ALTER TABLE t ADD CHECK (b <> 13)")
			}
			if m.unique {
				db.Exec("ALTER TABLE t ADD UNIQUE (u)")
			}
			if m.versioned {
				how.Version = "v"
			}
			random := rand.New(rand.NewPCG(seed, 6))
			values := make([]string, 600)
			for offset := range values {
				values[offset] = m.generate(random, offset, odds)
			}
			batchRecords := 20 + random.Int64N(500)
			if m.whole {
				batchRecords = 6
			}
			if _, err := write(t, db, fromJSON, how, changes(values...), batchRecords); err != nil {
				t.Fatal(err)
			}
			var rows []string
			for _, id := range slices.Sorted(maps.Keys(m.rows)) {
				row := m.rows[id]
				rows = append(rows, fmt.Sprintf("%d|%d|%d|%d|%d", id, row["a"], row["b"], row["u"], row["v"]))
			}
			db.Expect("SELECT id, a, b, coalesce(u, 0), v FROM t ORDER BY id", rows...)
			db.Expect("SELECT kafka_offset FROM rejects ORDER BY 1", m.rejected...)
		})
	}
}
