//go:build apache

package envelopes

import (
	"maps"
	"testing"

	"github.com/vkconf/vkconf/test/debeziumtest"
	"github.com/vkconf/vkconf/test/sandboxtest"
	"github.com/vkconf/vkconf/test/servers"
)

const (
	jsonConverter = "org.apache.kafka.connect.json.JsonConverter"
	thingColumns  = `_id text PRIMARY KEY, text text, small int, large bigint, ratio float8, price numeric, ok boolean,
		at timestamptz, raw bytea, token uuid, doc jsonb`
)

func testMongoDB(t *testing.T, program string) {
	server, err := servers.StartMongoDB(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, server.Stop()) })
	sandboxtest.Python(t, "testdata/mongodb.py", server.Address, "seed")

	classpath, err := servers.Classpath(t.Context(), "scripts/mongodb-pom.xml")
	must(t, err)
	worker, err := servers.NewConnect(t.Context(), sandboxtest.Brokers(t), servers.ConnectOptions{Classpath: classpath})
	must(t, err)
	t.Cleanup(func() { must(t, worker.Remove()) })
	must(t, worker.Start(t.Context()))

	topics := map[string]*sandboxtest.Topic{}
	for _, modes := range []map[string]string{
		{},
		{"key.converter": jsonConverter, "key.converter.schemas.enable": "false",
			"value.converter": jsonConverter, "value.converter.schemas.enable": "false"},
		{"capture.mode": "change_streams"},
	} {
		name := sandboxtest.Name("mongo")
		topics[name] = sandboxtest.NewNamedTopic(t, name+".shop.things", 1)
		settings := debeziumtest.CommonSettings(name)
		settings["connector.class"] = "io.debezium.connector.mongodb.MongoDbConnector"
		settings["mongodb.connection.string"] = "mongodb://" + server.Address + "/?replicaSet=source"
		maps.Copy(settings, modes)
		must(t, worker.PutConnector(t.Context(), name, settings))
	}
	await := func(text string) {
		for name, topic := range topics {
			awaitText(t, topic, text, func() error { return worker.Failure(t.Context(), name) })
		}
	}
	await("seeded")
	db := newTarget(t, program, thingColumns, string(sandboxtest.Python(t, "testdata/mongodb.py", server.Address, "change")))
	await("the end")
	for name, topic := range topics {
		must(t, worker.DeleteConnector(t.Context(), name))
		db.expectCopy(topic, true)
		db.expectCopy(topic, false)
	}
}
