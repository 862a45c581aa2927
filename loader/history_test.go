package loader_test

import (
	"fmt"
	"testing"

	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestHistoryHasWhatTheTableHeld(t *testing.T) {
	event := func(second int, op, images string) string {
		return fmt.Sprintf(`{"op":%q,%s,"source":{"ts_ms":%d000}}`, op, images, second)
	}
	events := []string{
		event(1, "c", `"after":{"id":1,"n":1,"doc":"long"}`),
		event(2, "u", `"after":{"id":1,"n":2,"doc":"__debezium_unavailable_value"}`),
		event(2, "u", `"after":{"id":1,"n":3,"doc":"__debezium_unavailable_value"}`),
		event(3, "u", `"after":{"id":1,"n":-1,"doc":"refused"}`),
		event(4, "u", `"before":{"id":1},"after":{"id":2,"n":-1,"doc":"refused"}`),
		event(5, "u", `"before":{"id":1},"after":{"id":2,"n":4,"doc":"moved"}`),
		event(4, "u", `"after":{"id":2,"n":5,"doc":"early"}`),
		event(6, "d", `"before":{"id":2}`),
		event(7, "c", `"after":{"id":2,"n":6}`),
		event(8, "t", `"after":null`),
		event(9, "c", `"after":{"id":3,"n":7,"doc":null}`),
	}
	for _, batch := range []int64{0, 1, 3} {
		db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n > 0), doc text)")
		if _, err := write(t, db, "t | PARSER KafkaJSONParser(envelope='debezium')", loadspec.Write{History: true}, messages(events...), batch); err != nil {
			t.Fatal(err)
		}
		db.Expect("SELECT id, n, doc, extract(epoch FROM lower(valid_at))::int, extract(epoch FROM upper(valid_at))::int FROM t_history ORDER BY n",
			"1|1|long|1|2", "1|3|long|2|5", "2|5|early|5|6", "2|6|NULL|7|8", "3|7|NULL|9|NULL")
	}
}
