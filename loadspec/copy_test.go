package loadspec

import (
	"errors"
	"reflect"
	"strings"
	"testing"
)

func pairs(namesAndValues ...string) []Param {
	var params []Param
	for i := 0; i < len(namesAndValues); i += 2 {
		params = append(params, Param{Name: namesAndValues[i], Value: namesAndValues[i+1]})
	}
	return params
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func mustParse(t *testing.T, statement string) *Spec {
	t.Helper()
	spec, err := ParseCopy(statement)
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

const everyClause = `copy Shop.Sales."Order ""Items""" (
	  id, raw FILLER numeric(10, 2) NULL AS 'n/a' ENFORCELENGTH, "At" FORMAT 'epoch_ms',
	  tags FILLER timestamp(3) with time zone[] NO ESCAPE ENCLOSED '"',
	  total AS round(raw/* a /* nested */ one */*2, 1) -- why
	     + (ARRAY[1,2])[1] || ');')
	COLUMN OPTION (id DELIMITER ';' TRIM ' ')
	WITH SOURCE KafkaSource(stream='t|0|-2', -- the topic
	  Duration=INTERVAL'250 milliseconds', stop_on_eof=True, group_id=NULL, n=-3, eof_timeout=interval '2' second)
	FILTER KafkaInsertDelimiters(delimiter =E'\n'), GZIP() Iconverter(from_encoding=$e$it's$e$) FILTER public.Last()
	direct no commit RECORD_TERMINATOR E'\r\n' delimiter as E'\000' null '' enclosed by '''' escape '^'
	trailing nullcols enforcelength skip 2 rejectmax 10 abort on error stream name 'nightly'
	REJECTED DATA AS TABLE Bad.Rows;`

func TestEveryClause(t *testing.T) {
	equal(t, mustParse(t, everyClause), &Spec{
		Database: "shop",
		Table:    Table{"sales", `Order "Items"`},
		Columns: []Column{
			{Name: "id"},
			{Name: "raw", FillerType: "numeric(10, 2)", EnforceLength: true, Params: pairs("null", "n/a")},
			{Name: "At", Format: "epoch_ms"},
			{Name: "tags", FillerType: "timestamp(3) with time zone[]", Params: pairs("escape", "", "enclosed_by", `"`)},
			{Name: "total", Expression: "round(raw *2, 1) + (ARRAY[1,2])[1] || ');'"},
		},
		ColumnOptions: []Column{{Name: "id", Params: pairs("delimiter", ";", "trim", " ")}},
		Source: Call{"KafkaSource", []Param{
			{Name: "stream", Value: "t|0|-2"}, {Name: "duration", Value: "250 milliseconds"}, {Name: "stop_on_eof", Value: "true"},
			{Name: "group_id"}, {Name: "n", Value: "-3"}, {Name: "eof_timeout", Value: "2 second"},
		}},
		Filters: []Call{
			{"KafkaInsertDelimiters", pairs("delimiter", "\n")}, {Name: "GZIP"},
			{"Iconverter", pairs("from_encoding", "it's")}, {Name: "Last"},
		},
		Parser: Call{"DELIMITED", pairs("record_terminator", "\r\n", "delimiter", "\x00", "null", "", "enclosed_by", "'",
			"escape", "^", "trailing_nullcols", "true", "enforce_length", "true")},
		Skip: 2, RejectMax: 10, AbortOnError: true, StreamName: "nightly", NoCommit: true,
		Rejects: Table{"bad", "rows"},
	})
}

func TestParserClause(t *testing.T) {
	for clauses, want := range map[string]Call{
		"":                                       {Name: "DELIMITED"},
		"RECORD TERMINATOR ';' NO ESCAPE":        {"DELIMITED", pairs("record_terminator", ";", "escape", "")},
		"DELIMITER ',' DELIMITER ','":            {"DELIMITED", pairs("delimiter", ",")},
		"FILTER F() PARQUET(flatten_maps=false)": {"PARQUET", pairs("flatten_maps", "false")},
		"PARSER kafkajsonparser":                 {Name: "kafkajsonparser"},
		"ENFORCELENGTH PARSER P(a-b='1'::int)":   {"P", pairs("a_b", "1", "enforce_length", "true")},
		"FILTER F() FIXEDWIDTH COLSIZES (1, 20) SKIP BYTES 3": {"FIXEDWIDTH", pairs("colsizes", "1,20", "skip_bytes", "3")},
		"PARSER P(s='a' -- joined\r\n 'b')":                   {"P", pairs("s", "ab")},
	} {
		equal(t, mustParse(t, "\ufeffCOPY t SOURCE S() "+clauses).Parser, want)
	}
}

// In each statement, » marks where the caret belongs.
func TestMistakes(t *testing.T) {
	for marked, problem := range map[string]string{
		"COPY t»":                                             "expected SOURCE",
		"COPY t »FROM KafkaSource()":                          "has no FROM",
		"COPY t SOURCE S() »SOURCE S()":                       "SOURCE is given twice",
		"COPY t SOURCE S() PARSER A() »PARSER B()":            "PARSER is given twice",
		"COPY t SOURCE S() ESCAPE '^' »NO ESCAPE":             "ESCAPE is given twice",
		"COPY t SOURCE S() »REJECTED DATA '/tmp/r'":           "REJECTED DATA AS TABLE",
		"COPY t SOURCE S() »EXCEPTIONS '/tmp/e'":              "REJECTED DATA AS TABLE",
		"COPY t SOURCE S() »DELIMETER ','":                    "COPY option",
		"COPY t SOURCE S() REJECTMAX »1.5":                    "whole number",
		"COPY t SOURCE S(a=1 »b=2)":                           "a comma or )",
		`COPY t SOURCE S(a=»'1, b='x') DELIMITER E'\t'`:       "never closed",
		"COPY t SOURCE S(a=»'1)":                              "never closed",
		"COPY t SOURCE S(a=»\"1\")":                           "single quotes",
		`COPY t SOURCE S(a=»E'\u12')`:                         "escape",
		"COPY t SOURCE S(); »DROP TABLE t":                    "nothing more",
		"COPY t (a, »A) SOURCE S()":                           "listed twice",
		"COPY t (a AS ») SOURCE S()":                          "an expression",
		"COPY t (a AS 1»; DROP TABLE t) SOURCE S()":           "semicolon",
		"COPY t (a AS f(x[1»)) SOURCE S()":                    "matches no",
		"COPY t (a FILLER int »|| 'x') SOURCE S()":            "a comma or )",
		"COPY t (a FILLER »FORMAT 'x') SOURCE S()":            "type",
		"COPY t (a FILLER int »AS 1) SOURCE S()":              "column option",
		"COPY t COLUMN OPTION (a »AS 1) SOURCE S()":           "column option",
		"COPY a.b.c SOURCE S() REJECTED DATA AS TABLE »x.b.c": "another database",
	} {
		_, err := ParseCopy(strings.Replace(marked, "»", "", 1))
		mistake, ok := errors.AsType[*SyntaxError](err)
		if !ok || mistake.Offset != strings.Index(marked, "»") || !strings.Contains(mistake.Problem, problem) {
			t.Errorf("%s: want %q, got %v", marked, problem, err)
		}
	}
}

func TestErrorShowsThePlace(t *testing.T) {
	_, err := ParseCopy("COPY t\r\n\tSOURCE S(é='日本', x_secret='hunter2', b=1 c)\r\nNO COMMIT")
	equal(t, err.Error(), `syntax error at line 2, column 43: expected a comma or )
   SOURCE S(é='日本', x_secret=***, b=1 c)
                                        ^`)
}

func TestLongStatements(t *testing.T) {
	deep := strings.Repeat("(", 400_000) + "1" + strings.Repeat(")", 400_000)
	equal(t, mustParse(t, "COPY t (a AS "+deep+") SOURCE S()").Columns[0].Expression, deep)

	_, err := ParseCopy("COPY t SOURCE S(a='" + strings.Repeat("x", 1<<20) + "')")
	if err == nil || !strings.Contains(err.Error(), "longer than 1 MiB") {
		t.Errorf("got %.200v", err)
	}
}
