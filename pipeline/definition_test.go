package pipeline

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/schema"
)

func TestValidate(t *testing.T) {
	for want, tt := range map[string]struct {
		options Values
		invalid bool
	}{
		"no option batch-record":         {Values{"batch-record": "1"}, true},
		`--batch-records: "many" is not`: {Values{"batch-records": "many"}, true},
		"--partition needs --offset":     {Values{"partition": "0"}, true},
		"is not in --rejection-schema b": {Values{"rejection-schema": "b", "rejection-table": "a.t"}, true},
		`cron "never"`:                   {Values{"cron": "never"}, false},
		"syntax error in key_columns":    {Values{"write-mode": "upsert", "key-columns": "a b"}, false},
		"syntax error in where_clause":   {Values{"where": "a) OR (b"}, false},
		"need --write-mode upsert":       {Values{"tombstones": "delete"}, false},
		"NoSuchParser":                   {Values{"parser": "NoSuchParser"}, false},
	} {
		err := (&Definition{Options: tt.options}).Validate()
		if err == nil || !strings.Contains(strings.ToLower(err.Error()), strings.ToLower(want)) || errors.As(err, new(InvalidError)) != tt.invalid {
			t.Errorf("%v gave %T %[2]v, want %s", tt.options, err, want)
		}
	}
}

func TestSettingsComeFromTheColumns(t *testing.T) {
	m := &schema.Microbatch{NewerOptions: []string{"cron"}, Columns: map[string]string{
		"batch_records": "5000000000", "prefetch_bytes": "", "max_parallelism": "2", "cron": "@daily", "on_reject_flood": "continue",
	}}
	want := Settings{BatchRecords: 5e9, MaxParallelism: 2, Cron: "@daily", ContinueOnRejectFlood: true}
	if p, err := Parse(m); err != nil || p.Settings != want {
		t.Errorf("got %+v, %v", p, err)
	}
	m.NewerOptions = []string{"from_the_future"}
	if _, err := Parse(m); err == nil || !strings.Contains(err.Error(), "option from_the_future, which this vkconf does not know") {
		t.Errorf("an unknown option gave %v", err)
	}
}

func TestTheWayOfWritingComesFromTheColumns(t *testing.T) {
	for _, c := range []struct {
		columns map[string]string
		want    loadspec.Write
	}{
		{map[string]string{"evolve_max_columns": "200", "tombstones": ""}, loadspec.Write{}},
		{map[string]string{"transform": "CALL p()", "evolve": "add-columns", "evolve_max_columns": "7"}, loadspec.Write{Transform: "CALL p()", MaxColumns: 7}},
		{
			map[string]string{"write_mode": "upsert", "key_columns": `A, "B"`, "version_column": "V", "tombstones": "skip", "where_clause": "WHERE a > 0"},
			loadspec.Write{Mode: loadspec.Upsert, Key: []string{"a", "B"}, Version: "v", DeleteOnTombstone: new(false), Where: "a > 0"},
		},
	} {
		p, err := Parse(&schema.Microbatch{Stored: loadspec.Stored{Parser: "KafkaJSONParser"}, Columns: c.columns})
		if err != nil {
			t.Fatal(err)
		}
		if !reflect.DeepEqual(p.Spec.Write, c.want) {
			t.Errorf("%v gave %+v, want %+v", c.columns, p.Spec.Write, c.want)
		}
	}
}

func TestDefinitionsShareWhatAnEarlierOneCreates(t *testing.T) {
	var c Catalog
	d := Definition{Name: "a", Cluster: "main", Brokers: "kafka", Source: "a", Table: loadspec.Table{Schema: "s", Name: "t"}, LoadSpec: "json"}
	isNew := func(want [5]bool) {
		t.Helper()
		got, err := c.Add(d)
		if err != nil || [5]bool{got.NewSchema, got.NewCluster, got.NewSource, got.NewTarget, got.NewLoadSpec} != want {
			t.Errorf("got %+v, %v", got, err)
		}
	}
	isNew([5]bool{true, true, true, true, true})
	d.Name, d.Source = "b", "b"
	isNew([5]bool{2: true})

	c.Cluster("main").Sources[1].Enabled = false
	if _, err := c.Add(d); err == nil || !strings.Contains(err.Error(), "source is disabled") {
		t.Errorf("a disabled source gave %v", err)
	}
}
