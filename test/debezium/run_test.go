//go:build apache

// Package debezium loads what Debezium's real connectors send, and compares each value with its source.
package debezium

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/test/debeziumtest"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

// modes are a connector's settings.
type modes struct {
	time, decimal, binary, hstore, interval string
	schemas, sourceTypes                    bool
	// defaults leaves the converter's replace.null.with.default and MariaDB's unsigned mode as they come.
	defaults bool
}

func (m modes) String() string {
	return fmt.Sprintf("%s,%s,%s,schemas=%v", m.time, m.decimal, m.binary, m.schemas)
}

func (m modes) settings() map[string]string {
	settings := map[string]string{
		"time.precision.mode": m.time, "decimal.handling.mode": m.decimal, "binary.handling.mode": m.binary, "skipped.operations": "none",
	}
	if m.hstore != "" {
		settings["hstore.handling.mode"], settings["interval.handling.mode"] = m.hstore, m.interval
	}
	if m.sourceTypes {
		settings["column.propagate.source.type"] = ".*"
	}
	if !m.defaults {
		settings["bigint.unsigned.handling.mode"] = "precise"
	}
	for _, converter := range []string{"key.converter", "value.converter"} {
		settings[converter] = "org.apache.kafka.connect.json.JsonConverter"
		settings[converter+".schemas.enable"] = strconv.FormatBool(m.schemas)
		settings[converter+".replace.null.with.default"] = strconv.FormatBool(m.defaults)
	}
	return settings
}

// parameters are those that docs/debezium.md asks for.
func (m modes) parameters() string {
	parameters := "envelope=debezium"
	if m.binary != "bytes" || !m.schemas {
		parameters += ",binary_handling_mode=" + m.binary
	}
	if !m.schemas {
		parameters += ",decimal_handling_mode=" + m.decimal + ",time_precision_mode=" + m.time
	}
	if !m.schemas && m.interval != "" {
		parameters += ",interval_handling_mode=" + m.interval
	}
	return parameters
}

// capture is what one connector has sent.
type capture struct {
	modes
	connector *debeziumtest.Connector
	// namespace is in the topics' names, and is the schema of the tables that hold the source's values.
	namespace string
	tables    []string
	losses    []loss
}

// load is one run of vkconf, whose tables and config are in schemas of its own.
type load struct {
	*capture
	t       *testing.T
	db      *sandboxtest.Database
	program string
	schema  string
	tables  []string
}

func (l *load) vkconf(args ...string) {
	l.t.Helper()
	command := exec.CommandContext(l.t.Context(), l.program, append(args, "--config-schema", l.schema+"_config")...)
	command.Env = append(os.Environ(), "DATABASE_URL="+l.db.URL)
	if output, err := command.CombinedOutput(); err != nil {
		l.t.Fatalf("vkconf %q: %v\n%s", args, err, output)
	}
}

func (l *load) brokers() string { return strings.Join(sandboxtest.Brokers(l.t), ",") }

// intoOwnTypes loads each topic into a table like its source.
func (l *load) intoOwnTypes(parameters string) {
	l.vkconf("scheduler", "--create")
	for _, table := range l.tables {
		l.db.Exec(fmt.Sprintf(`CREATE TABLE %[1]s.%[2]q (LIKE %[3]s.%[2]q INCLUDING DEFAULTS INCLUDING GENERATED INCLUDING INDEXES);
			SELECT %[1]s_config.create_pipeline('%[2]s', '%[4]s', '%[5]s.%[3]s.%[2]s', '%[1]s.%[2]q', parser_parameters => '%[6]s')`,
			l.schema, table, l.namespace, l.brokers(), l.connector.Name, parameters))
	}
	l.vkconf("launch", "--stop-on-eof")
}

// intoNewTables has ingest make the tables.
func (l *load) intoNewTables() {
	args := []string{"ingest", "--brokers", l.brokers(), "--stop-on-eof", "--table-format", l.schema + `."$1"`,
		"--topic-pattern", fmt.Sprintf(`%s\.%s\.(%s)`, l.connector.Name, l.namespace, strings.Join(l.tables, "|"))}
	if l.binary != "bytes" {
		args = append(args, "--parser-parameters", "binary_handling_mode="+l.binary)
	}
	l.vkconf(args...)
}

const missing = "no row"

// differences returns what is stored for each value that differs, by "table.column source's value".
// A row that is missing shows in its columns other than the key that are not null.
func (l *load) differences() map[string]string {
	found := map[string]string{}
	for _, table := range l.tables {
		key := l.db.Query(fmt.Sprintf(`SELECT string_agg(quote_ident(attname), ',') FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)
			WHERE indisprimary AND indrelid = '%s.%q'::regclass`, l.namespace, table))
		source, target := fmt.Sprintf("%s.%q", l.namespace, table), fmt.Sprintf("%s.%q", l.schema, table)
		target = l.db.Query(fmt.Sprintf("SELECT coalesce(to_regclass('%s'), to_regclass(lower('%[1]s')))", target)) // as ingest names it
		converted := fmt.Sprintf(`%s."converted %s"`, l.schema, table)
		l.db.Exec(fmt.Sprintf("CREATE VIEW %s AS SELECT %s FROM %s", converted, l.asSourceTypes(source, target), target))
		rows := l.db.Query(fmt.Sprintf(`
			WITH pairs AS (SELECT hstore(source_row) AS sent, hstore(target_row) AS stored, target_row IS NULL AS lost
					FROM %[1]s source_row FULL JOIN %[2]s target_row USING (%[3]s))
			SELECT name || ' ' || coalesce(left(sent -> name, 50), 'NULL'), CASE WHEN lost THEN '%[4]s' ELSE coalesce(left(stored -> name, 50), 'NULL') END
			FROM pairs, skeys(hstore(NULL::%[1]s)) name
			WHERE sent -> name IS DISTINCT FROM stored -> name AND (NOT lost OR quote_ident(name) <> ALL (string_to_array('%[3]s', ',')))`,
			source, converted, key, missing))
		for row := range strings.Lines(rows) {
			value, stored, _ := strings.Cut(strings.TrimSuffix(row, "\n"), "|")
			if earlier, ok := found[table+"."+value]; ok && earlier != stored {
				stored = earlier + " or " + stored
			}
			found[table+"."+value] = stored
		}
	}
	return found
}

// asSourceTypes lists the target's columns, converted where ingest has chosen another type.
func (l *load) asSourceTypes(source, target string) string {
	return l.db.Query(fmt.Sprintf(`
		SELECT string_agg(format(CASE
			WHEN (s.atttypid, s.atttypmod) = (t.atttypid, t.atttypmod) THEN '%%I'
			WHEN (s.atttypid, t.atttypid) = ('hstore'::regtype, 'jsonb'::regtype) THEN '(SELECT hstore(array_agg(key), array_agg(value)) FROM jsonb_each_text(%%I))'
			WHEN t.atttypid = 'boolean'::regtype THEN '%%I::int::%%s'
			ELSE '%%I::text::%%s' END, t.attname, format_type(s.atttypid, s.atttypmod)) || format(' AS %%I', s.attname), ', ')
		FROM pg_attribute s LEFT JOIN pg_attribute t ON t.attrelid = '%s'::regclass AND lower(t.attname) = lower(s.attname)
		WHERE s.attrelid = '%s'::regclass AND s.attnum > 0 AND NOT s.attisdropped`, target, source))
}

// loss is something that a connector does not send, in the modes for which when is true.
type loss struct {
	why  string
	when func(modes) bool
	// stored has what the target holds instead, in the form of [load.differences].
	stored map[string]string
}

func always(modes) bool { return true }

// expected returns the differences that the losses cause in the load's tables. A later loss overrides an earlier one.
func (l *load) expected(more ...loss) map[string]string {
	want := map[string]string{}
	for _, loss := range slices.Concat(l.losses, more) {
		if loss.when(l.modes) {
			maps.Copy(want, loss.stored)
		}
	}
	maps.DeleteFunc(want, func(value, _ string) bool {
		table, _, _ := strings.Cut(value, ".")
		return !slices.Contains(l.tables, table)
	})
	return want
}

// expectEqual fails at any difference but those listed, and at any of those that is not there.
func (l *load) expectEqual(more ...loss) {
	l.t.Helper()
	got, want := l.differences(), l.expected(more...)
	for value, stored := range got {
		if want[value] != stored {
			l.t.Errorf("%q: %q is not a known loss", value, stored)
		}
	}
	for value := range want {
		if _, differs := got[value]; !differs {
			l.t.Errorf("%s is no longer lost", value)
		}
	}
	if l.t.Failed() {
		l.t.Log("rejected:\n", l.reasons("true"))
	}
}

// expectNoMisread allows rows to be rejected, for a reason that names the setting.
func (l *load) expectNoMisread() {
	l.t.Helper()
	want := l.expected()
	for value, stored := range l.differences() {
		if stored != missing && want[value] != stored {
			l.t.Errorf("%s is misread as %s", value, stored)
		}
	}
	if unhelpful := l.reasons(`rejected_reason !~ '_mode|0000-00-00'`); unhelpful != "" {
		l.t.Errorf("these reasons name no setting:\n%s", unhelpful)
	}
}

func (l *load) reasons(condition string) string {
	return l.db.Query(fmt.Sprintf("SELECT DISTINCT rejected_reason FROM %s_config.stream_rejects WHERE %s", l.schema, condition))
}
