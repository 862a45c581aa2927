package kafkasql

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/internal/sqlscan"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// In these, a space may become any blank, and ? any quoted text.
var (
	kafkaStatements = []string{
		"COPY t SOURCE KafkaSource ( stream = ? ) NO COMMIT",
		"COPY t ( a AS substring ( b FROM 2 ) ) SOURCE public . KafkaSource ( stream = ? )",
		"SELECT KafkaOffsets ( ) OVER ( )",
		"SELECT ? , n FROM ( SELECT public . KafkaOffsets ( ) OVER ( ) ) AS o WHERE kpartition = $1",
		"INSERT INTO t VALUES ( ? , GET_NUM_REJECTED_ROWS ( ) )",
		"SELECT KafkaExport ( p , k , ? USING PARAMETERS topic = ? ) OVER ( ) FROM t",
		"ALTER SESSION SET UDPARAMETER kafka_SSL_CA = ?",
		"CREATE FLEX TABLE t ( )",
		"CREATE TEMP FLEX TABLE t ( __raw__ LONG VARBINARY ( 9 ) ) ORDER BY a",
		"GRANT USAGE ON RESOURCE POOL p TO u",
		"SELECT materialize_flextable_columns ( ? , 2 )",
		"SELECT MapItems ( MapLookup ( __raw__ , ? USING PARAMETERS case_sensitive = true ) ) OVER ( ) FROM t",
		"SELECT * FROM v_catalog . materialize_flextable_columns_results",
	}
	plainStatements = []string{
		"SELECT ?",
		"SELECT maplookup ( __raw__ , ? ) , resource , pool FROM t",
		"SELECT ? , a$b$ , $1 , 1e5 , flex , udparameter FROM t",
		"COPY t FROM STDIN ( NULL ? )",
		"COPY ( SELECT ? FROM kafkasource ( 1 ) ) TO STDOUT",
		"COPY kafkasource ( a ) TO STDOUT",
		"INSERT INTO KafkaOffsets ( a ) VALUES ( ? )",
		"CREATE TABLE IF NOT EXISTS public . KafkaExport ( a text DEFAULT ? )",
		"CREATE INDEX ON KafkaOffsets ( a )",
		"SELECT mine . KafkaOffsets ( ) , KafkaOffsets , my_KafkaOffsets ( ) , KafkaOffsets2 ( ) , éKafkaOffsets ( )",
		"CREATE RULE r AS ON INSERT TO t DO ( SELECT ? ; SELECT 2 )",
		"CREATE FUNCTION f ( ) RETURNS text BEGIN ATOMIC SELECT 1 ; SELECT CASE WHEN true THEN ? END ; END",
	}
	traps = []string{
		"; COPY t SOURCE KafkaSource(stream='t|0|-2');", "KafkaOffsets() OVER ()", "get_num_rejected_rows()", "; ALTER SESSION SET UDPARAMETER a=1",
		"'", "''", `"`, `\`, `\'`, "$$", "$a$", "$", "--", "/*", "*/", ";", "(", ")", "\n", "\r", "é", " ",
	}
)

type queryMaker struct{ *rand.Rand }

func (m queryMaker) pick(choices []string) string { return choices[m.IntN(len(choices))] }

func (m queryMaker) trap() (text string) {
	for range 1 + m.IntN(5) {
		text += m.pick(traps)
	}
	return text
}

func (m queryMaker) quoted() string {
	switch text := m.trap(); m.IntN(6) {
	case 0:
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	case 1:
		return m.pick([]string{"E'", "e'"}) + strings.NewReplacer(`\`, `\\`, "'", m.pick([]string{"''", `\'`})).Replace(text) + "'"
	case 2: // the second part of a string has the escapes of the first
		return "E'a' -- '\n'" + strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(text) + "'"
	case 3:
		return m.pick([]string{`"`, `U&"`}) + strings.ReplaceAll(text, `"`, `""`) + `"`
	case 4:
		return "$$" + strings.ReplaceAll(text, "$", "$ ") + "$$"
	default:
		return "$é1$" + text + "$é1$"
	}
}

func (m queryMaker) blank() string {
	switch m.IntN(12) {
	case 0:
		return "--" + strings.NewReplacer("\n", "", "\r", "").Replace(m.trap()) + m.pick([]string{"\n", "\r"})
	case 1:
		inside := strings.NewReplacer("*", " * ").Replace
		return "/* " + inside(m.trap()) + " /* " + inside(m.trap()) + " */ " + inside(m.trap()) + " */"
	}
	return m.pick([]string{" ", "\n", "\t", "\f", "\r\n"})
}

func (m queryMaker) statement(pattern string) (text string) {
	for word := range strings.FieldsSeq(pattern) {
		if word == "?" {
			word = m.quoted()
		} else if m.IntN(2) == 0 {
			word = strings.ToLower(word)
		}
		text += m.blank() + word
	}
	return text
}

func TestPicksKafkaStatementsAndNothingThatOnlyLooksLikeOne(t *testing.T) {
	for _, seed := range sandboxtest.Seeds(t, "1-600") {
		m := queryMaker{rand.New(rand.NewPCG(seed, 0))}
		var query string
		var texts []string
		var isKafka []bool
		for range 1 + m.IntN(4) {
			kafka := m.IntN(3) == 0
			text := m.statement(m.pick(map[bool][]string{true: kafkaStatements, false: plainStatements}[kafka]))
			texts, isKafka, query = append(texts, text), append(isKafka, kafka), query+text+m.blank()+m.pick([]string{";", ";;", "; /**/ ;"})
		}
		if m.IntN(4) == 0 {
			text := " SELECT " + m.pick([]string{"'", `"`, "$b$", "/*"}) + "; SELECT KafkaOffsets() OVER ()"
			texts, isKafka, query = append(texts, text), append(isKafka, false), query+text
		}

		statements := sqlscan.Split(query)
		if !slices.EqualFunc(statements, texts, func(s sqlscan.Statement, text string) bool { return s.Text == text }) {
			t.Fatalf("seed %d: %q was split into %v", seed, query, statements)
		}
		for i, statement := range statements {
			if IsKafka(statement) != isKafka[i] || isKafka[i] && !MayBeKafka([]byte(query)) {
				t.Fatalf("seed %d: %q should be a Kafka statement: %t", seed, statement.Text, isKafka[i])
			}
			if r := newRewrite(statement, nil); !isKafka[i] && (new(Session).expand(t.Context(), r) != nil || r.sql() != statement.Text) {
				t.Fatalf("seed %d: %q became %q", seed, statement.Text, r.sql())
			}
			if at := int(characterAt(query, statement.Start)) - 1; !strings.HasPrefix(string([]rune(query)[at:]), statement.Text) {
				t.Fatalf("seed %d: %q does not start at character %d of %q", seed, statement.Text, at, query)
			}
		}
	}
}

// A client may send anything, and the description of a statement must not panic at it.
func TestSurvivesBrokenStatements(t *testing.T) {
	words := slices.Concat(strings.Fields(strings.Join(kafkaStatements, " ")), traps, []string{"$0", "$99999", "with", "order", "["})
	for _, seed := range sandboxtest.Seeds(t, "1-2000") {
		m := queryMaker{rand.New(rand.NewPCG(seed, 1))}
		parts := strings.Fields(strings.ReplaceAll(m.pick(kafkaStatements), "?", "'a'"))
		for range 1 + m.IntN(3) {
			at := m.IntN(len(parts))
			parts = slices.Replace(parts, at, min(len(parts), at+m.IntN(4)), m.pick(words))
		}
		for _, statement := range sqlscan.Split(strings.Join(parts, " ")) {
			r := newRewrite(statement, nil)
			if r.describing = true; r.command() == nil && new(Session).expand(t.Context(), r) == nil && IsKafka(statement) == (r.sql() == statement.Text) {
				t.Fatalf("seed %d: %q became %q, and IsKafka says %t", seed, statement.Text, r.sql(), IsKafka(statement))
			}
		}
	}
}

// In quadratic time, this would take longer than the tests may.
func TestReadsDeepNesting(t *testing.T) {
	const depth = sqlscan.MaxStatement / 10
	if IsKafka(sqlscan.Statement{Text: "SELECT " + strings.Repeat("mapkeys(", depth) + strings.Repeat(")", depth)}) {
		t.Error("a plain call was picked")
	}
}
