package pipeline

import (
	"fmt"
	"slices"

	"github.com/vkconf/vkconf/internal/flagvalue"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// Definition is a pipeline as someone wants it. What it leaves out keeps its default, or its stored value.
type Definition struct {
	// Name is the microbatch's.
	Name string
	// Brokers is a comma list of some of the cluster's brokers.
	Cluster, Brokers string
	// Source is a topic with so many Partitions or, if IsPattern, a pattern that topics match.
	Source     string
	IsPattern  bool
	Partitions int
	Table      loadspec.Table
	LoadSpec   string
	Options    Values
}

// InvalidError is a mistake in what was asked for, such as an option's malformed value.
type InvalidError struct{ error }

func invalidf(format string, args ...any) error { return InvalidError{fmt.Errorf(format, args...)} }

// Validate finds what is wrong with a definition, as far as that shows without a database or a broker.
func (d *Definition) Validate() error {
	values, err := d.Options.Parse()
	if err != nil {
		return err
	}
	for _, o := range options {
		if values.Has(o.Flag) && o.Needs != "" && !values.Has(o.Needs) {
			return invalidf("--%s needs --%s", o.Flag, o.Needs)
		}
	}
	_, err = Parse(&schema.Microbatch{Stored: values.Stored(), Columns: values.columns()})
	return err
}

// ParseBrokers checks a list of brokers, so that no password gets stored as part of an address.
func ParseBrokers(text string) (string, error) {
	hosts, err := flagvalue.ListOf(flagvalue.Text)(text)
	if err != nil {
		return "", err
	}
	cluster, err := source.Connect(source.Config{Brokers: flagvalue.Split(hosts)})
	if err != nil {
		return "", err
	}
	cluster.Close()
	return hosts, nil
}

// Values holds the text of some options, by flag.
type Values map[string]string

func isOption(flag string) bool {
	return slices.ContainsFunc(options, func(o Option) bool { return o.Flag == flag })
}

// Has reports whether an option is given. It panics if there is no such option, so that a typo cannot go unnoticed.
func (v Values) Has(flag string) bool {
	if !isOption(flag) {
		panic("pipeline: there is no option " + flag)
	}
	_, given := v[flag]
	return given
}

// Get returns an option's text, or "" if it is not given. It panics as [Values.Has] does.
func (v Values) Get(flag string) string {
	if !v.Has(flag) {
		return ""
	}
	return v[flag]
}

// Parse checks the values, and returns them as their columns store them.
func (v Values) Parse() (Values, error) {
	for flag := range v {
		if !isOption(flag) {
			return nil, invalidf("a pipeline has no option %s", flag)
		}
	}
	parsed := Values{}
	for _, o := range options {
		if text, given := v[o.Flag]; given {
			if err := flagvalue.Set(parsed, o.Flag, text, o.Parse, o.EmptyIsNull); err != nil {
				return nil, InvalidError{err}
			}
		}
	}
	return parsed, nil
}

// Stored returns the parts of a load spec that parsed values give.
func (v Values) Stored() loadspec.Stored {
	return loadspec.Stored{
		Columns: v.Get("target-columns"), Filters: v.Get("filters"), Parser: v.Get("parser"),
		ParserParameters: v.Get("parser-parameters"), SourceParameters: v.Get("uds-kv-parameters"),
	}
}

// Write returns the way of writing that parsed values give.
func (v Values) Write() (loadspec.Write, error) { return readWrite(v.columns()) }

// columns returns parsed values as [schema.Microbatch.Columns].
func (v Values) columns() map[string]string {
	columns := map[string]string{}
	for _, o := range options {
		columns[o.Column] = v[o.Flag]
	}
	return columns
}

// row returns the columns that parsed values give in one table.
func (v Values) row(table schema.Table) schema.Row {
	row := schema.Row{}
	for _, o := range options {
		if text, given := v[o.Flag]; given && o.Column != "" && o.Table() == table {
			if row[o.Column] = &text; text == "" && o.EmptyIsNull {
				row[o.Column] = nil
			}
		}
	}
	return row
}
