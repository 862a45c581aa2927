package loadspec

import "github.com/vkconf/vkconf/internal/sqlscan"

// Mode is what a row does to a stored one with the same key.
type Mode string

// The modes.
const (
	Append Mode = "append" // rows have no key
	Upsert Mode = "upsert" // the row updates it
	Ignore Mode = "ignore" // the row is skipped
)

// Write says how a microbatch's rows reach its table. The zero Write appends them.
type Write struct {
	// Mode, when empty, is Upsert for change events and Append for anything else.
	Mode Mode
	// Key is the table's primary key when empty.
	Key []string
	// Version names a column by which an older row never replaces a newer one.
	Version string
	// DeleteOnTombstone, when nil, is true for upserts and change events.
	DeleteOnTombstone *bool
	// History keeps each version of each row in a second table.
	History bool
	// Where is an SQL condition that a row must meet.
	Where string
	// DedupeBy are the fields of an id. A record whose id has been loaded lately is skipped.
	DedupeBy []Path
	// Transform is SQL that runs in place of the insert.
	Transform string
	// MaxColumns, unless zero, has a column added for each new field until the table has that many.
	MaxColumns int
	// Partitions are created for the rows that have none.
	Partitions Partitions
}

// ParseColumns reads a comma list of SQL names, which may be empty.
func ParseColumns(text string) (names []string, err error) {
	err = parse("the columns", text, func(c *cursor) {
		if !c.done() {
			c.list(func() { names = append(names, c.name("a column")) })
		}
	})
	return names, err
}

// ParseColumn reads one SQL name, or none.
func ParseColumn(text string) (name string, err error) {
	err = parse("the column", text, func(c *cursor) {
		if !c.done() {
			name = c.name("a column")
		}
	})
	return name, err
}

// ParseCondition reads an SQL condition, which WHERE may precede, or none.
func ParseCondition(text string) (condition string, err error) {
	err = parse("the condition", text, func(c *cursor) {
		if !c.done() {
			c.accept("where")
			condition = c.sql("a condition", func(sqlscan.Token) bool { return true })
		}
	})
	return condition, err
}
