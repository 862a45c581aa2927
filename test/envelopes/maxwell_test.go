//go:build apache

package envelopes

import (
	"testing"

	"github.com/vkconf/vkconf/test/debeziumtest"
	"github.com/vkconf/vkconf/test/sandboxtest"
	"github.com/vkconf/vkconf/test/servers"
)

func testMaxwell(t *testing.T, program string) {
	const values = `'é "😀" \\', 18446744073709551615, -1234567890123456789.05, 0.1, '2024-02-29', '2024-01-02 03:04:05.678901',
		'2024-01-02 03:04:05.678', '23:59:58', x'00ff5c', b'001010', 'b', 'a,c', 1`
	source := debeziumtest.NewMariaDB(t, "--old-mode=") // or utf8 means utf8mb3, a name that Maxwell does not know
	source.Run(`CREATE TABLE things (id int, Part int, name varchar(20), large bigint unsigned, price decimal(30,2), ratio double, day date, wall datetime(6),
			at timestamp(3) NULL, clock time, raw blob, flags bit(6), kind enum('a','b'), tags set('a','b','c'), ok boolean, PRIMARY KEY (id, Part));
		CREATE TABLE others (id int PRIMARY KEY, name text);
		INSERT INTO things VALUES (1, 1, ` + values + `), (2, 1, ` + values + `)`)
	topic := sandboxtest.NewTopic(t, 1)
	maxwell, err := servers.StartMaxwell(t.Context(), source.MariaDB, sandboxtest.Brokers(t), map[string]string{
		"kafka_topic": topic.Name, "output_ddl": "true", "output_nulls": "false",
	})
	must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s", maxwell.Log())
		}
		must(t, maxwell.Remove())
	})

	source.Run("INSERT INTO maxwell.bootstrap (database_name, table_name) VALUES ('source', 'things')")
	awaitText(t, topic, "bootstrap-complete", maxwell.Failure)
	// From MariaDB, this version sends no fractions of a second.
	awaitText(t, topic, `"wall":"2024-01-02 03:04:05","at":"2024-01-02 03:04:05"`, maxwell.Failure)
	source.Run(`INSERT INTO things VALUES (3, 1, ` + values + `), (4, 1, ` + values + `), (5, 1, ` + values + `);
		UPDATE things SET name = NULL, price = 0 WHERE id = 3;
		UPDATE things SET Part = 2 WHERE id = 4;
		DELETE FROM things WHERE id = 2;
		ALTER TABLE things ADD note text;
		SET binlog_row_image = MINIMAL;
		UPDATE things SET id = 50, note = 'moved' WHERE id = 5;
		INSERT INTO others VALUES (1, 'the end')`)
	awaitText(t, topic, "the end", maxwell.Failure)

	db := newTarget(t, program, `id int, part int, name text, large numeric, price numeric(30,2), ratio float8, day date, wall timestamp,
		at timestamptz, clock time, raw bytea, flags bit(6), kind text, tags text[], ok boolean, note text, PRIMARY KEY (id, part)`,
		source.Run(`SELECT json_arrayagg(json_object('id', id, 'part', Part, 'name', name, 'large', large, 'price', price, 'ratio', ratio, 'day', day,
			'wall', left(wall, 19), 'at', concat(left(at, 19), 'Z'), 'clock', clock, 'raw', concat('\\x', hex(raw)), 'flags', lpad(bin(flags), 6, '0'), 'kind', kind,
			'tags', concat('{', tags, '}'), 'ok', ok, 'note', note)) FROM things`))
	db.expectCopy(topic, true, "--parser-parameters", "source_table=source.things")
	// Nothing in the events says which strings are bytes, or which numbers bits.
	db.Exec("ALTER TABLE source DROP raw, DROP flags")
	db.expectCopy(topic, false, "--parser-parameters", "source_table=things")
}
