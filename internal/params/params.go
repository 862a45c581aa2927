// Package params reads the parameters of a source, filter or parser call.
//
// Asking for a parameter declares it, so a format needs no second list of its
// parameters: whatever nobody asked for is refused, with the nearest right name.
package params

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vkconf/vkconf/loadspec"
)

// Reader hands out one call's parameters and remembers the first mistake.
type Reader struct {
	call  loadspec.Call
	known []string
	err   error
}

// Read starts on a call. The caller must end with [Reader.Finish].
func Read(call loadspec.Call) *Reader {
	return &Reader{call: call}
}

// Lookup returns a parameter's text and whether it was given. NULL is empty text.
func (r *Reader) Lookup(name string) (string, bool) {
	r.known = append(r.known, name)
	var value string
	var given bool
	for _, p := range r.call.Params {
		if p.Name != name {
			continue
		}
		if given && p.Value != value {
			r.Refuse(name, "is given twice, with different values")
		}
		value, given = p.Value, true
	}
	return value, given
}

// String returns a parameter's text.
func (r *Reader) String(name, fallback string) string {
	if value, given := r.Lookup(name); given {
		return value
	}
	return fallback
}

// Bool returns a parameter that is true or false, in any of SQL's spellings.
func (r *Reader) Bool(name string, fallback bool) bool {
	text, given := r.Lookup(name)
	if !given {
		return fallback
	}
	switch strings.ToLower(text) {
	case "true", "t", "yes", "y", "on", "1":
		return true
	case "false", "f", "no", "n", "off", "0":
		return false
	}
	r.Refuse(name, fmt.Sprintf("must be true or false, not %q", text))
	return fallback
}

// Count returns a parameter that is a whole number, zero or more.
func (r *Reader) Count(name string, fallback int64) int64 {
	text, given := r.Lookup(name)
	if !given {
		return fallback
	}
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || n < 0 {
		r.Refuse(name, fmt.Sprintf("must be a whole number, zero or more, not %q", text))
		return fallback
	}
	return n
}

// Choice returns the one of choices that a parameter names, in any letter case.
func (r *Reader) Choice(name, fallback string, choices ...string) string {
	text, given := r.Lookup(name)
	if !given {
		return fallback
	}
	for _, choice := range choices {
		if strings.EqualFold(choice, text) {
			return choice
		}
	}
	r.Refuse(name, fmt.Sprintf("must be one of '%s', not %q", strings.Join(choices, "', '"), text))
	return fallback
}

// Refuse records that a parameter is wrong. The problem continues the
// sentence that the name begins, as in "must be one character".
func (r *Reader) Refuse(name, problem string) {
	if r.err == nil {
		r.err = fmt.Errorf("%s: %s %s", r.call.Name, name, problem)
	}
}

// Finish returns an error for a parameter that nobody asked for, or else the
// first refusal. A misspelling comes first, since it often causes the other.
func (r *Reader) Finish() error {
	for _, p := range r.call.Params {
		if !slices.Contains(r.known, p.Name) {
			return fmt.Errorf("%s: %w", r.call.Name, Unknown("parameter", p.Name, r.known))
		}
	}
	return r.err
}
