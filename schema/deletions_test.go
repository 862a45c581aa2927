package schema_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestPruningKeepsOnlyTheDeletionsThatAreNeeded(t *testing.T) {
	const deletions = `INSERT INTO stream_deletions (microbatch, key, source_name, source_partition, source_offset, held, deleted_at, version)
		SELECT id, key::jsonb, name, 0, 0, name = 'held', now() - age::interval, version::jsonb FROM stream_microbatches, (VALUES
			('bob', '{"id": "bob"}', '30 days', NULL), ('ten', '{"id": 10}', '30 days', NULL), ('pair', '{"id": 1, "n": 1}', '30 days', NULL),
			('truncate', 'null', '30 days', NULL), ('old_version', '{"id": 2}', '8 days', '{"v": 1}'),
			('held', '{"id": 3}', '100 days', NULL), ('recent', '{"id": 4}', '59 minutes', NULL), ('version', '{"id": 5}', '6 days', '{"v": 1}')
		) AS d (name, key, age, version)`
	const all = "bob old_version pair ten truncate"
	db := configured(t)
	for _, c := range []struct{ name, rejects, change, kept string }{
		{name: "another microbatch's reject", rejects: `(NULL, '90 days')`, change: "UPDATE stream_rejects SET microbatch = 'other'"},
		{name: "a later reject", rejects: `(NULL, '1 day')`},
		{name: "another key", rejects: `('{"id": 7}', '90 days')`, kept: "pair truncate"},
		{name: "letter case and padding", rejects: `('{"id": "Bob  "}', '90 days')`, kept: "bob pair truncate"},
		{name: "a number's scale", rejects: `('{"id": 10.00}', '90 days')`, kept: "pair ten truncate"},
		{name: "a number as text", rejects: `('{"id": "2"}', '90 days')`, kept: "old_version pair truncate"},
		{name: "the same key, within the margin", rejects: `('{"id": 10}', '29 days 23:01')`, kept: "pair ten truncate"},
		{name: "the same key, later", rejects: `('{"id": 7}', '90 days'), ('{"id": 10}', '29 days 22:59')`, kept: "pair truncate"},
		{name: "no key", rejects: `(NULL, '90 days')`, kept: all},
		{name: "no key, after a known one", rejects: `('{"id": 7}', '90 days'), (NULL, '20 days')`, kept: "old_version pair truncate"},
		{name: "other columns", rejects: `('{"code": 7}', '90 days')`, kept: all},
		{name: "more columns", rejects: `('{"id": 7, "n": 7}', '90 days')`, kept: "bob old_version ten truncate"},
		{name: "two sets of columns", rejects: `('{"id": 7}', '90 days'), ('{"id": 7, "n": 7}', '80 days')`, kept: all},
		{name: "a table with no row_key", rejects: `('{"id": 7}', '90 days')`, change: "ALTER TABLE stream_rejects DROP row_key", kept: all},
	} {
		db.Exec("BEGIN; SET LOCAL timezone = 'UTC'; " + deletions + `; INSERT INTO stream_rejects (microbatch, row_key, rejected_at)
			SELECT 'p', key::jsonb, now() - age::interval FROM (VALUES ` + c.rejects + ") AS r (key, age); " + c.change + "; SELECT _prune_deletions()")
		got := db.Query("SELECT string_agg(source_name, ' ' ORDER BY source_name IN ('held', 'recent', 'version'), source_name) FROM stream_deletions")
		if want := strings.TrimSpace(c.kept + " held recent version"); got != want {
			t.Errorf("%s: kept %s, want %s", c.name, got, want)
		}
		db.Exec("ROLLBACK")
	}
}

func TestAnUpgradeKeepsWhatTombstonesDo(t *testing.T) {
	_, released, _ := strings.Cut(schema.Default.ExtensionFiles()["vkconf--7.sql"], "\n")
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int); CREATE SCHEMA stream_config; SET search_path = stream_config, pg_temp", released)
	const upsert = "write_mode => 'upsert', "
	cases := []struct{ options, want string }{
		{"write_mode => 'upsert'", "skip"},
		{upsert + "tombstones => 'delete'", "delete"},
		{"write_mode => 'ignore'", "NULL"},
		{"parser_parameters => 'envelope=debezium'", "NULL"},
		{upsert + "parser_parameters => 'envelope=connect'", "skip"},
		{upsert + "parser_parameters => 'schema_registry_url=http://a--b,envelope=debezium'", "NULL"},
		{upsert + `parser_parameters => $$key_separator='_', ENVELOPE = "Debezium"$$`, "NULL"},
		{upsert + "parser => $$KafkaJSONParser(envelope='debezium')$$", "NULL"},
		{upsert + "parser_parameters => $$flatten_maps=true -- envelope='debezium'$$", "skip"},
		{upsert + "parser_parameters => $$/* envelope='debezium' */ flatten_maps=true$$", "skip"},
		{upsert + `parser_parameters => $$external_schema={"doc":"no \" envelope=debezium"}$$`, "skip"},
	}
	for i, c := range cases {
		db.Exec(fmt.Sprintf("SELECT create_pipeline('p%d', 'kafka', 'topic%[1]d', 'public.t', %s)", i, c.options))
	}
	if err := schema.Default.Upgrade(t.Context(), db.Conn); err != nil {
		t.Fatal(err)
	}
	for i, c := range cases {
		if got := db.Query(fmt.Sprintf("SELECT tombstones FROM stream_microbatches WHERE microbatch = 'p%d'", i)); got != c.want {
			t.Errorf("%s: tombstones is %s, want %s", c.options, got, c.want)
		}
	}
}
