//go:build apache

package loader_test

import (
	"testing"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestPostGISTypes(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE EXTENSION postgis")
	expectAsPostgreSQLReads(t, db, []typeSample{
		{"geometry", "SRID=4326;POINT(1 2)", ""},
		{"geometry", `{"type":"Point","coordinates":[1,2]}`, `{"type":"Point","coordinates":[1,2]}`},
		{"geometry(Point, 4326)", "0101000020E6100000000000000000F03F0000000000000040", ""},
		{"geography", "LINESTRING(0 0, 1 1)", ""},
		{"box2d", "BOX(0 0,1 1)", ""},
	})

	db.Exec("CREATE TABLE places (g geometry(Point, 4326))")
	mustCopy(t, db, "places | PARSER KafkaJSONParser()",
		messages(`{"g":"POINT(1"}`, `{"g":"SRID=4326;POINT(1 2)"}`, `{"g":"SRID=4326;LINESTRING(0 0, 1 1)"}`))
	db.Expect("SELECT ST_AsEWKT(g) FROM places", "SRID=4326;POINT(1 2)")
	db.Expect("SELECT kafka_offset FROM rejects ORDER BY 1", "0", "2")
}
