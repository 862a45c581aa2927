package loader_test

import (
	"testing"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestOnlyAUsersColumnWithNoDefaultTakesASimilarName(t *testing.T) {
	const message = `{"id":1,"unitPrice":2,"created at":3}`
	runCases(t, []loadCase{{
		name: "the user's table", setup: "CREATE TABLE t (id int, unit_price int, created_at int DEFAULT 9)", messages: []string{message},
		rows: []string{"1|2|9"},
	}, {
		name: "one that ingest made", setup: "CREATE TABLE t (id int, unit_price int); " + markTable, messages: []string{`{"id":1,"unitPrice":2}`},
		rejects: []string{"0 - unitPrice"},
	}})

	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int, unit_price int)")
	evolve(t, db, 10, `{"id":1,"unitPrice":2}`, `{"id":2,"order_no":3}`)
	mustCopy(t, db, "t | PARSER KafkaJSONParser()", messages(`{"id":3,"orderNo":4}`))
	db.Expect(`SELECT id, unit_price IS NULL, coalesce("unitPrice", 0), coalesce(order_no, 0) FROM t ORDER BY id`, "1|t|2|0", "2|t|0|3", "3|t|0|0")
}
