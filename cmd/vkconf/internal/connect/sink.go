package connect

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/vkconf/vkconf/loadspec"
)

// sink is a connector's own settings, under one set of names for both sinks.
type sink struct {
	reader
	worker     reader
	isDebezium bool

	tableFormat, schema string
	// folds is true if it writes names without quotes, so that PostgreSQL puts them in lower case.
	folds                       bool
	upserts, deletes, truncates bool
	evolves                     bool
	keyMode                     string
	keyFields                   []string
	// include and exclude are fields, which for Debezium's sink may each have a topic and a colon before them.
	include, exclude []string
	zone             string

	// These are the settings that gave some of the above.
	tableKey, keyModeKey, keyFieldsKey, zoneKey, evolveKey string
}

func readSink(connector, worker reader) (*sink, error) {
	s := &sink{reader: connector, worker: worker}
	switch s.text("connector.class", "") {
	case "io.debezium.connector.jdbc.JdbcSinkConnector":
		s.readDebezium()
	case "io.confluent.connect.jdbc.JdbcSinkConnector":
		s.readConfluent()
	default:
		return nil, errors.New("connector.class must be io.confluent.connect.jdbc.JdbcSinkConnector or io.debezium.connector.jdbc.JdbcSinkConnector")
	}
	s.upserts = s.choice("insert.mode", "insert", "upsert") == "upsert"
	s.deletes = s.isOn("delete.enabled")
	s.keyFields = s.list(s.keyFieldsKey)
	s.tableFormat, s.zone = s.text(s.tableKey, "${topic}"), s.text(s.zoneKey, "UTC")
	if _, err := time.LoadLocation(s.zone); err != nil || s.isDebezium && !s.isUTC() {
		s.refuse(s.zoneKey, "%s cannot be translated, only UTC", s.zone)
	}
	switch {
	case s.keyMode == "none" && s.upserts:
		s.refuse(s.keyModeKey, "an upsert needs a key")
	case s.deletes && (s.keyMode == "none" || s.keyMode == "kafka"):
		s.refuse("delete.enabled", "it needs the key mode record_key")
	case s.deletes && !s.upserts && strings.EqualFold(s.text("errors.tolerance", ""), "all"):
		s.refuse("insert.mode", "with delete.enabled it becomes an upsert, which would store the repeats of a key that errors.tolerance drops")
	}
	s.readURL()
	return s, nil
}

func (s *sink) isUTC() bool { return s.zone == "UTC" || s.zone == "Etc/UTC" || s.zone == "GMT" }

func (s *sink) readConfluent() {
	s.tableKey, s.keyModeKey, s.keyFieldsKey, s.zoneKey = "table.name.format", "pk.mode", "pk.fields", "db.timezone"
	s.keyMode = s.choice(s.keyModeKey, "none", "kafka", "record_key", "record_value")
	s.folds = s.choice("quote.sql.identifiers", "always", "never") == "never"
	s.evolveKey = "auto.evolve"
	s.evolves, s.include = s.isOn(s.evolveKey), s.list("fields.whitelist")
	s.choice("dialect.name", "PostgreSqlDatabaseDialect")
	s.noteDefaults(s.reader)
}

func (s *sink) readDebezium() {
	s.isDebezium, s.keyModeKey, s.keyFieldsKey = true, "primary.key.mode", "primary.key.fields"
	s.tableKey, s.zoneKey = s.either("collection.name.format", "table.name.format"), s.either("use.time.zone", "database.time_zone")
	s.keyMode = s.choice(s.keyModeKey, "none", "kafka", "record_key", "record_value")
	s.folds, s.truncates = !s.isOn("quote.identifiers"), s.isOn("truncate.enabled")
	s.evolveKey = "schema.evolution"
	s.evolves = s.choice(s.evolveKey, "none", "basic", "validate-only") == "basic"
	if s.include, s.exclude = s.list("field.include.list"), s.list("field.exclude.list"); len(s.exclude) > 0 {
		s.include = nil
	}
	s.choice(s.either("collection.naming.strategy", "table.naming.strategy"),
		"io.debezium.sink.naming.DefaultCollectionNamingStrategy", "io.debezium.connector.jdbc.naming.DefaultTableNamingStrategy")
	s.choice("column.naming.strategy", "io.debezium.connector.jdbc.naming.DefaultColumnNamingStrategy")
	s.choice("collection.table.format", "${table}")
	s.choice("hibernate.dialect", "org.hibernate.dialect.PostgreSQLDialect")
}

// either returns the name under which a setting is given, if it has an older one too.
func (r reader) either(name, older string) string {
	if r.text(older, ""); r.has(older) && !r.has(name) {
		return older
	}
	return name
}

// noteDefaults warns of the one thing that a sink does by default, and vkconf does not.
func (s *sink) noteDefaults(r reader) {
	if !r.isOff("replace.null.with.default") {
		s.warn("under replace.null.with.default, Connect stores a field's default for a null, if its schema has one; vkconf stores NULL")
	}
}

var currentSchema = regexp.MustCompile(`[?&]currentSchema=([^&]*)`)

// readURL takes only the schema from the database's address, and quotes none of it.
func (s *sink) readURL() {
	address := strings.TrimSpace(s.values["connection.url"])
	if strings.HasPrefix(address, "jdbc:") && !strings.Contains(strings.SplitN(address, "//", 2)[0], ":postgresql:") {
		s.refuse("connection.url", "the database is not PostgreSQL")
	}
	found := currentSchema.FindStringSubmatch(address)
	if found == nil {
		if provided.MatchString(address) {
			s.warn("connection.url comes from a config provider; if it sets currentSchema, add that schema to each table")
		}
		return
	}
	path, err := url.QueryUnescape(found[1])
	first, _, _ := strings.Cut(path, ",")
	if err == nil {
		s.schema, err = loadspec.ParseName(first)
	}
	if err != nil {
		s.refuse("connection.url", "its currentSchema is not a schema's name")
	}
}

// table returns the table for a topic, after any routing.
func (s *sink) table(topic string) loadspec.Table {
	if s.isDebezium {
		topic = strings.ReplaceAll(topic, ".", "_")
	}
	name := strings.ReplaceAll(s.tableFormat, "${topic}", topic)
	if strings.Contains(name, "${source.") {
		s.refuse(s.tableKey, "a table cannot be named after each event's source; to copy all of a connector's tables, use vkconf mirror")
	}
	parts := strings.Split(name, ".")
	for i, part := range parts {
		if parts[i] = s.name(part); len(part) > 2 && part[0] == '"' && part[len(part)-1] == '"' {
			parts[i] = part[1 : len(part)-1]
		}
	}
	// The first of three parts is the database.
	table := loadspec.Table{Schema: s.schema, Name: parts[len(parts)-1]}
	if len(parts) > 1 {
		table.Schema = parts[len(parts)-2]
	}
	table, err := loadspec.ParseTable(table.Quoted())
	if err != nil || len(parts) > 3 {
		s.refuse(s.tableKey, "it gives %s, which is no table's name", name)
	}
	return table
}

// name returns what a table or a field's column is called in the catalog.
func (s *sink) name(text string) string {
	if s.folds {
		return strings.ToLower(text)
	}
	return text
}
