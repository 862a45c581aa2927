package loadspec

import (
	"strings"
	"unicode/utf8"

	"github.com/vkconf/vkconf/internal/sqlscan"
)

// longestName is where PostgreSQL cuts a name, in bytes.
const longestName = 63

// ParseName reads one SQL name, which is folded to lower case unless it is in
// double quotes.
func ParseName(text string) (string, error) {
	var name string
	err := parse("the name", text, func(c *cursor) {
		name = c.name("a name")
		c.endOfName()
	})
	if err != nil {
		return "", err
	}
	return name, nil
}

// ParseTable reads table or schema.table, each part as [ParseName] does.
func ParseTable(text string) (Table, error) {
	var table Table
	err := parse("the table name", text, func(c *cursor) {
		table.Name = c.name("a table name")
		if c.accept(".") {
			table = Table{Schema: table.Name, Name: c.name("a table name")}
		}
		c.endOfName()
	})
	if err != nil {
		return Table{}, err
	}
	return table, nil
}

// endOfName refuses even a comment, or else a--b would be read as a.
func (c *cursor) endOfName() {
	if rest := strings.TrimLeft(c.text[c.previousEnd:], space); rest != "" {
		c.failAt(len(c.text)-len(rest), "a name with more than letters, digits and _ goes in double quotes")
	}
}

func (c *cursor) name(what string) string {
	if kind := c.token.Kind; kind != sqlscan.Word && kind != sqlscan.Name || c.token.Value == "" {
		c.expected(what)
	}
	if !utf8.ValidString(c.token.Value) {
		c.fail("this name is not valid UTF-8")
	}
	name := c.take().Value
	return strings.ToValidUTF8(name[:min(len(name), longestName)], "")
}

// table reads [[database.]schema.]table, and notes the database in spec.
func (c *cursor) table(spec *Spec) Table {
	start := c.token.Start
	table := Table{Name: c.name("a table name")}
	if c.accept(".") {
		table = Table{Schema: table.Name, Name: c.name("a table name")}
	}
	if c.accept(".") {
		if spec.Database != "" && spec.Database != table.Schema {
			c.failAt(start, "this table is in another database than the target")
		}
		spec.Database = table.Schema
		table = Table{Schema: table.Name, Name: c.name("a table name")}
	}
	return table
}
