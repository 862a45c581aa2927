//go:build apache

package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

// TestConfluentSerializers loads what Confluent's own client produces.
func TestConfluentSerializers(t *testing.T) {
	t.Parallel()
	registry := srfake.New()
	t.Cleanup(registry.Close)
	answerWithGUID(registry)
	params := scripts("testdata/confluent", func(t testing.TB, env *testscript.Env) *sandboxtest.Database {
		env.Setenv("REGISTRY", registry.URL())
		return sandboxtest.NewDatabase(t)
	})
	params.Cmds["serialize"] = serialize
	params.Cmds["same"] = sameAsProduced
	testscript.Run(t, params)
}

// answerWithGUID has the stand-in answer a registration with the whole version, as Confluent's registry does since 8.0.
func answerWithGUID(registry *srfake.Registry) {
	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		subject, registers := strings.CutSuffix(strings.TrimPrefix(r.URL.Path, "/subjects/"), "/versions")
		if !registers || r.Method != http.MethodPost {
			return false
		}
		var schema sr.Schema
		err := json.NewDecoder(r.Body).Decode(&schema)
		_, version, refusal := registry.RegisterSchema(subject, schema)
		if err = cmp.Or(err, refusal); err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return true
		}
		registered, _ := registry.GetSchema(subject, version)
		_ = json.NewEncoder(w).Encode(registered)
		return true
	})
}

// serialize CASE... has produce.py fill the topic confluent.CASE_FRAMING for each place
// that a schema id can have, and make the table produced.CASE_FRAMING that it should become.
func serialize(ts *testscript.TestScript, _ bool, cases []string) {
	s := ts.Value(stageKey{}).(*stage)
	args := []string{filepath.Join("testdata", "confluent", "produce.py"), ts.Getenv("BROKERS"), ts.Getenv("REGISTRY")}
	for _, name := range cases {
		framings := []string{"prefix", "header"}
		if strings.HasSuffix(name, "_keyed") {
			framings = append(framings, "guid") // in a prefix
		}
		for _, framing := range framings {
			s.topic(ts, []string{"confluent." + name + "_" + framing, "1"})
			args = append(args, name+"_"+framing)
		}
	}
	s.db.Exec(string(sandboxtest.Python(s.t, args...)))
}

// same SCHEMA checks that each table in the schema has the columns, the types and
// the values of its namesake in produced. It may also have the messages' positions.
func sameAsProduced(ts *testscript.TestScript, _ bool, args []string) {
	db := ts.Value(stageKey{}).(*stage).db
	const position = `'{kafka_topic,kafka_partition,kafka_offset}'::text[]`
	describe := func(table string) string {
		return db.Query(fmt.Sprintf(`SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
			WHERE attrelid = '%s'::regclass AND attnum > 0 AND attname <> ALL (%s) ORDER BY 1`, table, position)) + "\n" +
			db.Query(fmt.Sprintf(`SELECT n, key, value::text FROM (SELECT row_number() OVER (ORDER BY r) AS n, r FROM (SELECT to_jsonb(t) - %s AS r FROM %s t) rows) numbered,
				jsonb_each(r) ORDER BY 1, 2`, position, table))
	}
	tables := strings.Fields(db.Query(`SELECT tablename FROM pg_tables WHERE schemaname = 'produced' ORDER BY 1`))
	if len(tables) == 0 {
		ts.Fatalf("nothing was produced")
	}
	var differences []string
	for _, table := range tables {
		got, want := describe(args[0]+"."+table), describe("produced."+table)
		differences = append(differences, linesOnlyIn(got, want, table+" has ")...)
		differences = append(differences, linesOnlyIn(want, got, table+" lacks ")...)
	}
	if differences != nil {
		ts.Fatalf("%s", strings.Join(differences, "\n"))
	}
}

func linesOnlyIn(text, other, label string) (lines []string) {
	for line := range strings.SplitSeq(text, "\n") {
		if !strings.Contains("\n"+other+"\n", "\n"+line+"\n") {
			lines = append(lines, label+line)
		}
	}
	return lines
}
