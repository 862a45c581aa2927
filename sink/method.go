package sink

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loadspec"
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
	// ManyTopics and ManyPartitions say whether the rows' offsets may be those of different ones.
	ManyTopics, ManyPartitions bool
	// FromMessage names the columns that the message fills, such as kafka_timestamp. They are no part of a change event.
	FromMessage []string
	// Deletions is nil if the rows hold none, or nobody needs to remember them.
	Deletions *Deletions
	// Replay is nil unless the rows are rejects.
	Replay *Replay

	// History keeps each version of each row in a second table, which is created if it is missing. It needs [Chunk.SetTime].
	History bool
	// HistorySince is when the stored rows began to hold, in microseconds since 1970, for a new history table. Zero is now.
	HistorySince int64
	// Where is a condition on the parsed columns. A row that fails it is skipped.
	Where string
	// Dedupe is nil unless duplicates are skipped. It needs [Chunk.SetID].
	Dedupe *Dedupe
	// Transform is SQL that runs in place of the insert, and reads the rows from batch.
	Transform string
	// Partitions are created for the rows that have none.
	Partitions loadspec.Partitions
}

// KeyOf returns the columns of a key, under the table's spelling. They must be
// those of a unique index, without which two loads could both insert a key.
func (t *Table) KeyOf(names []string) ([]string, error) {
	if len(names) == 0 {
		if i := slices.IndexFunc(t.uniqueKeys, func(k uniqueKey) bool { return k.Primary }); i >= 0 {
			return t.uniqueKeys[i].Columns, nil
		}
		return nil, fault.MissingKey.Wrap(fmt.Errorf("table %s has no primary key; add one, or name a unique key with --key-columns", t.name))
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
		return nil, fault.MissingKey.Wrap(fmt.Errorf("table %s has no unique index on just (%s); create one", t.name, strings.Join(key, ", ")))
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

// versioning is what a layout makes of its version column.
type versioning struct {
	versionIsOffset bool
	// versionScope are the columns that must be equal for offsets to compare.
	versionScope []string
	// ignoresVersion is true of offsets in a table that does not say which partition each is from.
	ignoresVersion bool
}

// setVersioning keeps offsets from being compared across partitions.
func (l *Layout) setVersioning() error {
	m := &l.method
	l.versionIsOffset = m.Version != "" && m.Version == l.ColumnHolding("kafka_offset")
	for name, varies := range map[string]bool{"kafka_topic": m.ManyTopics, "kafka_partition": m.ManyPartitions} {
		if column := l.ColumnHolding(name); column != "" && l.versionIsOffset {
			l.versionScope = append(l.versionScope, column)
		} else if varies && l.versionIsOffset {
			l.ignoresVersion = true
		}
	}
	slices.Sort(l.versionScope)
	if m.Replay != nil && !m.Replay.Force && !m.KeepStored && (m.Version == "" || l.ignoresVersion) {
		return errors.New("a reject may be older than the stored row, and the table has neither a version column nor kafka_offset to tell " +
			"(with kafka_partition and kafka_topic, if there are several); --force lets the rejects replace what is stored")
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
	errNoKey     = fault.MissingValue.New("it is part of the key, and the record has no value for it; if the message's key is that value, name the column in key_fields")
	errNoVersion = fault.MissingValue.New("it is the version column, and the record has no value for it")
)

// whenAbsent says why a record cannot do without a value in this role, if it cannot.
func (r role) whenAbsent(op record.Op) error {
	switch {
	case r == keyRole && op != record.Truncate:
		return errNoKey
	case r == versionRole && op == record.Insert:
		return errNoVersion
	default:
		return nil
	}
}
