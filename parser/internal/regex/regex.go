// Package regex is FREGEXPARSER, in which a pattern's named groups are a record's keys.
package regex

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

type options struct {
	pattern    *regexp.Regexp
	logline    string
	terminator string
	formats    format.Table
}

// Definition is the format's entry in the table of formats.
var Definition = format.Definition{Name: "FREGEXPARSER", Configure: configure}

func configure(p *params.Reader, env format.Env) (format.Format, error) {
	o := options{formats: env.Formats, logline: p.String("logline_column", ""), terminator: p.String("record_terminator", "\n")}
	p.Bool("use_jit", false) // tunes Vertica's speed, and means nothing here
	var err error
	switch o.pattern, err = regexp.Compile(p.String("pattern", "")); {
	case err != nil:
		p.Refuse("pattern", fmt.Sprintf("is not in RE2's syntax, which has no look-around or back-references: %v", err))
	case len(o.keys()) == 0:
		p.Refuse("pattern", `must have a named group for each column, as in '(?<id>\d+) (?<name>.*)'`)
	case o.terminator == "":
		p.Refuse("record_terminator", "must not be empty")
	}
	return format.Format{Terminator: o.terminator, Bind: o.bind}, nil
}

// key is a name with the groups that have it, of which the first that took part counts.
type key struct {
	name   []byte
	groups []int
	*names.Key
}

func (o options) keys() (keys []key) {
	for group, name := range o.pattern.SubexpNames() {
		if group == 0 {
			name = o.logline
		}
		if i := slices.IndexFunc(keys, func(k key) bool { return string(k.name) == name }); i >= 0 {
			keys[i].groups = append(keys[i].groups, group)
		} else if name != "" {
			keys = append(keys, key{name: []byte(name), groups: []int{group}})
		}
	}
	return keys
}

func (o options) bind(fields []record.Field) (record.Decoder, error) {
	matcher := names.New(fields, names.Options{})
	d := &decoder{
		pattern: o.pattern, formats: o.formats, keys: o.keys(), Noticer: matcher, matcher: matcher,
		lines: format.Lines{Terminator: []byte(o.terminator)},
	}
	var listed []string
	wanted := len(fields) == 0 || d.matcher.WantsWhole()
	for i := range d.keys {
		k := &d.keys[i]
		k.Key = d.matcher.Child(d.matcher.Root(), k.name)
		listed, wanted = append(listed, string(k.name)), wanted || k.Wanted
	}
	if !wanted {
		return nil, fmt.Errorf("name the pattern's groups as the columns are named: %w", d.matcher.NoMatch(listed))
	}
	return d, nil
}

type decoder struct {
	pattern        *regexp.Regexp
	formats        format.Table
	keys           []key
	record.Noticer // the matcher
	matcher        *names.Matcher

	message []byte
	lines   format.Lines
	object  format.Object
}

func (d *decoder) Begin(_ context.Context, message []byte) error {
	d.message, d.lines.Rest = message, message
	return nil
}

func (d *decoder) Next(row *record.Row) bool {
	text, raw, found := d.lines.Next()
	if found {
		row.Set(raw, nil, d.fill(text, row.Values))
	}
	return found
}

func (d *decoder) fill(text []byte, values []record.Value) error {
	spans := d.pattern.FindSubmatchIndex(text)
	if spans == nil {
		return fault.NoMatch.Errorf("the record %.80q does not match the pattern%s", text, d.formats.Hint(d.message))
	}
	d.matcher.Start(values)
	for _, k := range d.keys {
		v := record.Value{Kind: record.Null}
		if i := slices.IndexFunc(k.groups, func(group int) bool { return spans[2*group] >= 0 }); i >= 0 {
			v = record.Value{Kind: record.Text, Bytes: text[spans[2*k.groups[i]]:spans[2*k.groups[i]+1]]}
		}
		if d.matcher.Set(k.Key, v); d.matcher.WantsWhole() {
			d.object.Add(k.name, &v)
		}
	}
	if d.matcher.WantsWhole() {
		d.matcher.SetWhole(d.object.Finish())
	}
	return d.matcher.Finish()
}
