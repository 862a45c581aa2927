package loadspec

import (
	"errors"
	"strings"
	"testing"
)

func mustSpec(t *testing.T, stored Stored) *Spec {
	t.Helper()
	spec, err := stored.Spec()
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestStoredIsTheSameAsItsStatement(t *testing.T) {
	want := mustParse(t, `COPY s.t (a, b AS a+1) SOURCE KafkaSource() FILTER KafkaInsertDelimiters(delimiter=E'\n')
		DELIMITER E'\t' REJECTED DATA AS TABLE s.r`)
	const filter = `KafkaInsertDelimiters (delimiter=E'\n') `
	for _, stored := range []Stored{
		{Columns: "a, b AS a+1", Filters: "FILTER " + filter + `delimiter E'\t'`},
		{Columns: "(a, b AS a+1)", Filters: filter, Parser: "DELIMITED", ParserParameters: `DELIMITER E'\t'`},
		{Columns: "A,b as a+1 -- next", Filters: "filter " + filter, Parser: " ", ParserParameters: `delimiter=E'\t'`},
		{Columns: "a,b AS a+1", Filters: filter + `DELIMITER E'\t' DIRECT`, ParserParameters: "DELIMITER '\t'"},
	} {
		stored.Table, stored.Rejects = Table{"s", "t"}, Table{"s", "r"}
		equal(t, mustSpec(t, stored), want)
	}
}

func TestStoredParameters(t *testing.T) {
	const schema = `{"type":"record","doc":"it's, a=b","fields":[]}`
	for text, want := range map[string][]Param{
		"flatten_maps=False,schema_registry_url=http://host:8081": pairs("flatten_maps", "False", "schema_registry_url", "http://host:8081"),
		"url=http://a--b:1/x?y=1,http://c:2 , Next = 'a,b=c',":    pairs("url", "http://a--b:1/x?y=1,http://c:2", "next", "a,b=c"),
		"external_schema=" + schema + ",codec=null":               {{Name: "external_schema", Value: schema}, {Name: "codec"}},
		"delimiter=,":                       pairs("delimiter", ","),
		"delimiter=,,null=,trim=[":          pairs("delimiter", ",", "null", "", "trim", "["),
		`header_names=a,b,c sep="_ "`:       pairs("header_names", "a,b,c", "sep", "_ "),
		"wait=INTERVAL '1 s', a-b=/*":       pairs("wait", "1 s", "a_b", "/*"),
		"timezone=UTC, NULL 'x' ESCAPE '^'": pairs("timezone", "UTC", "null", "x", "escape", "^"),
	} {
		equal(t, mustSpec(t, Stored{Parser: "P", ParserParameters: text}).Parser, Call{"P", want})
	}
	for text, want := range map[string][]Param{
		`{"client.id": "a"}`:             pairs("kafka_conf", `{"client.id": "a"}`),
		`kafka_conf=a=b;c=d,group_id=''`: pairs("kafka_conf", "a=b;c=d", "group_id", ""),
		`kafka_conf={"a":1}`:             pairs("kafka_conf", `{"a":1}`),
	} {
		equal(t, mustSpec(t, Stored{SourceParameters: text}).Source, Call{"KafkaSource", want})
	}
}

func TestStoredMistakes(t *testing.T) {
	for _, test := range []struct {
		stored        Stored
		part, problem string
	}{
		{Stored{Columns: "a) SOURCE Other("}, "target_columns", "nothing more"},
		{Stored{Columns: "a AS (1", Filters: ")"}, "target_columns", "expected )"},
		{Stored{Columns: "a /*", Filters: "*/"}, "target_columns", "no closing"},
		{Stored{Parser: "P() NO COMMIT"}, "parser", "nothing more"},
		{Stored{Filters: "FILTER F() no commit"}, "filters", "remove NO COMMIT"},
		{Stored{Filters: "FILTER F() SOURCE S()"}, "filters", "expected FILTER"},
		{Stored{Filters: "FILTER F() PARSER P()"}, "filters", "--parser"},
		{Stored{Filters: "REJECTED DATA AS TABLE r"}, "filters", "--rejection-table"},
		{Stored{Filters: "FILTER F(); DROP TABLE t"}, "filters", "expected FILTER"},
		{Stored{ParserParameters: "SKIP 1"}, "parser_parameters", "every batch"},
		{Stored{ParserParameters: "a=1) FILTER F("}, "parser_parameters", "name=value"},
		{Stored{ParserParameters: "a=two words"}, "parser_parameters", "single quotes"},
		{Stored{ParserParameters: `a={"b":1`}, "parser_parameters", "not valid JSON"},
		{Stored{Filters: "DELIMITER ','", ParserParameters: "DELIMITER ';'"}, "parser_parameters", "twice"},
		{Stored{Parser: "P", ParserParameters: "COLSIZES (1)"}, "parser_parameters", "PARSER is given twice"},
		{Stored{SourceParameters: `{"sasl.password":"hunter2",}`}, "uds_kv_parameters", "not valid JSON"},
		{Stored{SourceParameters: `password=my hunter2`}, "uds_kv_parameters", "expected ="},
	} {
		_, err := test.stored.Spec()
		mistake, ok := errors.AsType[*SyntaxError](err)
		if !ok || mistake.Part != test.part || !strings.Contains(mistake.Problem, test.problem) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}
