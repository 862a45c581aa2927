package column

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

// refused stands in a result for a refusal, by the encoder or by the server.
const refused = "<refused>"

// server holds encoders to a real PostgreSQL.
type server struct {
	*sandboxtest.Database
	tables map[string]string
	types  map[string]*Type
}

func newServer(t *testing.T, statements ...string) *server {
	// A row's input function hands each field to its own, with the modifier.
	const input = `CREATE FUNCTION input(spelling text, r anyelement) RETURNS text LANGUAGE plpgsql AS $$
		DECLARE parsed ALIAS FOR r;
		BEGIN
			parsed := '(0,"' || replace(replace(spelling, '\', '\\'), '"', '\"') || '")';
			RETURN format('%s', parsed.v);
		EXCEPTION WHEN OTHERS THEN RETURN '` + refused + `';
		END $$`
	db := sandboxtest.NewDatabase(t, append(statements, input)...)
	return &server{db, map[string]string{}, map[string]*Type{}}
}

// column makes a table whose column v has the type, and describes that type.
func (s *server) column(t *testing.T, sqlType string) (table string, described *Type) {
	t.Helper()
	if s.tables[sqlType] == "" {
		table = fmt.Sprint("t", len(s.tables))
		s.Exec("CREATE TABLE " + table + " (i int, v " + sqlType + ")")
		s.tables[sqlType], s.types[sqlType] = table, s.attributes(t, "'"+table+"'::regclass")[1].Type
	}
	return s.tables[sqlType], s.types[sqlType]
}

func (s *server) attributes(t *testing.T, relation string) (fields []Attribute) {
	t.Helper()
	for line := range strings.Lines(s.Query("SELECT attname, ' ', atttypid, ' ', atttypmod FROM pg_attribute WHERE attnum > 0 AND attrelid = " + relation + " ORDER BY attnum")) {
		var name string
		var oid uint32
		var modifier int32
		_, err := fmt.Sscan(strings.ReplaceAll(line, "|", ""), &name, &oid, &modifier)
		must(t, err)
		fields = append(fields, Attribute{name, s.describe(t, oid, modifier)})
	}
	return fields
}

func (s *server) describe(t *testing.T, oid uint32, modifier int32) *Type {
	t.Helper()
	described := &Type{OID: oid, Modifier: modifier}
	var element, relation, bound uint32
	var delimiter string
	must(t, s.Conn.QueryRow(t.Context(), fmt.Sprintf(`
		SELECT format_type(oid, %d), CASE typcategory WHEN 'A' THEN typelem ELSE 0 END, typdelim::text, typrelid,
			coalesce((SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)), 0)
		FROM pg_type t WHERE oid = %d`, modifier, oid)).Scan(&described.Name, &element, &delimiter, &relation, &bound))
	switch {
	case element != 0:
		described.Element, described.Delimiter = s.describe(t, element, modifier), delimiter[0]
	case relation != 0:
		described.Fields = s.attributes(t, fmt.Sprint(relation))
	case bound != 0:
		described.Bound = s.describe(t, bound, -1)
	}
	return described
}

// follow sets the session as a load does.
func (s *server) follow(rules record.Rules) {
	order := "MDY"
	if rules.DateOrder == record.DayFirst {
		order = "DMY"
	}
	s.Exec(fmt.Sprintf("SET timezone = '%s'; SET datestyle = 'ISO, %s'", rules.Zone, order))
}

// each returns an expression's value for every text, which it names s.
func (s *server) each(t *testing.T, expression string, texts []string) (values []string) {
	t.Helper()
	query := "SELECT coalesce(array_agg(" + expression + " ORDER BY n), '{}') FROM unnest($1::text[]) WITH ORDINALITY u(s, n)"
	must(t, s.Conn.QueryRow(t.Context(), query, texts).Scan(&values))
	return values
}

// input returns what the type's input function makes of each text.
func (s *server) input(t *testing.T, sqlType string, texts []string) []string {
	t.Helper()
	table, _ := s.column(t, sqlType)
	return s.each(t, "input(s, NULL::"+table+")", texts)
}

// result is what became of one value.
type result struct {
	stored  string // as the server prints it, or NULL, or refused
	outcome Outcome
	err     error // the encoder's refusal
}

// load encodes the values, and stores them by binary COPY or by text input, as their outcomes say.
func (s *server) load(t *testing.T, sqlType string, rules record.Rules, format string, values []record.Value) []result {
	t.Helper()
	table, described := s.column(t, sqlType)
	encode, err := New(described, rules, format)
	must(t, err)
	results := make([]result, len(values))
	stream := []byte("PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00")
	var texts []string
	var copied, converted []*result
	for i := range values {
		r := &results[i]
		var form []byte
		form, r.outcome, r.err = checkedEncode(t, encode, &values[i])
		switch {
		case r.err != nil:
			r.stored = refused
		case r.outcome&Null != 0:
			r.stored = "NULL"
		case r.outcome&ForServer != 0:
			texts, converted = append(texts, string(form)), append(converted, r)
		case !HasBinary(described):
			t.Fatalf("%s has no binary form, yet got one", sqlType)
		default:
			stream = binary.BigEndian.AppendUint32(append(stream, 0, 2, 0, 0, 0, 4), uint32(i))
			stream = append(binary.BigEndian.AppendUint32(stream, uint32(len(form))), form...)
			copied = append(copied, r)
		}
	}
	s.follow(rules)
	if _, err := s.Conn.PgConn().CopyFrom(t.Context(), bytes.NewReader(stream), "COPY "+table+" FROM STDIN (FORMAT binary)"); err != nil {
		t.Fatalf("the server refused a binary %s: %#v", sqlType, err)
	}
	var stored []string
	must(t, s.Conn.QueryRow(t.Context(), "WITH d AS (DELETE FROM "+table+" RETURNING *) SELECT array_agg(format('%s', v) ORDER BY i) FROM d").Scan(&stored))
	for i, r := range copied {
		r.stored = stored[i]
	}
	for i, text := range s.input(t, sqlType, texts) {
		converted[i].stored = text
	}
	return results
}

// checkedEncode holds one call to the contract of an [Encoder].
func checkedEncode(t *testing.T, encode Encoder, v *record.Value) ([]byte, Outcome, error) {
	t.Helper()
	const before = "earlier columns"
	original := bytes.Clone(v.Bytes)
	buf, outcome, err := encode(append(make([]byte, 0, 64), before...), v)
	form, kept := bytes.CutPrefix(buf, []byte(before))
	isText := func(s string) bool { return utf8.ValidString(s) && !strings.Contains(s, "\x00") }
	switch {
	case !kept || len(form) > 0 && (err != nil || outcome&Null != 0):
		t.Fatalf("%q left the buffer as %q, with error %v", v.Bytes, buf, err)
	case !bytes.Equal(v.Bytes, original):
		t.Fatalf("%q was changed to %q", original, v.Bytes)
	case err != nil && !isText(err.Error()):
		t.Fatalf("the reason %q cannot be stored", err)
	case err == nil && outcome&ForServer != 0 && !isText(string(form)):
		t.Fatalf("the text %q cannot be sent", form)
	}
	return form, outcome, err
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var utc = record.Rules{Zone: time.UTC}

func in(t testing.TB, zone string) record.Rules {
	t.Helper()
	location, err := time.LoadLocation(zone)
	must(t, err)
	return record.Rules{Zone: location}
}

func text(s string) record.Value   { return record.Value{Kind: record.Text, Bytes: []byte(s)} }
func str(s string) record.Value    { return record.Value{Kind: record.String, Bytes: []byte(s)} }
func number(s string) record.Value { return record.Value{Kind: record.Number, Bytes: []byte(s)} }
func nested(s string) record.Value { return record.Value{Kind: record.Nested, Bytes: []byte(s)} }
func raw(s string) record.Value    { return record.Value{Kind: record.Bytes, Bytes: []byte(s)} }
func whole(n int64) record.Value   { return record.Value{Kind: record.Int, Int: n} }

func scaled(unscaled string, scale int32) record.Value {
	return record.Value{Kind: record.Decimal, Bytes: []byte(unscaled), Scale: scale}
}

func timed(kind record.Kind, n int64, unit record.Unit) record.Value {
	return record.Value{Kind: kind, Int: n, Unit: unit}
}
