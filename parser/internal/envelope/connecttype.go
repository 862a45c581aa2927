package envelope

import (
	"cmp"
	"strings"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/parser/record/sqltype"
)

// Connector is the kind of database that a change event is from. The zero Connector is any other, or unknown.
type Connector uint8

const (
	fromPostgres Connector = iota + 1
	fromMySQL
)

// ConnectorOf goes by the name of the schema of an event's source.
func ConnectorOf(source string) Connector {
	switch source {
	case "io.debezium.connector.postgresql.Source":
		return fromPostgres
	case "io.debezium.connector.mysql.Source", "io.debezium.connector.mariadb.Source":
		return fromMySQL
	default:
		return 0
	}
}

var plainTypes = map[string]sqltype.Type{
	"int8": sqltype.Smallint, "int16": sqltype.Smallint, "int32": sqltype.Integer, "int64": sqltype.Bigint,
	"float": sqltype.Real, "float32": sqltype.Real, "double": sqltype.Double, "float64": sqltype.Double,
	"boolean": sqltype.Boolean, "string": sqltype.Text, "bytes": sqltype.Bytea,
}

// namedTypes are those whose [Meaning] does not give their type.
var namedTypes = map[string]sqltype.Type{
	"io.debezium.time.IsoDate":                  sqltype.Date,
	"io.debezium.time.StructuredDate":           sqltype.Date,
	"io.debezium.time.IsoTime":                  sqltype.Time,
	"io.debezium.time.StructuredTime":           sqltype.Time,
	"io.debezium.time.ZonedTime":                sqltype.Timetz,
	"io.debezium.time.StructuredZonedTime":      sqltype.Timetz,
	"io.debezium.time.IsoTimestamp":             sqltype.Timestamp,
	"io.debezium.time.StructuredTimestamp":      sqltype.Timestamp,
	"io.debezium.time.ZonedTimestamp":           sqltype.Timestamptz,
	"io.debezium.time.StructuredZonedTimestamp": sqltype.Timestamptz,
	"io.debezium.time.Interval":                 sqltype.Interval,
	"io.debezium.time.MicroDuration":            sqltype.Interval,
	"io.debezium.time.NanoDuration":             sqltype.Interval,
	"io.debezium.time.StructuredDuration":       sqltype.Interval,
	"io.debezium.time.Year":                     sqltype.Smallint,

	"io.debezium.data.Json":               sqltype.JSONB,
	"io.confluent.connect.jdbc.data.Json": sqltype.JSONB,
	"io.debezium.data.Uuid":               sqltype.UUID,
	"io.debezium.data.Xml":                sqltype.XML,
	"io.debezium.data.Ltree":              sqltype.Ltree,
	"io.debezium.data.Tsvector":           sqltype.TSVector,
	"io.debezium.data.FloatVector":        sqltype.Vector,
	"io.debezium.data.SparseDoubleVector": sqltype.Sparsevec,
	"io.debezium.data.geometry.Geometry":  sqltype.Geometry,
	"io.debezium.data.geometry.Geography": sqltype.Geography,
	"io.debezium.data.geometry.Point":     sqltype.Geometry,
	"io.debezium.data.geometry.Circle":    sqltype.Circle,
	"io.debezium.data.geometry.Line":      sqltype.Line,
}

// postgresTypes are the names that mean something narrower in PostgreSQL's events.
var postgresTypes = map[string]sqltype.Type{
	"io.debezium.data.geometry.Point": sqltype.Point,
	"io.debezium.data.DoubleVector":   sqltype.Vector,
	"io.debezium.data.FloatVector":    sqltype.Halfvec,
}

// SQLType returns the source column's type, as far as the schema tells it, or the one that holds its values in PostgreSQL.
func (c *ConnectType) SQLType(from Connector) sqltype.Type {
	length, sized := c.parameter("__debezium.source.column.length")
	scale, scaled := c.parameter("__debezium.source.column.scale")
	t := c.typeByName(from)
	if exact := sqltype.Named(c.sourceType()); from == fromPostgres && exact.Known() {
		t = exact
	} else if from != fromPostgres {
		t = c.foreignType(t)
	}
	if c.Items != nil && c.Items.Meaning().Kind == record.Timestamp { // which have no source type to say otherwise
		t = sqltype.Timestamptz.Array()
	}
	switch t.Element() {
	case sqltype.Time, sqltype.Timetz, sqltype.Timestamp, sqltype.Timestamptz, sqltype.Interval:
		if from == fromPostgres && scaled && scale < 6 {
			return t.Sized(scale)
		}
	case sqltype.Numeric:
		if sized && scaled {
			return t.Scaled(length, scale)
		}
	case sqltype.Varchar, sqltype.Char, sqltype.Bit, sqltype.Varbit:
		if sized {
			return t.Sized(length)
		}
	}
	return t
}

func (c *ConnectType) typeByName(from Connector) sqltype.Type {
	if t, ok := postgresTypes[c.Name]; ok && from == fromPostgres {
		return t
	}
	meaning := c.Meaning()
	switch t := cmp.Or(namedTypes[c.Name], meaning.Kind.Type(), plainTypes[c.Type]); {
	case t == sqltype.Time && from == fromMySQL: // whose TIME reaches 838 hours, and may be negative
		return sqltype.Interval
	case c.Name == bitString && from == fromMySQL:
		return sqltype.Bit.Sized(int(meaning.Scale))
	case c.Name == FixedDecimal:
		precision, _ := c.parameter("connect.decimal.precision")
		return t.Scaled(precision, int(meaning.Scale))
	case t.Known():
		return t
	case c.Items != nil && c.Items.Items == nil && (c.Items.Name != "" || plainTypes[c.Items.Type].Known()):
		if element := c.Items.typeByName(from); element != sqltype.JSONB || c.Items.Type == "string" {
			return element.Array()
		}
	}
	return sqltype.JSONB
}

// foreignType uses the source type of another database where a mode has hidden it.
func (c *ConnectType) foreignType(byName sqltype.Type) sqltype.Type {
	name, _, _ := strings.Cut(c.sourceType(), " ")
	switch isText := byName == sqltype.Text; {
	case c.isUnsignedBigint():
		return sqltype.Numeric.Scaled(20, 0)
	case (isText || byName == sqltype.Double) && (name == "DECIMAL" || name == "NUMERIC" || name == "NUMBER"):
		return sqltype.Numeric
	case isText && (strings.HasSuffix(name, "BINARY") || strings.HasSuffix(name, "BLOB")):
		return sqltype.Bytea
	case isText && (name == "CHAR" || name == "VARCHAR"):
		return sqltype.Varchar
	default:
		return byName
	}
}
