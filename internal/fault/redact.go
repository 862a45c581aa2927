package fault

import (
	"errors"
	"fmt"
	"io"
)

// Public marks text that cannot come from a message, such as a column's name or a fix.
type Public string

// redactable is an error that can also be shown without the message's data.
type redactable struct {
	error
	format string
	args   []any
}

func (e *redactable) Unwrap() error { return e.error }

// New is [errors.New] for an error about a record. The text must hold none of the record's data.
func New(text Public) error {
	return Errorf("%s", text)
}

// Errorf is [fmt.Errorf] for an error about a record. [Redacted] shows the
// format, and of the arguments only those of type [Public], those of type int,
// which are counts and positions, and the redacted form of errors.
func Errorf(format string, args ...any) error {
	kept := make([]any, len(args))
	for i, arg := range args {
		switch arg := arg.(type) {
		case Public, int:
			kept[i] = arg
		case error:
			kept[i] = redacted{arg}
		default:
			kept[i] = redacted{}
		}
	}
	return &redactable{fmt.Errorf(format, args...), format, kept}
}

// Redacted returns the cause of a record's error without any of the record's
// data, for logs and events. Only text that went through [Errorf] is shown.
func Redacted(err error) string {
	if e, ok := errors.AsType[*redactable](err); ok {
		return fmt.Errorf(e.format, e.args...).Error()
	}
	return "the record is invalid (vkconf test shows why, as does a reject that keeps its payload)"
}

// redacted prints, under any verb, in place of an argument.
type redacted struct{ cause error }

func (r redacted) Error() string {
	if e, ok := errors.AsType[*redactable](r.cause); ok {
		return Redacted(e)
	}
	return "<redacted>"
}

func (r redacted) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, r.Error()) }
