package admin

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/vkconf/vkconf/loadspec"
)

// Action is what a tool is asked to do, or a set of such things.
type Action uint8

// The actions.
const (
	Create Action = 1 << iota
	Read
	Update
	Delete

	write     = Create | Update
	anyAction = Create | Read | Update | Delete
)

// Names lists the actions in the set.
func (a Action) Names() []string {
	var names []string
	for i, name := range []string{"create", "read", "update", "delete"} {
		if a&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// Field is one flag of a config object.
type Field struct {
	// Help names the flag's argument in back quotes, if it takes one.
	Flag, Help string
	// On are the actions that take it. Read takes it too if it has a filter.
	On Action
	// List is true if it may be repeated.
	List bool

	needed Action // the actions that cannot do without it
	with   string // a flag without which it means nothing in an edit
	form   form   // nil takes the text as it is
	column string // where an edit stores it
	key    bool   // it picks the row, so only Create stores it
	// optional is true if empty text stands for NULL.
	optional bool
	// checked is true if a change calls for validation. Others, such as a pause, always go through.
	checked bool
	// allowed is what the column's CHECK constraint lets through.
	allowed string
	filter  filter
}

// Actions returns all the actions that take the flag.
func (f Field) Actions() Action {
	if f.filter != nil {
		return f.On | Read
	}
	return f.On
}

// A form checks a flag's text, and spells it for its column.
type form func(text string) (string, error)

func anyText(text string) (string, error) { return text, nil }

func sqlName(text string) (string, error) { return loadspec.ParseName(text) }

func integer(bits int) form {
	return func(text string) (string, error) {
		n, err := strconv.ParseInt(strings.TrimSpace(text), 10, bits)
		if errors.Is(err, strconv.ErrRange) {
			return "", fmt.Errorf("%s is too large", text)
		} else if err != nil {
			return "", fmt.Errorf("%q is not a whole number", text)
		}
		return strconv.FormatInt(n, 10), nil
	}
}

func oneOf(choices ...string) form {
	return func(text string) (string, error) {
		for _, choice := range choices {
			if strings.EqualFold(choice, strings.TrimSpace(text)) {
				return choice, nil
			}
		}
		return "", fmt.Errorf("%q is not one of %s", text, strings.Join(choices, ", "))
	}
}

func boolean(text string) (string, error) { return oneOf("true", "false")(text) }

func interval(text string) (string, error) {
	length, err := loadspec.ParseInterval(text)
	// PostgreSQL 14 reads each count into 32 bits, which 36 minutes of microseconds overflow.
	return fmt.Sprintf("%d seconds %d microseconds", length/time.Second, (length % time.Second).Microseconds()), err
}

// timestamp reads a time as UTC unless it has an offset.
func timestamp(text string) (string, error) {
	plain := strings.NewReplacer("UTC", "Z", "T", " ").Replace(strings.ToUpper(strings.TrimSpace(text)))
	for _, clock := range []string{"", " 15:04", " 15:04:05"} {
		for _, zone := range []string{"", "Z07", "Z0700", "Z07:00", " Z07", " Z0700", " Z07:00"} {
			if moment, err := time.Parse("2006-1-2"+clock+zone, plain); err == nil {
				return moment.Format(time.RFC3339Nano), nil
			}
		}
	}
	return "", fmt.Errorf("%q is not a time such as '2025-03-31 14:00:00' (UTC) or 2025-03-31T14:00:00+02:00", text)
}

// ParseMoment reads a timestamp, or a length of time that is counted back from now.
func ParseMoment(text string) (time.Time, error) {
	spelt, err := timestamp(text)
	if err == nil {
		return time.Parse(time.RFC3339Nano, spelt)
	}
	if ago, notLength := loadspec.ParseInterval(text); notLength == nil {
		return time.Now().Add(-ago), nil
	}
	return time.Time{}, fmt.Errorf("%w, nor a length such as '30 days'", err)
}

// items splits a list at its commas and semicolons.
func items(list string) []string {
	var found []string
	for _, item := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ';' }) {
		if item = strings.TrimSpace(item); item != "" {
			found = append(found, item)
		}
	}
	return found
}

func listOf(each form) form {
	return func(text string) (_ string, err error) {
		list := items(text)
		if len(list) == 0 {
			return "", errors.New("the list is empty")
		}
		for i := range list {
			if list[i], err = each(list[i]); err != nil {
				return "", err
			}
		}
		return strings.Join(list, ","), nil
	}
}
