package loader_test

import (
	"testing"

	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestABinaryKeyThatNothingNamesRejectsNothing(t *testing.T) {
	for name, c := range map[string]struct {
		parameters, transform string
		rows                  []string
	}{
		"a longer name": {"", "INSERT INTO t (id, kafka_key_hash) SELECT id, 'h' FROM batch -- not kafka_key", []string{"1|h", "2|h"}},
		"a procedure":   {"", "CALL store()", []string{`1|\x00ff`, "2|7"}},
		"a key format":  {"key_format='json'", "CALL store()", []string{`1|\x00ff`, "2|7"}},
		"a named key":   {"", "DO $$ BEGIN INSERT INTO t SELECT id, KAFKA_KEY FROM batch; END $$", []string{"2|7"}},
	} {
		t.Run(name, func(t *testing.T) {
			db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int, kafka_key_hash text)",
				"CREATE PROCEDURE store() LANGUAGE plpgsql AS 'BEGIN INSERT INTO t SELECT id, kafka_key FROM batch; END'")
			input := messages(`{"id": 1}`, `{"id": 2}`)
			input.messages[0].Key, input.messages[1].Key = []byte{0, 0xff}, []byte("7")
			if _, err := write(t, db, "t (id) | PARSER KafkaJSONParser("+c.parameters+")", loadspec.Write{Transform: c.transform}, input, 0); err != nil {
				t.Fatal(err)
			}
			db.Expect("SELECT * FROM t ORDER BY id", c.rows...)
		})
	}
}
