package sqlscan

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func split(in io.Reader) (statements []Statement, err error) {
	for script := NewScript(in); ; {
		statement, err := script.Next()
		if errors.Is(err, io.EOF) {
			return statements, nil
		} else if err != nil {
			return statements, err
		}
		statements = append(statements, statement)
	}
}

var wholeStatements = []string{
	`select ';', '\', 'it''s;'`,
	`select E'\';', e'\\', "a;""b"`,
	"select E'a'\n '\\';'",
	"select $$;$$, $a$ $$; $b$ $a$, a$b$, $1",
	"select /* ; /* ; */ ; */ 1 -- ;\n + 1e",
	"create rule r as on insert to t do (select 1; select 2)",
	"CREATE OR REPLACE FUNCTION f(begin int) RETURNS int BEGIN ATOMIC select case when true then 1 end as end; select 2; END",
	"create procedure p() begin atomic end",
	"begin",
	"select case when true then 1 end, begin atomic from t",
}

func TestSplitsAtTheSemicolonWithoutReadingOn(t *testing.T) {
	tooFar := errors.New("read past the semicolon")
	for _, text := range wholeStatements {
		got, err := split(io.MultiReader(strings.NewReader(text+";"), iotest.ErrReader(tooFar)))
		if len(got) != 1 || got[0].Text != text || !errors.Is(err, tooFar) {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
}

func TestPositions(t *testing.T) {
	got, err := split(strings.NewReader("\ufeffselect 'é'; select 2;;\r\n-- note\r\n  /* a */ select\r\n3 -- last"))
	want := []Statement{{"select 'é'", Position{1, 1}}, {"select 2", Position{1, 13}}, {"select\r\n3", Position{3, 11}}}
	if !slices.Equal(got, want) || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestRefusals(t *testing.T) {
	for want, in := range map[string]io.Reader{
		"line 2, column 8: this quote is never closed":  strings.NewReader("select 1;\nselect 'a;"),
		"line 1, column 17: this quote is never closed": strings.NewReader(`COPY t f(stream='a, brokers='b') DELIMITER E'\t';`),
		"line 1, column 12: this quote is never closed": strings.NewReader(`COPY t f(s='a) DELIMITER ',' ESCAPE '\';`),
		"line 1, column 19: this quote is never closed": strings.NewReader(`COPY t f(a=' ', s='a, b='c');`),
		"line 1, column 19: the backslash commands":     strings.NewReader(`SELECT 'a, '||'b' \g`),
		"line 1, column 1: this comment has no closing": strings.NewReader("/* /* */"),
		"line 1, column 1: the backslash commands":      strings.NewReader(`\timing`),
		"save it as UTF-8":                           strings.NewReader("\xff\xfes\x00e\x00"),
		"line 2: the statement is longer than 1 MiB": io.MultiReader(strings.NewReader("\nselect '"), endless('\n')),
	} {
		if _, err := split(in); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestData(t *testing.T) {
	rows := "1\t';\r\n" + strings.Repeat("x", 4096) + "\\.\n"
	script := NewScript(strings.NewReader("copy t from stdin; -- rows\r\n" + rows + "\\.\r\nselect 1"))
	if _, err := script.Next(); err != nil {
		t.Fatal(err)
	}
	var got strings.Builder
	if err := script.CopyData(&got); got.String() != rows || err != nil {
		t.Errorf("got %q, %v", got.String(), err)
	}
	if got, err := script.Next(); got != (Statement{"select 1", Position{5, 1}}) || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func FuzzScript(f *testing.F) {
	for _, seed := range wholeStatements {
		f.Add(seed + ";\n" + seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		statements, _ := split(strings.NewReader(text))
		for _, statement := range statements {
			again, err := split(strings.NewReader(statement.Text))
			if err != nil || len(again) != 1 || again[0].Text != statement.Text {
				t.Errorf("%q alone gives %+v, %v", statement.Text, again, err)
			}
		}
	})
}
