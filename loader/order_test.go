package loader_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/source"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// mergedInput has a run for each message. With flushes, each ends a chunk.
type mergedInput struct {
	runs            []*record.Run
	flushes, waited bool
}

// newMergedInput takes messages as "partition timestamp value". A value of "-key" is a tombstone. The offsets count them all.
func newMergedInput(messages []string) *mergedInput {
	in := new(mergedInput)
	for i, text := range messages {
		run := &record.Run{Topic: "topic", Messages: []record.Message{{Offset: int64(i)}}, Next: int64(i + 1), Release: func() {}}
		m, value := &run.Messages[0], strings.SplitN(text, " ", 3)[2]
		_, _ = fmt.Sscan(text, &run.Partition, &m.Timestamp)
		if key, deletes := strings.CutPrefix(value, "-"); deletes {
			m.Key = []byte(key)
		} else {
			m.Value = []byte(value)
		}
		in.runs = append(in.runs, run)
	}
	return in
}

func (in *mergedInput) Next(context.Context) (*record.Run, error) {
	if len(in.runs) == 0 {
		return nil, io.EOF
	}
	if in.waited = !in.waited; in.flushes && !in.waited {
		return nil, context.DeadlineExceeded
	}
	run := in.runs[0]
	in.runs = in.runs[1:]
	return run, nil
}

func loadMerged(t *testing.T, db *sandboxtest.Database, columns, parser string, write loadspec.Write, input *mergedInput) {
	t.Helper()
	spec, err := loadspec.ParseCopy("COPY t " + columns + " SOURCE KafkaSource() PARSER " + parser + " REJECTED DATA AS TABLE rejects")
	if err != nil {
		t.Fatal(err)
	}
	spec.Write, spec.Write.Mode = write, cmp.Or(write.Mode, loadspec.Upsert)
	err = pg.Transact(t.Context(), db.Conn, pgx.ReadCommitted, func(tx pgx.Tx) error {
		plan, err := loader.Prepare(t.Context(), tx, spec, loader.Options{BatchDuration: longBatch, ManyPartitions: true})
		if err != nil {
			return err
		}
		plan.Merge.Starts = map[source.Partition]int64{{Topic: "topic"}: 0, {Topic: "topic", Number: 1}: 0}
		stream := plan.Start(t.Context(), input)
		defer stream.Close()
		_, err = stream.Drain(t.Context(), tx, nil)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestRecordsWhoseOrderIsInDoubtAreRejected(t *testing.T) {
	const (
		a, b, other = `{"id": 1, "s": "a"}`, `{"id": 1, "s": "b"}`, `{"id": 2, "s": "b"}`
		debezium    = "envelope='debezium'"
		keyChange   = `{"op": "u", "before": {"id": 1}, "after": {"id": 2, "s": "moved"}}`
		event       = `{"op": "u", "before": {"id": 1}, "after": {"id": 1, "s": "a"}}`
	)
	for name, c := range map[string]struct {
		key, columns, parameters string
		write                    loadspec.Write
		messages                 []string
		rows, rejected           string
	}{
		"later":                   {messages: []string{"0 5 " + a, "1 6 " + b}, rows: "1b"},
		"a tie":                   {messages: []string{"0 5 " + a, "1 5 " + b, "1 5 " + other}, rows: "1a 2b", rejected: "1"},
		"a tie of equal records":  {messages: []string{"0 5 " + a, "1 5 " + a, "1 5 " + b}, rows: "1a", rejected: "2"},
		"late":                    {messages: []string{"0 5 " + a, "1 4 " + b, "1 4 " + other}, rows: "1a 2b", rejected: "1"},
		"one partition":           {messages: []string{"0 5 " + a, "0 5 " + b, "0 4 " + a, "0 3 " + b}, rows: "1b"},
		"late after a step back":  {messages: []string{"0 9 " + a, "0 1 " + a, "1 5 " + b}, rows: "1a", rejected: "2"},
		"a late tombstone":        {messages: []string{"0 5 " + a, "1 4 -1"}, rows: "1a", rejected: "1"},
		"late after a tombstone":  {messages: []string{"0 5 -1", "1 5 -1", "1 4 " + b}, rejected: "2"},
		"after an invalid record": {messages: []string{`0 5 {"id": 1, "v": "x"}`, "1 5 " + b}, rows: "1b"},
		"a version decides": {
			write: loadspec.Write{Version: "v"}, messages: []string{`0 5 {"id": 1, "s": "a", "v": 1}`, `1 4 {"id": 1, "s": "b", "v": 2}`}, rows: "1b",
		},
		"an offset does not":        {write: loadspec.Write{Version: "kafka_offset"}, messages: []string{"0 5 " + a, "1 5 " + b}, rows: "1a", rejected: "1"},
		"only the first matters":    {write: loadspec.Write{Mode: loadspec.Ignore}, messages: []string{"0 5 " + a, "0 7 " + a, "1 7 " + b, "1 4 " + b}, rows: "1a", rejected: "3"},
		"the key has the partition": {key: "id, kafka_partition", messages: []string{"0 5 " + a, "1 5 " + b}, rows: "1a 1b"},
		"a key of two columns":      {key: "s, id", messages: []string{`0 5 {"id": 11, "s": "1"}`, `1 5 {"id": 111, "s": ""}`}, rows: "111 111"},
		"a computed key": {
			columns: "(n FILLER int, id AS n + 1, s)", messages: []string{`0 5 {"n": 1, "s": "a"}`, `1 5 {"n": 2, "s": "a"}`, `1 5 {"n": 1, "s": "b"}`},
			rows: "2a 3a", rejected: "2",
		},
		"a late change of key":       {parameters: debezium, messages: []string{"0 5 " + event, "1 4 " + keyChange}, rows: "1a", rejected: "1"},
		"late after a change of key": {parameters: debezium, messages: []string{"1 5 " + keyChange, "0 4 " + event}, rows: "2moved", rejected: "1"},
		"a repeated update":          {parameters: debezium, messages: []string{"0 5 " + event, "1 5 " + event}, rows: "1a"},
	} {
		t.Run(name, func(t *testing.T) {
			db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int, s text, v int, kafka_partition int, kafka_offset bigint, PRIMARY KEY ("+cmp.Or(c.key, "id")+"))")
			for _, flushes := range []bool{false, true} {
				input := newMergedInput(c.messages)
				input.flushes = flushes
				loadMerged(t, db, c.columns, "KafkaJSONParser("+c.parameters+")", c.write, input)
				db.Expect(`SELECT (SELECT coalesce(string_agg(id || s, ' ' ORDER BY id, s), '') FROM t), coalesce(string_agg(kafka_offset::text, ' '), '')
					FROM rejects WHERE error_code = 'ambiguous_order' AND rejected_reason LIKE '%--version-column%'`, c.rows+"|"+c.rejected)
				db.Exec("TRUNCATE t, rejects")
			}
		})
	}
}

func TestOnlyRecentKeysAreRemembered(t *testing.T) {
	const keys = 60_000
	var messages []string
	for id := range keys {
		messages = append(messages, fmt.Sprintf(`0 5 {"id": %d}`, id))
	}
	messages = append(messages, fmt.Sprintf(`1 4 {"id": %d}`, keys-25_000), `1 4 {"id": 0}`)
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int PRIMARY KEY)")
	loadMerged(t, db, "", "KafkaJSONParser()", loadspec.Write{}, newMergedInput(messages))
	db.Expect("SELECT kafka_offset FROM rejects", fmt.Sprint(keys))
}
