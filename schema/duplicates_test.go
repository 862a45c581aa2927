package schema_test

import (
	"testing"

	"github.com/vkconf/vkconf/schema"
)

func TestASecondAppendOfATopicToATableIsRefused(t *testing.T) {
	const second = "SELECT create_pipeline('q', 'kafka:9092', 'orders', 't'"
	db := configured(t)
	db.Exec("CREATE TABLE public.u (id int)")
	if err := schema.Schema("other").Create(t.Context(), db.Conn, nil); err != nil {
		t.Fatal(err)
	}
	for sql, refused := range map[string]bool{
		second + ")":                         true,
		second + ", enabled => false)":       true,
		second + ", start_from => 'latest')": true,
		"SELECT create_pipeline('q', 'b:9092, KAFKA:9092', 'orders', 't')":                                                                       true,
		"SELECT create_pipeline('q', 'kafka:9092', 'ord.*', 't', topic_pattern => true)":                                                         true,
		"SELECT other.create_pipeline('q', 'kafka:9092', 'orders', 't')":                                                                         true,
		second + ", where_clause => 'id > 1'); UPDATE stream_microbatches SET where_clause = NULL":                                               true,
		"SELECT create_pipeline('q', 'kafka:9092', 'orders', 'u'); UPDATE stream_microbatches SET target = (SELECT min(id) FROM stream_targets)": true,
		"SELECT other.create_pipeline('q', 'kafka:9092', 'more', 't'); UPDATE other.stream_sources SET source = 'orders'":                        true,
		"UPDATE stream_microbatches SET end_timestamp = '2020-01-02'; " + second + ", start_from => '2020-01-01')":                               true,

		"UPDATE stream_microbatches SET end_timestamp = '2020-01-01Z'; " + second + ", start_from => '2020-01-01')": false,
		"UPDATE stream_microbatches SET start_from = 'latest'; " + second + ", end_timestamp => '2020-01-01')":      false,
		second + ", where_clause => 'id > 1')":                                             false,
		second + ", transform => 'SELECT')":                                                false,
		second + ", write_mode => 'ignore')":                                               false,
		second + ", parser_parameters => 'envelope=maxwell')":                              false,
		second + ", parser_parameters => 'envelope=cloudevents')":                          true,
		second + ", parser_parameters => 'envelope=''debezium''')":                         false,
		"SELECT create_pipeline('q', 'elsewhere:9092', 'orders', 't')":                     false,
		"SELECT create_pipeline('q', 'kafka:9092', 'orders', 'u')":                         false,
		"SELECT create_pipeline('q', 'kafka:9092', 'ord', 't', topic_pattern => true)":     false,
		`SELECT create_pipeline('q', 'kafka:9092', '\p{Lu}+', 't', topic_pattern => true)`: false,
	} {
		db.Exec("BEGIN")
		_, err := db.Conn.Exec(t.Context(), sql)
		db.Exec("ROLLBACK")
		if refused {
			expectError(t, err, "would be loaded twice")
		}
		if (err != nil) != refused {
			t.Errorf("%s\ngave %v", sql, err)
		}
	}
}
