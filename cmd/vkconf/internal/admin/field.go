package admin

import (
	"github.com/vkconf/vkconf/internal/flagvalue"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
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

	needed Action           // the actions that require it
	with   string           // a flag without which it means nothing in an edit
	parse  flagvalue.Parser // nil takes the text as it is
	column string           // where an edit stores it
	key    bool             // it picks the row, so only Create stores it
	// refers is the table of the object that it names, whose id the column stores.
	refers schema.Table
	// within is the flag that names the object's cluster or schema, since its name alone may be ambiguous.
	within string
	// optional is true if empty text stands for NULL.
	optional bool
	// checked is true if a change calls for validation. Other changes, such as a pause, are never refused.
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

// OptionFields returns the flags of some of a pipeline's options.
func OptionFields(wanted func(pipeline.Option) bool) (fields []Field) {
	for _, o := range pipeline.Options() {
		if !wanted(o) {
			continue
		}
		column := "m." + o.Column
		if o.InLoadSpec {
			column = "l." + o.Column
		}
		filters := map[pipeline.Match]filter{
			pipeline.MatchName: anyCase(column), pipeline.MatchExactCase: likeAny(column, "LIKE"),
			pipeline.MatchText: likeText(column), pipeline.MatchValue: among(column, o.Parse),
		}
		fields = append(fields, Field{
			Flag: o.Flag, Help: o.Help, On: write, List: o.List, with: o.Needs, parse: o.Parse, column: o.Column,
			optional: o.EmptyIsNull, checked: o.Validated, allowed: o.Allowed, filter: filters[o.Match],
		})
	}
	return fields
}
