package loader_test

import (
	"testing"

	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestOnlyAnUpsertDeletesOnATombstoneByDefault(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int PRIMARY KEY)")
	for _, c := range []struct {
		how  loadspec.Write
		left string
	}{
		{loadspec.Write{Mode: loadspec.Upsert}, "0"},
		{loadspec.Write{Mode: loadspec.Upsert, DeleteOnTombstone: new(false)}, "1"},
		{loadspec.Write{Mode: loadspec.Ignore}, "1"},
		{loadspec.Write{}, "1"},
	} {
		db.Exec("TRUNCATE t")
		if _, err := write(t, db, fromJSON, c.how, changes(`{"id":1}`, "-1"), 0); err != nil {
			t.Fatal(err)
		}
		db.Expect("SELECT count(*) FROM t", c.left)
	}
}

func TestATombstoneThatNamesNoRowIsRejected(t *testing.T) {
	for name, c := range map[string]struct {
		primaryKey string
		key        []byte
		want       string // a pattern for the code and the reason
	}{
		"no key":                    {"id", nil, "invalid_key%it is null%--tombstones skip"},
		"one value for two columns": {"id, n", []byte("1"), "invalid_key%2 columns need a record%--tombstones skip"},
		"other fields":              {"id", []byte(`{"code":1}`), `invalid_key%its keys are "code"%--tombstones skip`},
		"a key of offsets":          {"kafka_partition, kafka_offset", []byte("1"), "invalid_key%key has kafka_offset%--tombstones skip"},
		"no key for kafka_key":      {"kafka_key", nil, "missing_value%(kafka_key)%part of the key%"},
		"too few fields":            {"id, n", []byte(`{"id":1}`), "missing_value%(n)%part of the key%"},
		"a null field":              {"id", []byte(`{"id":null}`), "missing_value%(id)%part of the key%"},
	} {
		t.Run(name, func(t *testing.T) {
			db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int, n int DEFAULT 1, kafka_key text, kafka_partition int, kafka_offset bigint, PRIMARY KEY ("+c.primaryKey+"))")
			input := messages(`{"id":1,"n":1}`, "")
			input.messages[0].Key = []byte("1")
			input.messages[1].Key, input.messages[1].Value = c.key, nil
			if _, err := write(t, db, fromJSON, loadspec.Write{Mode: loadspec.Upsert}, input, 0); err != nil {
				t.Fatal(err)
			}
			db.Expect("SELECT t.id, rejects.kafka_offset FROM t, rejects", "1|1")
			db.Expect("SELECT error_code, rejected_reason FROM rejects WHERE error_code || rejected_reason NOT LIKE '" + c.want + "'")
		})
	}
}
