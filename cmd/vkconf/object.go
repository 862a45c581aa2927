package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
)

// objectFlags are the flags of a tool that edits one kind of config object.
type objectFlags struct {
	*common
	object *admin.Object

	create, read, update, remove bool
	dump, skipValidation         bool
	validation                   string
	unset                        []string
}

// isShared marks the flags that all such tools have, which the docs list once.
const isShared = "shared"

func objectTool(object *admin.Object) *cobra.Command {
	return newObjectFlags(object).tool
}

// newObjectFlags makes an object's tool.
func newObjectFlags(object *admin.Object) *objectFlags {
	o := &objectFlags{object: object}
	tool := &cobra.Command{Use: object.Tool + " --create|--read|--update|--delete", Short: object.Summary, Example: object.Example}
	tool.RunE = func(*cobra.Command, []string) error { return o.run() }
	flags := tool.Flags()
	flags.BoolVar(&o.create, "create", false, "create one; also spelt --add")
	flags.BoolVar(&o.read, "read", false, "print those that match, as JSON lines; a filter takes LIKE's % and _, and a list of names")
	flags.BoolVar(&o.update, "update", false, "change one; a running scheduler picks up the change")
	flags.BoolVar(&o.remove, "delete", false, "delete one that nothing uses")
	addFields(tool, object)
	flags.BoolVar(&o.dump, "dump", false, "with --read, print the SQL and not its result")
	flags.StringSliceVar(&o.unset, "unset", nil, "with --update, put these `FLAGS` back to their defaults, as in --unset cron,max-parallelism")
	flags.Lookup("unset").Hidden = len(object.Unsettable()) == 0
	flags.StringVar(&o.validation, "validation-type", "ERROR", "`ERROR|WARN|SKIP`: when validation fails, refuse the change or only warn; or skip validation")
	flags.BoolVar(&o.skipValidation, "skip-validation", false, "the same as --validation-type SKIP")
	mark(flags, isShared, "create", "read", "update", "delete", "dump", "unset", "validation-type", "skip-validation")
	o.common = addCommonFlags(tool)
	return o
}

func (o *objectFlags) run() error {
	var action admin.Action
	for each, chosen := range map[admin.Action]bool{admin.Create: o.create, admin.Read: o.read, admin.Update: o.update, admin.Delete: o.remove} {
		if chosen {
			action |= each
		}
	}
	if len(action.Names()) != 1 {
		return output.Usagef("give exactly one of --create, --read, --update and --delete")
	}
	request := fieldValues(o.tool, o.object)
	request.Action, request.Validation = action, o.validation
	request.Dump = o.dump && (action == admin.Read || o.tool.Flags().Changed("dump"))
	if o.skipValidation {
		request.Validation = "SKIP"
	}
	for _, name := range o.unset {
		request.Unset = append(request.Unset, string(normalizeFlag(nil, strings.TrimLeft(name, "- "))))
	}
	return o.administer(func(a *admin.Admin) error { return a.Do(o.tool.Context(), o.object, request) })
}

func addFields(tool *cobra.Command, object *admin.Object) {
	for _, field := range object.Fields {
		tool.Flags().Var(&fieldValue{Field: field}, field.Flag, field.Help)
	}
}

func fieldValues(tool *cobra.Command, object *admin.Object) admin.Request {
	request := admin.Request{Flags: map[string]string{}, Conf: map[string]string{}}
	for _, field := range object.Fields {
		if f := tool.Flag(field.Flag); f.Changed {
			request.Flags[field.Flag] = f.Value.String()
		} else if marked(f, isFromConf) {
			request.Conf[field.Flag] = f.Value.String()
		}
	}
	return request
}

// fieldValue is a flag's text. Unlike pflag's own values, a repeat does not overwrite it.
type fieldValue struct {
	admin.Field
	text string
	set  bool
}

func (v *fieldValue) Set(text string) error {
	switch {
	case v.set && v.List:
		text = v.text + "," + text
	case v.set && text != v.text:
		return errors.New("it is given twice, with different values")
	}
	v.text, v.set = text, true
	return nil
}

func (v *fieldValue) String() string { return v.text }
func (*fieldValue) Type() string     { return "string" }
