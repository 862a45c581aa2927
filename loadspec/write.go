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
	// DeleteOnTombstone, when nil, is true for change events only.
	DeleteOnTombstone *bool
	// Where is an SQL condition that a row must meet.
	Where string
	// Transform is SQL that runs in place of the insert.
	Transform string
	// MaxColumns, unless zero, has a column added for each new field until the table has that many.
	MaxColumns int
}

// StoredWrite is a [Write] as the config tables hold it.
type StoredWrite struct {
	Mode Mode
	// KeyColumns is a comma list of SQL names, and VersionColumn is one.
	KeyColumns, VersionColumn string
	DeleteOnTombstone         *bool
	Where, Transform          string
	MaxColumns                int
}

func (b *builder) storedKey(c *cursor) {
	if !c.done() {
		c.list(func() { b.spec.Write.Key = append(b.spec.Write.Key, c.name("a column")) })
	}
}

func (b *builder) storedVersion(c *cursor) {
	if !c.done() {
		b.spec.Write.Version = c.name("a column")
	}
}

func (b *builder) storedWhere(c *cursor) {
	if !c.done() {
		c.accept("where")
		b.spec.Write.Where = c.sql("a condition", func(sqlscan.Token) bool { return true })
	}
}
