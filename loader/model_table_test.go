package loader_test

import (
	"fmt"
	"regexp"
	"strings"
)

// modelKey is a kind of key: the column id, and the column part if it has a type.
// The cases number their keys, and a key may have several spellings.
type modelKey struct{ name, id, part string }

const (
	nullableKey = "key with a NULL"
	collatedKey = "collated key"
)

var modelKeys = []modelKey{
	{"int key", "int", ""}, {"int key", "int", ""}, {"int key", "int", ""},
	{"citext key", "citext", ""}, {"numeric key", "numeric", ""}, {collatedKey, "text COLLATE caseless", ""},
	{"composite key", "int", "text"}, {"composite key with citext", "int", "citext"}, {"composite key with numeric", "int", "numeric"},
	{nullableKey, "int", "text"},
}

func (k modelKey) columns() []string {
	if k.part == "" {
		return []string{"id"}
	}
	return []string{"id", "part"}
}

// spell writes a key in one of the ways that are equal in the table.
func (k modelKey) spell(number, way int) modelFields {
	spell := func(typ string, n int) string {
		switch typ {
		case "int":
			return fmt.Sprint(n)
		case "text":
			return fmt.Sprintf(`"k%d"`, n)
		case "numeric":
			return fmt.Sprint(n, []string{"", ".0"}[way])
		default:
			return fmt.Sprintf(`"%c%d"`, "kK"[way], n)
		}
	}
	switch {
	case k.part == "":
		return modelFields{"id": spell(k.id, number)}
	case k.name == nullableKey && number%3 == 0:
		return modelFields{"id": spell(k.id, number/3), "part": "null"}
	default:
		return modelFields{"id": spell(k.id, number/3), "part": spell(k.part, number%3)}
	}
}

// storedKeys is how many keys the table starts with, from 0.
func (c *modelCase) storedKeys() int { return c.keys / 2 }

// hasChild reports whether the table child refers to a key. The table follower refers to the key after each of those.
func (c *modelCase) hasChild(number int) bool { return number%5 == 0 && number < c.storedKeys() }

// firstRow is a row that the table starts with, as JSON. All have one spelling,
// since TimescaleDB gives equal values the same one when it compresses them.
func (c *modelCase) firstRow(number int) string {
	row := c.key.spell(number, 0).with(modelFields{
		"a": "1", "b": fmt.Sprint(14 + number%5), "d": "1", "ref": "1", "u": fmt.Sprint(number), "s": fmt.Sprintf(`"s%d"`, number),
		"e": "-1", "v": fmt.Sprint(number % 7 / 6 * 30), "doc": `"first"`, "unsent": `"first"`,
		"kafka_partition": fmt.Sprint(number % c.partitions), "kafka_offset": "-1", "serial": fmt.Sprint(-number),
	})
	return row.json()
}

func (c *modelCase) createTable() string {
	columns, key := "id "+c.key.id+" NOT NULL", "PRIMARY KEY ({key})"
	if c.key.part != "" {
		columns += ", part " + c.key.part
	}
	if c.key.name == nullableKey {
		key = "UNIQUE NULLS NOT DISTINCT ({key})"
	} else if c.has(surrogateKey) {
		key = "UNIQUE ({key})"
	}
	if c.has(surrogateKey) {
		key += ", serial bigserial, PRIMARY KEY ({scope}serial)"
	}
	columns += ", a int, b int, d int, ref int, up int, u int, s text, e int, v int, doc text, unsent text DEFAULT 'default'"
	if c.storesOffsets {
		columns += ", kafka_partition int, kafka_offset bigint"
	}
	return c.expand("CREATE TABLE t (" + columns + ", " + key + ") " + c.partitioning.ddl)
}

// setUp returns the statements that make the tables and their first rows.
func (c *modelCase) setUp(server modelServer) []string {
	var statements, rows []string
	if c.key.name == collatedKey {
		statements = append(statements, "CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
	}
	for number := range c.storedKeys() {
		rows = append(rows, c.firstRow(number))
	}
	statements = append(statements, c.createTable(),
		"INSERT INTO t SELECT * FROM json_populate_recordset(NULL::t, '["+strings.Join(rows, ",")+"]')",
		c.expand(`CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1), (2), (3);
			CREATE TABLE child AS SELECT {key}, u FROM t WHERE b = 14; CREATE TABLE follower AS SELECT {key}, u FROM t WHERE b = 15;
			CREATE TABLE log (serial serial, entry text)`),
		c.expand(server.convert))
	for _, f := range c.features {
		statements = append(statements, c.expand(f.ddl))
	}
	// Citus takes DDL only one statement at a time.
	return strings.Split(nextStatement.ReplaceAllString(strings.Join(append(statements, server.finish), "\x00"), "\x00$1"), "\x00")
}

var nextStatement = regexp.MustCompile(`;\s+(CREATE|ALTER|SELECT)`)

// expand fills in the key's columns, what a unique index must begin with, and a quarter of the ids.
func (c *modelCase) expand(sql string) string {
	var scope string
	if c.split {
		scope = "id, "
	}
	quarter := c.keys / 4
	if c.key.part != "" {
		quarter /= 3
	}
	return strings.NewReplacer("{key}", strings.Join(c.key.columns(), ", "), "{scope}", scope, "{quarter}", fmt.Sprint(quarter)).Replace(sql)
}
