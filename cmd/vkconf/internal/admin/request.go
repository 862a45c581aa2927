package admin

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/flagvalue"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/schema"
)

// Object is a kind of config object.
type Object struct {
	// Tool is the tool that edits it. Summary and Example are for that tool's help.
	Tool, Summary, Example string
	Fields                 []Field

	table   schema.Table
	listing listing

	// The steps of a create or an update, in their order. Any may be nil.
	prepare func(ctx context.Context, e *edit) error            // holds no lock, so it may wait for a broker
	check   func(ctx context.Context, tx pgx.Tx, e *edit) error // comes before the row is written
	finish  func(ctx context.Context, tx pgx.Tx, e *edit) error // sees the row as written
}

// Request is one run of an object's tool.
type Request struct {
	Action Action
	// Flags came from the command line, and must all apply to the action.
	// Conf came from a conf file, which serves many commands.
	Flags, Conf map[string]string
	// Unset names the flags whose columns an update puts back to their defaults.
	Unset []string
	// Dump prints a read's SQL in place of its result.
	Dump bool
	// Validation is ERROR, WARN or SKIP.
	Validation string
}

// Do carries out a request.
func (a *Admin) Do(ctx context.Context, o *Object, r Request) error {
	values, err := o.applicable(r)
	if err != nil {
		return err
	}
	if r.Action == Read {
		return a.read(ctx, o, values, r.Dump)
	}
	e := &edit{Admin: a, object: o, action: r.Action, values: map[string]string{}, columns: schema.Row{}}
	if e.validation, err = flagvalue.OneOf(refuse, warn, skip)(r.Validation); err != nil {
		return output.Usagef("--validation-type: %w", err)
	}
	if err := e.take(values, r.Unset); err != nil {
		return err
	}
	return e.explain(e.run(ctx))
}

// applicable returns the values that count for the action, by flag.
func (o *Object) applicable(r Request) (map[string]string, error) {
	action := "--" + r.Action.Names()[0]
	switch {
	case r.Dump && r.Action != Read:
		return nil, output.Usagef("--dump goes with --read, not with %s", action)
	case len(r.Unset) > 0 && r.Action != Update:
		return nil, output.Usagef("--unset goes with --update, not with %s", action)
	}
	values := map[string]string{}
	maps.Copy(values, r.Conf)
	for _, flag := range r.Unset {
		delete(values, flag)
	}
	maps.Copy(values, r.Flags)
	for _, f := range o.Fields {
		_, typed := r.Flags[f.Flag]
		_, accompanied := values[f.with]
		alone := f.with != "" && !accompanied && r.Action != Read
		switch misplaced := f.Actions()&r.Action == 0; {
		case typed && misplaced:
			return nil, output.Usagef("--%s goes with --%s, not with %s", f.Flag, strings.Join(f.Actions().Names(), " or --"), action)
		case typed && alone:
			return nil, output.Usagef("--%s needs --%s", f.Flag, f.with)
		case misplaced || alone:
			delete(values, f.Flag)
		}
		if f.needed&r.Action != 0 && values[f.Flag] == "" {
			return nil, output.Usagef("%s %s needs --%s", o.Tool, action, f.Flag)
		}
	}
	return values, nil
}

// take parses the values, and works out what to store.
func (e *edit) take(values map[string]string, unset []string) error {
	changes := len(unset)
	for _, f := range e.object.Fields {
		text, given := values[f.Flag]
		if !given {
			continue
		}
		if err := flagvalue.Set(e.values, f.Flag, text, f.parse, f.optional); err != nil {
			return output.Usagef("%w", err)
		}
		if !f.key {
			changes++
			e.checked = e.checked || f.checked
		}
	}
	for _, f := range e.object.Fields {
		if value, given := e.values[f.Flag]; given && f.column != "" && (!f.key || e.action == Create) {
			e.columns[f.column] = &value
			if value == "" && f.optional {
				e.columns[f.column] = nil
			}
		}
	}
	if e.action == Update && changes == 0 {
		return output.Usagef("%s --update was given nothing to change", e.object.Tool)
	}
	e.checked = e.checked || e.action == Create
	return e.takeUnset(unset)
}

func (e *edit) takeUnset(flags []string) error {
	known := e.object.Unsettable()
	for _, flag := range flags {
		if !slices.Contains(known, flag) {
			return output.Usagef("--unset: %w", params.Unknown("setting", flag, known))
		}
		if _, given := e.values[flag]; given {
			return output.Usagef("--%s is both set and unset", flag)
		}
		f := e.object.Fields[slices.IndexFunc(e.object.Fields, func(f Field) bool { return f.Flag == flag })]
		e.columns[f.column] = nil
		e.checked = e.checked || f.checked
	}
	return nil
}

// Unsettable lists the flags whose columns have a default to go back to.
func (o *Object) Unsettable() []string {
	var flags []string
	for _, f := range o.Fields {
		if f.column != "" && f.On&write == write && f.needed == 0 && !f.key {
			flags = append(flags, f.Flag)
		}
	}
	return flags
}
