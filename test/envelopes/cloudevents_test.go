//go:build apache

package envelopes

import (
	"testing"

	"github.com/vkconf/vkconf/test/debeziumtest"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func testCloudEvents(t *testing.T, program string) {
	const (
		columns = "id int PRIMARY KEY, name text, price numeric(12,2), day date, at timestamptz, raw bytea, doc jsonb, tags text[], large text"
		insert  = `INSERT INTO things SELECT n, 'é "' || n, n * 10.01, date '2024-02-28' + n, timestamptz '2024-01-02 03:04:05.678901Z', '\x00ff',
			'{"a": [1]}', '{a,"b c"}', repeat('large ', 500) FROM generate_series`
	)
	source := debeziumtest.NewSource(t, "CREATE TABLE things ("+columns+"); ALTER TABLE things ALTER large SET STORAGE EXTERNAL", insert+"(1, 2) n")
	worker := debeziumtest.StartWorker(t)
	var connectors []*debeziumtest.Connector
	var topics []*sandboxtest.Topic
	for _, schemas := range []string{"true", "false"} {
		c := worker.CapturePostgres(source, map[string]string{
			"value.converter": "io.debezium.converters.CloudEventsConverter", "value.converter.serializer.type": "json",
			"value.converter.data.serializer.type": "json", "value.converter.json.schemas.enable": schemas,
			"skipped.operations": "none", "provide.transaction.metadata": "true",
		})
		c.CatchUp()
		connectors, topics = append(connectors, c), append(topics, &sandboxtest.Topic{Name: c.Name + ".public.things"})
	}
	source.Exec("TRUNCATE things")
	source.Exec(insert + "(3, 7) n")
	source.Exec(`UPDATE things SET name = NULL, price = -1 WHERE id = 3; UPDATE things SET id = 40, large = 'small' WHERE id = 4; DELETE FROM things WHERE id = 5`)
	for _, c := range connectors {
		c.CatchUp()
		must(t, worker.DeleteConnector(t.Context(), c.Name))
	}

	db := newTarget(t, program, columns, source.Query("SELECT json_agg(things) FROM things"))
	db.expectCopy(topics[0], true)
	db.expectCopy(topics[0], false)
	// With no schema, the other types need settings.
	db.Exec("ALTER TABLE source DROP price, DROP day, DROP raw")
	db.expectCopy(topics[1], true)
}
