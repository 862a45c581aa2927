package ingest

import (
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

// kinds are values as JSON spells them. A column draws from one kind, or from two.
var kinds = [][]string{
	{"0", "-7", "1700000000000", "9223372036854775807", "123456789012345678901234567890"},
	{"1.50", "-0.001", "1e+30", "3"},
	{"true", "false"},
	{`"007"`, `"+4930123"`, `"555-0100"`, `"12"`},
	{`"2024-02-29"`, `"0001-01-01"`, `"9999-12-31"`},
	{`"2024-01-02T03:04:05Z"`, `"2024-01-02 03:04:05.678+05:30"`, `"2024-01-02T03:04"`, `"2024-01-02"`},
	{`"2023-02-29"`, `"2024-01-02T25:00"`, `"2024-01-02 03:04 GMT+2"`, `"0000-00-00"`, `"2024-01-02"`},
	{`"C:\\new\\"`, `"say \"hi\""`, `"a,b;c|d\te"`, `"two\nlines"`, `"é😀"`, `"\\N"`, `"NaN"`},
	{`{"a": 1}`, `[1, "b"]`, `{}`},
	{"null"},
}

var awkwardNames = []string{
	"id", "ID", "userId", "select", "first name", "a.b", "o'clock", "größe", "xmin", "ctid", "kafka_offset", "__raw__", "vkconf_row", strings.Repeat("long", 20),
}

// TestWhatIsInferredLoads loads random samples with what was worked out from them.
// Only the messages that were made bad may be rejected, and every value must read back as it was sent.
func TestWhatIsInferredLoads(t *testing.T) {
	db := sandboxtest.NewDatabase(t)
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 7))
		names, rows := randomRows(r)
		messages, bad, parameters := spellJSON(r, names, rows), `{"n":`, ""
		if seed%2 == 1 {
			messages, bad, parameters = spellText(r, names, rows), `"never closed`, "null=''"
		}
		bads := 0
		if len(messages) > 4 {
			bads, messages = 1, append(messages, bad)
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			tx, err := db.Conn.Begin(t.Context())
			check(t, err)
			defer pg.Rollback(t.Context(), tx)
			defer func() {
				if t.Failed() {
					t.Logf("the sample: %q", messages)
				}
			}()
			g := newGuess(t, given{ParserParameters: parameters}, messages...)
			d, err := workOut(t, g)
			check(t, err)
			result := loadSample(t, tx, g, d)
			if result.Loaded != int64(len(rows)) || result.Rejected != int64(bads) {
				t.Fatalf("%s(%s): %+v of %d rows: %v", g.parser, g.parameters(), result.Counts, len(rows), result.Rejects)
			}
			for i, name := range names {
				if g.format.Positional() {
					name = numbered(i)
				}
				expectValues(t, tx, d, name, rows, i)
			}
		})
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// randomRows returns rows whose first field, n, counts them.
func randomRows(r *rand.Rand) (names []string, rows [][]string) {
	names, rows = []string{"n"}, make([][]string, 2+r.IntN(30))
	for n := range rows {
		rows[n] = []string{fmt.Sprint(n)}
	}
	for _, i := range r.Perm(len(awkwardNames))[:2+r.IntN(6)] {
		names = append(names, awkwardNames[i])
		values := append([]string{"null"}, kinds[r.IntN(len(kinds))]...)
		if r.IntN(4) == 0 {
			values = append(values, kinds[r.IntN(len(kinds))]...)
		}
		for n := range rows {
			rows[n] = append(rows[n], values[r.IntN(len(values))])
		}
	}
	return names, rows
}

func spellJSON(r *rand.Rand, names []string, rows [][]string) (messages []string) {
	for _, row := range rows {
		var members []string
		for i, value := range row {
			members = append(members, fmt.Sprintf("%q:%s", names[i], value))
		}
		object := fmt.Sprintf([]string{"{%s}", "[{%s}]"}[r.IntN(2)], strings.Join(members, ","))
		if last := len(messages) - 1; last >= 0 && r.IntN(3) == 0 {
			messages[last] += "\n" + object
		} else {
			messages = append(messages, object)
		}
	}
	return messages
}

// plain returns a JSON value as a field of text.
func plain(value string) string {
	text := value
	if value == "null" {
		return ""
	}
	_ = json.Unmarshal([]byte(value), &text) // all but a string stay as they are
	return text
}

func spellText(r *rand.Rand, names []string, rows [][]string) (messages []string) {
	var out bytes.Buffer
	w := csv.NewWriter(&out)
	w.Comma = []rune(",;|\t")[r.IntN(4)]
	hasHeader := r.IntN(2) == 0
	for n, row := range rows {
		if out.Len() == 0 && hasHeader {
			_ = w.Write(names)
		}
		var cells []string
		for _, value := range row {
			cells = append(cells, plain(value))
		}
		_ = w.Write(cells)
		if w.Flush(); n == len(rows)-1 || r.IntN(2) == 0 {
			messages = append(messages, out.String())
			out.Reset()
		}
	}
	return messages
}

type oneRun struct{ run *record.Run }

func (o *oneRun) Next(context.Context) (run *record.Run, err error) {
	if run, o.run = o.run, nil; run == nil {
		err = io.EOF
	}
	return run, err
}

func workOut(t *testing.T, g *guess) (*design, error) {
	unfiltered := slices.Clone(g.sample)
	defer func() { g.sample = unfiltered }()
	if err := g.runOrLoadWhole(t.Context(), tableState{}); err != nil {
		return nil, err
	}
	return g.design(t.Context())
}

// loadSample creates the table t, and loads it.
func loadSample(t *testing.T, tx pgx.Tx, g *guess, d *design) *loader.Result {
	ctx := t.Context()
	quoted := map[string]string{}
	for _, c := range d.columns {
		quoted[c.name] = pg.Name(c.name)
	}
	_, err := tx.Exec(ctx, "SET LOCAL timezone = 'UTC';"+d.sql("t", quoted)+";"+d.marks("t", quoted, "t"))
	check(t, err)
	stored := g.chosen()
	stored.Table.Name = "t"
	spec, err := stored.Spec()
	check(t, err)
	spec.Write = g.spec.Write
	plan, err := loader.Prepare(ctx, tx, spec, loader.Options{})
	check(t, err)
	run := &record.Run{Release: func() {}}
	for i, m := range g.sample {
		run.Messages = append(run.Messages, record.Message{Offset: int64(i), Key: m.key, Value: m.value})
	}
	stream := plan.Start(ctx, &oneRun{run})
	defer stream.Close()
	result, err := stream.Drain(ctx, tx, nil)
	check(t, err)
	return result
}

// expectValues has the server read what was sent as the column's type, and compare.
func expectValues(t *testing.T, tx pgx.Tx, d *design, name string, rows [][]string, position int) {
	stored, sqlType := "__raw__ ->> "+pg.Literal(name), "text"
	if i := d.find(name); i >= 0 && loader.FilledType(name) == "" {
		stored, sqlType = pg.Name(d.columns[i].name), d.columns[i].sqlType
	}
	var sent []string
	for _, row := range rows {
		value := row[position]
		switch {
		case value == "null":
			value = ""
		case sqlType == "jsonb":
		case value == "1e+30" && strings.HasPrefix(stored, "__raw__"):
			return // jsonb spells it out
		default:
			value = plain(value)
		}
		if isCode := strings.HasPrefix(value, "00") && !strings.Contains(value, "-") || strings.HasPrefix(value, "+"); isCode && sqlType != "text" {
			t.Errorf("%s is %s, and holds %s", name, sqlType, value)
		}
		sent = append(sent, value)
	}
	var differing string
	check(t, tx.QueryRow(t.Context(), fmt.Sprintf(`
		SELECT coalesce(string_agg(format('%%L for %%L', %[1]s, sent), '; '), '')
		FROM t JOIN unnest($1::text[]) WITH ORDINALITY AS given (sent, place) ON place = %[3]s + 1
		WHERE %[1]s IS DISTINCT FROM nullif(sent, '')::%[2]s`, stored, sqlType, d.columns[0].name), sent).Scan(&differing))
	if differing != "" {
		t.Errorf("%s %s holds %s", name, sqlType, differing)
	}
}
