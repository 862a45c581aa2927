package loader_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// TestKeyedWritesMatchTheModel makes a random table, way of writing and stream of messages from each seed.
// The loader fills one copy of the table, and a twin gets the messages one at a time, by plain SQL.
// Their rows, rejects and counts must be equal, after the load and after a replay.
//
// VKCONF_TEST_SEEDS chooses other seeds, as in 17 or 100-999.
func TestKeyedWritesMatchTheModel(t *testing.T) {
	t.Parallel()
	const shares = 3
	seeds := sandboxtest.Seeds(t, "0-23")
	for share := range min(shares, len(seeds)) {
		t.Run(fmt.Sprint("database ", share), func(t *testing.T) {
			t.Parallel()
			m := newModel(t, sandboxtest.NewDatabase(t), modelServer{})
			for i := share; i < len(seeds); i += shares {
				m.checkSeed(t, seeds[i])
			}
		})
	}
}

// modelServer is a kind of server. The zero value is plain PostgreSQL.
type modelServer struct {
	// convert turns the tables that hold the first rows into the server's own kind, and finish follows their features.
	convert, finish string
	// refuses names the keys, partitionings and features that such a table cannot have.
	refuses []string
	// lacks names the features that it can have, but that are known to work otherwise there.
	lacks []string
}

// model is a database in which cases run one after another, each in schemas of its own.
type model struct {
	modelServer
	db *sandboxtest.Database
	// config is the config schema, whose stream_deletions all cases share.
	config       string
	microbatches int64
	hasShrunk    bool
}

func newModel(t *testing.T, db *sandboxtest.Database, server modelServer) *model {
	t.Helper()
	db.Exec("CREATE EXTENSION IF NOT EXISTS citext")
	config, drop := db.NewSchema(t)
	t.Cleanup(drop)
	m := &model{modelServer: server, db: db, config: config.Query("SELECT current_schema")}
	if err := schema.Schema(m.config).Create(t.Context(), config.Conn, nil); err != nil {
		t.Fatal(err)
	}
	if db.Query("SELECT current_setting('server_version_num')::int < 150000") == "t" {
		m.refuses = append(slices.Clone(m.refuses), nullableKey, nullsNotDistinct)
	}
	if db.Query("SELECT count(*) FROM pg_collation WHERE collprovider = 'i'") == "0" { // a build without ICU
		m.refuses = append(slices.Clone(m.refuses), collatedKey)
	}
	return m
}

func (m *model) checkSeed(t *testing.T, seed uint64) {
	t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
		c := m.newCase(seed)
		difference := m.compare(t, c)
		if difference == "" {
			return
		}
		// Shrinking is slow, so only the first failure gets it.
		if !m.hasShrunk {
			m.hasShrunk = true
			c, difference = m.shrink(t, c, difference)
			difference += "\n\n" + c.String()
		}
		t.Errorf("VKCONF_TEST_SEEDS=%d: %s", seed, difference)
	})
}

// compare runs a case both ways, and says how the results differ, if they do.
func (m *model) compare(t *testing.T, c modelCase) string {
	loadedDB, dropLoaded := m.db.NewSchema(t)
	defer dropLoaded()
	twinDB, dropTwin := m.db.NewSchema(t)
	defer dropTwin()
	for _, statement := range c.setUp(m.modelServer) {
		loadedDB.Exec(statement)
	}
	twinDB.Exec(strings.Join(c.setUp(modelServer{}), ";\n"))
	load, twin := m.newLoad(t, loadedDB, c.statement(), c.write, c.remembers), newModelTwin(t, twinDB, c)
	load.batchRecords, load.options.ManyPartitions = c.batchRecords, c.partitions > 1

	counts, err := load.run(new(c.runs()))
	if err != nil {
		return "the load failed: " + err.Error()
	}
	if difference := load.result(counts).differenceFrom(twin.run(c.placed())); difference != "" || !c.replays {
		return difference
	}

	for _, f := range c.features {
		if f.fix != "" {
			loadedDB.Exec(f.fix)
			twinDB.Exec(f.fix)
		}
	}
	chosen, want := twin.replay()
	if counts, err = load.replay(func(p modelPosition) bool { return slices.Contains(chosen, p) }); err != nil {
		return "the replay failed: " + err.Error()
	}
	if difference := load.result(counts).differenceFrom(want); difference != "" {
		return "after the replay, " + difference
	}
	return ""
}
