// Package fault sorts errors into the three classes that decide what a load
// does next: retry, reject one record, or stop and say why.
package fault

import "errors"

// Class says whose fault an error is.
type Class uint8

const (
	// Config is a fault that a person must mend, such as a missing table.
	// It is the class of every unmarked error: stopping loses nothing.
	Config Class = iota
	// Transient is a fault that heals by itself. It rejects nothing.
	Transient
	// Record is the fault of one record, which goes to the rejects table.
	Record
)

type classified struct {
	error
	class Class
}

func (c classified) Unwrap() error { return c.error }

// Mark gives err a class, which wins over any class that it had. Nil stays nil.
func Mark(class Class, err error) error {
	if err == nil {
		return nil
	}
	return classified{err, class}
}

// Of returns the class of err.
func Of(err error) Class {
	if c, ok := errors.AsType[classified](err); ok {
		return c.class
	}
	return Config
}
