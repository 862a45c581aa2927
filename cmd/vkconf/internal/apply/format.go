package apply

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vkconf/vkconf/internal/flagvalue"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// kind is a kind of config object.
type kind struct {
	noun       string
	table      schema.Table
	nameColumn string
	anyCase    bool
	// otherColumns are those that are neither its id, its name nor an option.
	otherColumns []string
}

var (
	schedulers   = &kind{noun: "scheduler", table: schema.Settings, otherColumns: []string{"version"}}
	clusters     = &kind{noun: "cluster", table: schema.Clusters, nameColumn: "cluster", anyCase: true}
	sources      = &kind{noun: "source", table: schema.Sources, nameColumn: "source", otherColumns: []string{"cluster"}}
	targets      = &kind{noun: "target", table: schema.Targets, otherColumns: []string{"target_schema", "target_table"}}
	loadSpecs    = &kind{noun: "load spec", table: schema.LoadSpecs, nameColumn: "load_spec"}
	microbatches = &kind{noun: "pipeline", table: schema.Microbatches, nameColumn: "microbatch", anyCase: true, otherColumns: []string{"target", "load_spec", "sql_authors"}}
	exports      = &kind{noun: "export", table: schema.Exports, nameColumn: "export", anyCase: true, otherColumns: []string{"cluster", "table_schema", "table_name", "transactional_id"}}

	// kinds has each before those that refer to it.
	kinds = []*kind{schedulers, clusters, sources, targets, loadSpecs, microbatches, exports}
)

// Format is the options that a file can give to each kind of object.
type Format map[*kind][]pipeline.Option

// NewFormat adds the options of the config tools to those of a pipeline.
func NewFormat(scheduler, source, export []pipeline.Option) Format {
	f := Format{schedulers: scheduler, sources: source, exports: export, clusters: {{
		Flag: "hosts", Column: "hosts", Parse: pipeline.ParseBrokers, List: true, Validated: true, Help: "some of its brokers, as `HOST:PORT,...`",
	}}}
	for _, o := range pipeline.Options() {
		if o.InLoadSpec {
			f[loadSpecs] = append(f[loadSpecs], o)
		} else if o.Column != "" { // the others are actions, such as --offset
			f[microbatches] = append(f[microbatches], o)
		}
	}
	return f
}

// parseInto stores an option's text in the one spelling by which values are compared.
func parseInto(values map[string]string, o pipeline.Option, text string) error {
	if err := flagvalue.Set(values, o.Flag, text, o.Parse, o.EmptyIsNull); err != nil {
		return errors.Unwrap(err) // without the flag's name
	}
	if at, err := time.Parse(time.RFC3339Nano, values[o.Flag]); err == nil && o.Parse != nil {
		values[o.Flag] = at.UTC().Round(time.Microsecond).Format(time.RFC3339Nano)
	}
	return nil
}

// parsed returns "" for text that the option refuses.
func parsed(o pipeline.Option, text string) string {
	values := map[string]string{}
	if parseInto(values, o, text) != nil {
		return ""
	}
	return values[o.Flag]
}

// fromColumn returns the value of a column's text. Plain SQL may have stored one that the option refuses.
func fromColumn(o pipeline.Option, text string) string {
	if value := parsed(o, text); value != "" && parsed(o, loadspec.QuoteName(text)) != text {
		return value
	}
	return text
}

var units = []struct {
	length time.Duration
	name   string
}{{24 * time.Hour, "d"}, {time.Hour, "h"}, {time.Minute, "min"}, {time.Second, "s"}, {time.Millisecond, "ms"}, {time.Microsecond, "us"}}

// spell writes a value as a person would.
func spell(o pipeline.Option, value string) string {
	if length, err := loadspec.ParseInterval(value); err == nil && isInterval(o) {
		for _, unit := range units {
			if length%unit.length == 0 && (length > 0 || unit.length == time.Second) {
				return fmt.Sprint(int64(length/unit.length), unit.name)
			}
		}
	}
	if quoted := loadspec.QuoteName(value); parsed(o, value) != value && parsed(o, quoted) == value {
		return quoted
	}
	return value
}

func isInterval(o pipeline.Option) bool {
	second, _ := flagvalue.Interval("1s")
	return parsed(o, "1s") == second
}

// argument is what an option's help calls its value, such as N or halt|continue.
func argument(o pipeline.Option) string {
	_, rest, _ := strings.Cut(o.Help, "`")
	name, _, _ := strings.Cut(rest, "`")
	return name
}

// jsonType is an option's type in JSON Schema.
func jsonType(o pipeline.Option) string {
	switch {
	case argument(o) == "TRUE|FALSE":
		return "boolean"
	case argument(o) == "N":
		return "integer"
	default:
		return "string"
	}
}

// choices returns all the values of an option that has few.
func choices(o pipeline.Option) []string {
	listed := strings.Split(argument(o), "|")
	if len(listed) < 2 || jsonType(o) != "string" || slices.ContainsFunc(listed, func(c string) bool { return parsed(o, strings.ToUpper(c)) != c }) {
		return nil
	}
	return listed
}
