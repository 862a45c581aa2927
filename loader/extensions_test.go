//go:build extensions

package loader_test

import (
	"slices"
	"testing"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

// These tests need servers that they cannot start. Run them with make test-citus and make test-timescaledb.

func TestCitus(t *testing.T) {
	checkServer(t, "VKCONF_TEST_CITUS", modelServer{
		convert: `SELECT create_reference_table('parent'), create_distributed_table('t', 'id', colocate_with => 'none');
			SELECT create_distributed_table('child', 'id', colocate_with => 't'), create_distributed_table('follower', 'id', colocate_with => 't')`,
		refuses: []string{
			collatedKey, "reference to itself", deferredSelfReference, "cascading updates", "unique in one partition",
			loggingTrigger, suppressingTrigger, "counting trigger", "deferred trigger",
		},
		// SET CONSTRAINTS does not reach the workers.
		lacks: []string{"deferred foreign key", "deferred children", "deferred children of another column", deferrableUnique, deferredUnique},
	})
}

func TestTimescaleDB(t *testing.T) {
	checkServer(t, "VKCONF_TEST_TIMESCALEDB", modelServer{
		convert: "SELECT create_hypertable('t', by_range('id', {quarter}), migrate_data => true)",
		// A chunk that a foreign key refers to cannot be truncated, as compression does by default.
		// The server refuses to update a unique column of a compressed chunk, so a table with one stays uncompressed.
		finish: `ALTER TABLE t SET (timescaledb.compress, timescaledb.compress_orderby = 'id');
			SET timescaledb.compress_truncate_behaviour = truncate_disabled;
			SELECT compress_chunk(chunk) FROM show_chunks('t') AS chunk WHERE NOT EXISTS (
				SELECT FROM pg_indexes WHERE schemaname = current_schema AND tablename = 't' AND indexdef ~ 'UNIQUE.*\m[gsu]\M')`,
		refuses: []string{
			"citext key", "numeric key", collatedKey, "hash partitions", "range partitions", "unique in one partition",
			"reference to itself", deferredSelfReference,
		},
	})
}

func checkServer(t *testing.T, variable string, server modelServer) {
	m := newModel(t, sandboxtest.ExistingDatabase(t, variable), server)
	t.Run("refused features", m.checkRefusals)
	m.checkModes(t)
	t.Run("model", func(t *testing.T) {
		for _, seed := range sandboxtest.Seeds(t, "0-47") {
			m.checkSeed(t, seed)
		}
	})
}

// checkRefusals checks that the model leaves out nothing that the server would take.
func (m *model) checkRefusals(t *testing.T) {
	plain := modelCase{key: modelKeys[0], keys: 12, partitions: 1, split: true}
	cases := map[string]modelCase{}
	add := func(name string, change func(*modelCase)) {
		c := plain
		change(&c)
		cases[name] = c
	}
	for _, key := range modelKeys {
		add(key.name, func(c *modelCase) { c.key = key })
	}
	for _, f := range modelPartitionings {
		add(f.name, func(c *modelCase) { c.partitioning = f })
	}
	for _, f := range slices.Concat(modelFeatures...) {
		add(f.name, func(c *modelCase) {
			if c.features = []modelFeature{f}; f.fits != nil && !f.fits(c) {
				c.partitioning = modelPartitionings[0]
			}
		})
	}
	for _, name := range m.refuses {
		t.Run(name, func(t *testing.T) {
			db, drop := m.db.NewSchema(t)
			defer drop()
			c, known := cases[name]
			if !known {
				t.Fatal("nothing has that name")
			}
			var err error
			for _, statement := range c.setUp(m.modelServer) {
				if _, err = db.Conn.Exec(t.Context(), statement); err != nil {
					break
				}
			}
			if err == nil {
				t.Fatal("the server takes it, so the model should not leave it out")
			}
			t.Log(err)
		})
	}
}
