// Package fault gives each error a class, which decides what a load does next,
// and a stable code, which names the cause without quoting any data.
package fault

import (
	"errors"
	"slices"
	"strings"
)

// Class says what a load does about an error.
type Class uint8

const (
	// Config is an error that a person must fix, such as a missing table. The load stops.
	// It is the class of every unmarked error, since stopping loses nothing.
	Config Class = iota
	// Transient is an error that clears by itself. The load retries, and rejects nothing.
	Transient
	// Record is an error in one record, which goes to the rejects table.
	Record
	// Notice is the class of the codes of events that are not errors.
	Notice
)

// marked is an error with a class, and perhaps a code of that class.
type marked struct {
	error
	class Class
	code  Code
}

func (m marked) Unwrap() error { return m.error }

// Mark gives err a class, in place of any that it had. A code of that class stays. Nil stays nil.
func Mark(class Class, err error) error {
	if err == nil {
		return nil
	}
	if inner, _ := errors.AsType[marked](err); inner.class == class {
		return marked{err, class, inner.code}
	}
	return marked{err, class, ""}
}

// Wrap gives err the code and the code's class, in place of any that it had. Nil stays nil.
func (c Code) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return marked{err, c.Class(), c}
}

// Default is [Code.Wrap] for an error that has no code, and no other class. It returns the rest unchanged.
func (c Code) Default(err error) error {
	if m, ok := errors.AsType[marked](err); ok && (m.code != "" || m.class != c.Class()) {
		return err
	}
	return c.Wrap(err)
}

// Errorf is [Errorf] with a code.
func (c Code) Errorf(format string, args ...any) error {
	return c.Wrap(Errorf(format, args...))
}

// New is [New] with a code.
func (c Code) New(text Public) error {
	return c.Wrap(New(text))
}

// Of returns the class of err.
func Of(err error) Class {
	m, _ := errors.AsType[marked](err)
	return m.class
}

// serverError is an error from PostgreSQL.
type serverError interface {
	error
	SQLState() string
}

// CodeOf returns the code that err was given, or else the code for its class and
// its SQLSTATE, or else the general code of its class. Nil has the code "".
func CodeOf(err error) Code {
	m, _ := errors.AsType[marked](err)
	if err == nil || m.code != "" {
		return m.code
	}
	if server, ok := errors.AsType[serverError](err); ok {
		for _, e := range table {
			if e.class == m.class && slices.ContainsFunc(e.sqlStates, func(prefix string) bool { return strings.HasPrefix(server.SQLState(), prefix) }) {
				return e.code
			}
		}
	}
	return generalCodes[m.class]
}

type inColumn struct {
	error
	name string
}

func (c inColumn) Unwrap() error { return c.error }

// InColumn records which column of the target err is about. The text of err does not change.
func InColumn(name string, err error) error {
	return inColumn{err, name}
}

// ColumnOf returns the name that [InColumn] recorded, or "".
func ColumnOf(err error) string {
	c, _ := errors.AsType[inColumn](err)
	return c.name
}
