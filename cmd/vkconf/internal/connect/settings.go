package connect

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/conffile"
)

// ReadConfig reads a connector's or a worker's settings from JSON, as Connect's REST API takes or gives them, or from properties.
func ReadConfig(path string) (map[string]string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if text = bytes.TrimLeft(text, "\ufeff \t\r\n"); !bytes.HasPrefix(text, []byte("{")) {
		return conffile.Read(path)
	}
	var outer, inner map[string]json.RawMessage
	if err := json.Unmarshal(text, &outer); err != nil {
		line := 1
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			line += bytes.Count(text[:syntax.Offset], []byte("\n"))
		}
		return nil, fmt.Errorf("%s:%d: this is not valid JSON", path, line) // the cause could quote a password
	}
	if json.Unmarshal(outer["config"], &inner) != nil || inner == nil {
		inner = outer
	} else if name, given := outer["name"]; given {
		inner["name"] = name
	}
	config := map[string]string{}
	for key, raw := range inner {
		value := string(raw)
		_ = json.Unmarshal(raw, &value) // a number or a boolean stays as it is written
		if string(raw) != "null" {
			config[key] = value
		}
	}
	return config, nil
}

// reader reads the settings under a prefix, and notes which were asked for, so that all others can be refused.
type reader struct {
	*notes
	prefix string
	values map[string]string
	asked  map[string]bool
}

// notes are what the user must be told. None quotes the value of a setting that may be a secret.
type notes struct{ refusals, warnings []string }

func addOnce(list *[]string, text string) {
	if !slices.Contains(*list, text) {
		*list = append(*list, text)
	}
}

func (n *notes) warn(format string, args ...any) { addOnce(&n.warnings, fmt.Sprintf(format, args...)) }

func (r reader) refuse(key, format string, args ...any) {
	addOnce(&r.refusals, strings.TrimSuffix(r.prefix+key, ".")+": "+fmt.Sprintf(format, args...))
}

func (r reader) under(prefix string) reader {
	r.prefix += prefix + "."
	return r
}

// provided matches a value that one of Connect's config providers fills in.
var provided = regexp.MustCompile(`\$\{[^}]*:[^}]*\}`)

func (r reader) has(key string) bool { return strings.TrimSpace(r.values[r.prefix+key]) != "" }

func (r reader) text(key, fallback string) string {
	r.asked[r.prefix+key] = true
	value := strings.TrimSpace(r.values[r.prefix+key])
	switch {
	case provided.MatchString(value):
		r.refuse(key, "its value comes from a config provider; write the value itself")
		return fallback
	case value == "":
		return fallback
	default:
		return value
	}
}

func (r reader) list(key string) (items []string) {
	for item := range strings.SplitSeq(r.text(key, ""), ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// choice refuses any value but those listed, of which the first is the default.
func (r reader) choice(key string, translatable ...string) string {
	value := r.text(key, translatable[0])
	if i := slices.IndexFunc(translatable, func(c string) bool { return strings.EqualFold(c, value) }); i >= 0 {
		return translatable[i]
	}
	r.refuse(key, "%s cannot be translated, only %s", value, strings.Join(translatable, ", "))
	return translatable[0]
}

func (r reader) isOn(key string) bool  { return r.choice(key, "false", "true") == "true" }
func (r reader) isOff(key string) bool { return r.choice(key, "true", "false") == "false" }

// class returns a class without its package, if that is one of those given.
func (r reader) class(key string, packages ...string) string {
	name := r.text(key, "")
	for _, prefix := range packages {
		if short, found := strings.CutPrefix(name, prefix+"."); found {
			return short
		}
	}
	return name
}

// ignore accepts the settings whose names match, as having no effect on the data. It reports whether there are any.
func (r reader) ignore(names *regexp.Regexp) (found bool) {
	for key := range r.values {
		if name, isUnder := strings.CutPrefix(key, r.prefix); isUnder && names.MatchString(name) {
			r.asked[key], found = true, true
		}
	}
	return found
}

var everything = regexp.MustCompile(``)

// refuseOthers refuses each setting that nothing has asked for, since it might change the data.
func (r reader) refuseOthers() {
	for _, key := range slices.Sorted(maps.Keys(r.values)) {
		name, isUnder := strings.CutPrefix(key, r.prefix)
		switch {
		case !isUnder || r.asked[key]:
		case strings.TrimSpace(r.values[key]) != "": // else it is unset, or a password that slipped onto a line of its own
			r.refuse(name, "it has no translation, and might change the data; if it does not, remove it from the file")
		}
	}
}
