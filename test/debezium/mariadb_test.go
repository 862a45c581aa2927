//go:build apache

package debezium

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/vkconf/vkconf/test/debeziumtest"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// mariaColumn is a column of MariaDB's, with the column that holds its values in PostgreSQL.
type mariaColumn struct {
	name, source, target string
	// read spells the source's value as PostgreSQL reads it, if MariaDB does not.
	read   string
	values []string
}

const (
	readBytes    = `concat('\\x', hex(?))`
	readGeometry = `concat('SRID=', ST_SRID(?), ';', ST_AsText(?))`
)

var mariaColumns = []mariaColumn{
	{"bool", "BOOLEAN", "boolean", "", []string{"true", "false"}},
	{"i1", "TINYINT", "smallint", "", []string{"-128"}},
	{"u1", "TINYINT UNSIGNED", "smallint", "", []string{"255"}},
	{"i2", "SMALLINT", "smallint", "", []string{"-32768"}},
	{"u2", "SMALLINT UNSIGNED", "integer", "", []string{"65535"}},
	{"i3", "MEDIUMINT", "integer", "", []string{"-8388608"}},
	{"u3", "MEDIUMINT UNSIGNED", "integer", "", []string{"16777215"}},
	{"i4", "INT", "integer", "", []string{"-2147483648"}},
	{"u4", "INT UNSIGNED ZEROFILL", "bigint", "", []string{"4294967295"}},
	{"i8", "BIGINT", "bigint", "", []string{"-9223372036854775808"}},
	{"u8", "BIGINT UNSIGNED", "numeric(20,0)", "", []string{"7", "18446744073709551615"}},
	{"n", "DECIMAL(30,10)", "numeric(30,10)", "", []string{"-1.5", "12345678901234567890.0123456789"}},
	{"n0", "DECIMAL(4,0)", "numeric(4,0)", "", []string{"1234"}},
	{"f4", "FLOAT", "real", "", []string{"0.1"}},
	{"f8", "DOUBLE", "double precision", "", []string{"1e308", "0.1"}},
	{"b1", "BIT(1)", "bit(1)", "bin(?)", []string{"b'1'", "b'0'"}},
	{"b12", "BIT(12)", "bit(12)", "lpad(bin(?), 12, '0')", []string{"b'101000000011'", "b'1'", "b'0'"}},
	{"b64", "BIT(64)", "bit(64)", "lpad(bin(?), 64, '0')", []string{"0x8000000000003031"}},
	{"c", "CHAR(4)", "character(4)", "", []string{"'é'"}},
	{"vc", "VARCHAR(10)", "varchar(10)", "", []string{"'東京 😀'", "''"}},
	{"latin", "VARCHAR(10) CHARACTER SET latin1", "varchar(10)", "", []string{"'café €'"}},
	{"txt1", "TINYTEXT", "text", "", []string{`'a"b'`}},
	{"txt2", "TEXT", "text", "", []string{"'1234'"}},
	{"txt3", "MEDIUMTEXT", "text", "", []string{"'m'"}},
	{"txt4", "LONGTEXT", "text", "", []string{"repeat('l', 70000)"}},
	{"bin", "BINARY(4)", "bytea", readBytes, []string{"0x00ff"}},
	{"vbin", "VARBINARY(10)", "bytea", readBytes, []string{"0x3130", "''"}},
	{"blob1", "TINYBLOB", "bytea", readBytes, []string{"0xfbff"}},
	{"blob2", "BLOB", "bytea", readBytes, []string{"0x00"}},
	{"blob3", "MEDIUMBLOB", "bytea", readBytes, []string{"0x01"}},
	{"blob4", "LONGBLOB", "bytea", readBytes, []string{"0xdeadbeef"}},
	{"e", "ENUM('small','a,b')", "text", "", []string{"'small'", "'a,b'"}},
	{"s", "SET('x','y','z')", "text", "", []string{"'x,z'", "''"}},
	{"j", "JSON", "jsonb", "", []string{`'{"a": [1, 2.50]}'`, `'["s"]'`}},
	{"j_scalar", "JSON", "text", "", []string{`'"s"'`}}, // MariaDB's JSON is a LONGTEXT, so jsonb would quote this again
	{"y", "YEAR", "smallint", "", []string{"1901", "2155"}},
	{"d", "DATE", "date", "", []string{"'2024-02-29'", "'1000-01-01'", "'9999-12-31'", "'0000-00-00'"}},
	{"t", "TIME", "interval", "", []string{"'01:02:03'", "'838:59:59'", "'-838:59:59'"}},
	{"t6", "TIME(6)", "interval", "", []string{"'23:59:59.999999'", "'-01:00:00.5'", "'-00:00:00.5'"}},
	{"dt", "DATETIME", "timestamp(0)", "", []string{"'2024-01-02 03:04:05'", "'1000-01-01 00:00:00'", "'0000-00-00 00:00:00'"}},
	{"dt3", "DATETIME(3)", "timestamp(3)", "", []string{"'1969-12-31 23:59:59.999'"}},
	{"dt6", "DATETIME(6)", "timestamp(6)", "", []string{"'2024-01-02 03:04:05.678901'", "'9999-12-31 23:59:59'"}},
	{"ts", "TIMESTAMP(6) NULL", "timestamptz", "", []string{"'2024-01-02 03:04:05.678901'", "'0000-00-00 00:00:00'"}},
	{"g", "GEOMETRY", "geometry", readGeometry, []string{"ST_GeomFromText('LINESTRING(0 0,1 1)', 3857)"}},
	{"g_point", "POINT", "geometry", readGeometry, []string{"ST_GeomFromText('POINT(2.35 48.85)', 4326)", "Point(1, 2)"}},
	{"g_line", "LINESTRING", "geometry", readGeometry, []string{"ST_GeomFromText('LINESTRING(0 0,1 1)')"}},
	{"g_polygon", "POLYGON", "geometry", readGeometry, []string{"ST_GeomFromText('POLYGON((0 0,0 1,1 1,0 0))')"}},
	{"g_points", "MULTIPOINT", "geometry", readGeometry, []string{"ST_GeomFromText('MULTIPOINT(0 0,1 1)')"}},
	{"g_lines", "MULTILINESTRING", "geometry", readGeometry, []string{"ST_GeomFromText('MULTILINESTRING((0 0,1 1))')"}},
	{"g_polygons", "MULTIPOLYGON", "geometry", readGeometry, []string{"ST_GeomFromText('MULTIPOLYGON(((0 0,0 1,1 1,0 0)))')"}},
	{"g_any", "GEOMETRYCOLLECTION", "geometry", readGeometry, []string{"ST_GeomFromText('GEOMETRYCOLLECTION(POINT(1 2))', 4326)"}},
	{"u", "UUID", "uuid", "", []string{"'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"}},
}

func mariaTable() string {
	sql := "CREATE TABLE zoo (id int AUTO_INCREMENT PRIMARY KEY"
	for _, c := range mariaColumns {
		sql += fmt.Sprintf(", `%s` %s", c.name, c.source)
	}
	return sql + ");"
}

func mariaInserts() string {
	var sql strings.Builder
	for _, c := range mariaColumns {
		for _, value := range c.values {
			fmt.Fprintf(&sql, "INSERT INTO zoo (`%s`) VALUES (%s);\n", c.name, value)
		}
	}
	return sql.String()
}

// copyMariaDB puts the values, as MariaDB's own client reads them, in source.zoo. A zero date has no value in PostgreSQL.
func copyMariaDB(maria *debeziumtest.MariaDB, db *sandboxtest.Database) {
	table, query := "CREATE SCHEMA source; CREATE TABLE source.zoo (id int PRIMARY KEY", "SELECT id"
	for _, c := range mariaColumns {
		table += fmt.Sprintf(", %s %s", c.name, c.target)
		query += ", " + strings.ReplaceAll(cmp.Or(c.read, "?"), "?", "`"+c.name+"`")
	}
	db.Exec(table + ")")
	var rows []string
	for line := range strings.SplitSeq(maria.Run(query+" FROM zoo"), "\n") {
		values := strings.Split(line, "\t")
		for i, value := range values {
			if values[i] = "$v$" + value + "$v$"; value == "NULL" || strings.HasPrefix(value, "0000-00-00") {
				values[i] = "NULL"
			}
		}
		rows = append(rows, "("+strings.Join(values, ", ")+")")
	}
	db.Exec("INSERT INTO source.zoo VALUES " + strings.Join(rows, ", "))
}
