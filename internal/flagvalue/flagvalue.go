// Package flagvalue checks the text of config flags, and converts it to the text that their columns store.
package flagvalue

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/vkconf/vkconf/loadspec"
)

// A Parser checks a flag's text, and returns it as its column stores it.
type Parser = func(text string) (string, error)

// Text accepts anything.
func Text(text string) (string, error) { return text, nil }

// Integer accepts a whole number of so many bits.
func Integer(bits int) Parser {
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

// OneOf accepts the choices, in any letter case.
func OneOf(choices ...string) Parser {
	return func(text string) (string, error) {
		for _, choice := range choices {
			if strings.EqualFold(choice, strings.TrimSpace(text)) {
				return choice, nil
			}
		}
		return "", fmt.Errorf("%q is not one of %s", text, strings.Join(choices, ", "))
	}
}

// Boolean accepts true and false.
func Boolean(text string) (string, error) { return OneOf("true", "false")(text) }

// Interval accepts a duration.
func Interval(text string) (string, error) {
	length, err := loadspec.ParseInterval(text)
	// PostgreSQL 14 reads each count into 32 bits, which 36 minutes of microseconds overflow.
	return fmt.Sprintf("%d seconds %d microseconds", length/time.Second, (length % time.Second).Microseconds()), err
}

// Timestamp reads a time as UTC unless it has an offset.
func Timestamp(text string) (string, error) {
	at, _, err := loadspec.ParseTimestamp(text)
	return at.Format(time.RFC3339Nano), err
}

// Split splits a list at its commas and semicolons.
func Split(list string) []string {
	var items []string
	for _, item := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ';' }) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// ListOf accepts one or more items, and joins them with commas.
func ListOf(each Parser) Parser {
	return func(text string) (_ string, err error) {
		list := Split(text)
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

// Set parses a flag's text into values. With no parser it takes the text as it is, except
// that a --*-table flag may be SCHEMA.TABLE, and then sets the --*-schema flag too.
func Set(values map[string]string, flag, text string, parse Parser, emptyIsNull bool) (err error) {
	prefix, isTable := strings.CutSuffix(flag, "-table")
	switch {
	case text == "" && emptyIsNull:
	case parse != nil:
		text, err = parse(text)
	case isTable:
		text, err = splitTable(values, prefix+"-schema", text)
	}
	if err != nil {
		return fmt.Errorf("--%s: %w", flag, err)
	}
	values[flag] = text
	return nil
}

func splitTable(values map[string]string, schemaFlag, text string) (string, error) {
	table, err := loadspec.ParseTable(text)
	if err != nil || table.Schema == "" {
		return table.Name, err
	}
	if other, given := values[schemaFlag]; given && other != table.Schema {
		return "", fmt.Errorf("%s is not in --%s %s", table, schemaFlag, other)
	}
	values[schemaFlag] = table.Schema
	return table.Name, nil
}
