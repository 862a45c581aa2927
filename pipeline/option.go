package pipeline

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vkconf/vkconf/internal/flagvalue"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/schema"
)

// MessageSizeRange is what a limit on the size of messages may be.
const MessageSizeRange = "from 1 to 268435456 (256 MiB)"

// Option declares one option of a pipeline. Its default is its column's.
type Option struct {
	// Help names the flag's argument in back quotes.
	Flag, Help string
	// Column is in stream_microbatches, unless InLoadSpec. It is empty for an option that is stored elsewhere.
	Column     string
	InLoadSpec bool
	// Parse checks the flag's text and returns the column's. Nil takes it as it is.
	Parse       func(text string) (string, error)
	EmptyIsNull bool
	// List is true if the flag may be repeated.
	List bool
	// Needs is an option without which this one means nothing.
	Needs string
	// Validated is true if a change must be checked against the target table.
	Validated bool
	// Allowed describes what the column's CHECK constraint accepts.
	Allowed string
	Match   Match
	For     Scope
	// unused is what its column has, if not NULL, where it does not apply.
	unused string

	// set and setWrite give the column's value to the scheduler and to the loader. They run in the
	// table's order, and setWrite only for a column that has a value.
	set      func(*Settings, value)
	setWrite func(*loadspec.Write, string) error
}

// Scope says which pipelines an option is for.
type Scope int

// The scopes.
const (
	ForAll     Scope = iota
	ForTables        // not for a mirror
	ForMirrors       // only for a mirror
)

// Match is how --read filters by an option.
type Match int

// The ways to filter.
const (
	MatchNone      Match = iota
	MatchName            // a list of ILIKE patterns
	MatchExactCase       // a list of LIKE patterns
	MatchText            // one LIKE pattern, for SQL text
	MatchValue           // a list of values
)

// Options lists the options of a pipeline.
func Options() []Option { return slices.Clone(options) }

// Key is the option's name in a YAML file.
func (o Option) Key() string { return strings.ReplaceAll(o.Flag, "-", "_") }

// Table is the config table that has the option.
func (o Option) Table() schema.Table {
	if o.InLoadSpec {
		return schema.LoadSpecs
	}
	return schema.Microbatches
}

// value is a column's text, which is empty for NULL.
type value string

func (v value) integer() int64 {
	n, _ := strconv.ParseInt(string(v), 10, 64) // the column's type has checked it
	return n
}

// readSettings refuses an option that only a newer program knows, since a load that ignored it could store the wrong rows.
func readSettings(m *schema.Microbatch) (s Settings, err error) {
	for _, column := range m.NewerOptions {
		if !slices.ContainsFunc(options, func(o Option) bool { return o.Column == column }) {
			return s, fmt.Errorf("it sets the option %s, which this vkconf does not know; use a newer vkconf", column)
		}
	}
	for _, o := range options {
		if o.set != nil {
			o.set(&s, value(m.Columns[o.Column]))
		}
	}
	return s, nil
}

// readWrite returns the way of writing that the columns of a microbatch give.
func readWrite(columns map[string]string) (w loadspec.Write, err error) {
	for _, o := range options {
		if o.setWrite == nil || columns[o.Column] == "" {
			continue
		}
		if err := o.setWrite(&w, columns[o.Column]); err != nil {
			if mistake, ok := errors.AsType[*loadspec.SyntaxError](err); ok {
				mistake.Part = o.Column
			}
			return loadspec.Write{}, err
		}
	}
	return w, nil
}

func parseStart(text string) (string, error) {
	if word, err := flagvalue.OneOf("earliest", "latest")(text); err == nil {
		return word, nil
	}
	if kind, group, _ := strings.Cut(text, ":"); strings.EqualFold(kind, "group") && group != "" {
		return "group:" + group, nil
	}
	at, err := flagvalue.Timestamp(text)
	if err != nil {
		return "", fmt.Errorf("%w, nor earliest, latest or group:NAME", err)
	}
	return at, nil
}
