package sink

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// Method says how rows are written. The zero Method appends them.
type Method struct {
	// Keyed makes a row stand for the stored one with its key, which it updates or deletes.
	Keyed bool
	// KeepStored leaves a stored row as it is, where Keyed would update it.
	KeepStored bool
	// Deletes is true if the rows may include deletions.
	Deletes bool
	// Key is the primary key when empty.
	Key []string
	// Version names a column by which an older row never replaces a newer one.
	Version string
	// VersionScope are columns that must be equal for a replay to compare versions.
	VersionScope []string
	// Deletions is nil if the rows hold none, or nobody needs to remember them.
	Deletions *Deletions
	// Replay says that the rows are older than some that were loaded already.
	Replay bool
	// Force lets a replayed row win where it cannot be compared with the stored one.
	Force bool

	// Where is a condition on the parsed columns. A row that fails it is skipped.
	Where string
	// Transform is SQL that runs in place of the insert, and reads the rows from batch.
	Transform string
}

// Deletions is where a microbatch remembers the keys that it deleted, so that a
// replay does not bring them back: its rows in a table that the caller names.
type Deletions struct {
	// Table is the table's name, as SQL.
	Table      string
	Microbatch int64
	// Hold leaves a deleted row in the table until [Writer.ReleaseHeld].
	Hold bool
}

// KeyOf returns the columns of a key, under the table's spelling. They must be
// those of a unique index, without which two loads could both insert a key.
func (t *Table) KeyOf(names []string) ([]string, error) {
	if len(names) == 0 {
		if i := slices.IndexFunc(t.uniqueKeys, func(k uniqueKey) bool { return k.Primary }); i >= 0 {
			return t.uniqueKeys[i].Columns, nil
		}
		return nil, fmt.Errorf("table %s has no primary key; add one, or name a unique key with --key-columns", t.name)
	}
	key := make([]string, len(names))
	for i, name := range names {
		c, err := t.Find(name)
		if err != nil {
			return nil, err
		}
		key[i] = c.Name
	}
	sorted := slices.Sorted(slices.Values(key))
	if !slices.ContainsFunc(t.uniqueKeys, func(k uniqueKey) bool { return slices.Equal(slices.Sorted(slices.Values(k.Columns)), sorted) }) {
		return nil, fmt.Errorf("table %s has no unique index on just (%s); create one", t.name, strings.Join(key, ", "))
	}
	return key, nil
}

// requireKey checks that the key and the version are among the columns that
// are filled, and has rows without them rejected.
func (l *Layout) requireKey() error {
	for _, name := range append(slices.Clone(l.method.Key), l.method.Version) {
		i := slices.IndexFunc(l.slots, func(s slot) bool { return s.column != nil && s.name == name })
		switch {
		case i >= 0 && slices.Contains(l.method.Key, name):
			l.slots[i].role = keyRole
		case i >= 0:
			l.slots[i].role = versionRole
		case name != "" && !slices.ContainsFunc(l.computed, func(c computed) bool { return c.column.Name == name }):
			return fmt.Errorf("column %s is the key or the version, so it must be among the columns loaded", name)
		}
	}
	return nil
}

// role is what a keyed load needs a slot for.
type role uint8

const (
	noRole role = iota
	keyRole
	versionRole
)

var (
	errNoKey     = fault.MissingValue.New("it is part of the key, and the record has no value for it")
	errNoVersion = fault.MissingValue.New("it is the version column, and the record has no value for it")
)

// whenMissing says why a record cannot do without a value in this role, if it cannot.
func (r role) whenMissing(op record.Op) error {
	switch {
	case r == keyRole && op != record.Truncate:
		return errNoKey
	case r == versionRole && op == record.Insert:
		return errNoVersion
	default:
		return nil
	}
}
