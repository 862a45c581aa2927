package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/group"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkatool"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
)

type groupFlags struct {
	*kafkaToolFlags
	names          []string
	members, state bool
	reset          group.Reset
}

func groupTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "group --list|--describe|--delete|--reset-offsets",
		Short: "List, describe, delete or move consumer groups",
		Long: `List, describe, delete or move consumer groups, with the flags of kafka-consumer-groups.sh.
A microbatch's group is only a copy: to move that, use microbatch --update --offset.`,
		Example: `vkconf group --describe --bootstrap-server kafka1:9092 --group billing
vkconf group --reset-offsets --bootstrap-server kafka1:9092 --group billing --topic orders:0,1 --to-earliest --execute`,
	}
	var f groupFlags
	flags := tool.Flags()
	flags.Bool("list", false, "print the groups' names")
	flags.Bool("describe", false, "print each partition's offset, lag and member")
	flags.Bool("delete", false, "delete groups that have no live members, with their offsets")
	flags.Bool("reset-offsets", false, "move a group that has no live members; a dry run until --execute")
	flags.StringArrayVar(&f.names, "group", nil, "the `GROUP`; may be repeated, except for a reset")
	flags.Bool("all-groups", false, "with --describe, all of them")
	flags.Bool("offsets", false, "with --describe, print the offsets, as it does anyway")
	flags.BoolVar(&f.members, "members", false, "with --describe, print the members and their partitions")
	flags.BoolVar(&f.state, "state", false, "with --describe and --list, print each group's state, and whose copy it is")
	flags.StringArrayVar(&f.reset.Topics, "topic", nil, "reset this `TOPIC[:0,1]`, or those partitions of it; may be repeated")
	flags.Bool("all-topics", false, "reset all that the group has offsets for")
	flags.Bool("to-earliest", false, "reset to the oldest message")
	flags.BoolVar(&f.reset.ToLatest, "to-latest", false, "reset to the end")
	flags.Func("to-datetime", "reset to this `TIME` (UTC unless it has an offset), or this long ago, as in '2 hours'", setOptional(&f.reset.ToTime, parseTimeOrAge))
	flags.Func("to-offset", "reset to this `OFFSET`, or the nearest that there is", setOptional(&f.reset.ToOffset, parseNumber))
	flags.Func("shift-by", "reset by `N` offsets, which may be negative", setOptional(&f.reset.ShiftBy, parseNumber))
	flags.Bool("dry-run", false, "only print the new offsets, as it does anyway")
	flags.BoolVar(&f.reset.Execute, "execute", false, "store the new offsets")
	f.kafkaToolFlags = addKafkaToolFlags(tool, true)

	tool.RunE = func(*cobra.Command, []string) error {
		action, err := f.check()
		if err != nil {
			return err
		}
		return f.run(func(env *kafkatool.Env) error { return f.do(tool.Context(), env, action) })
	}
	return tool
}

func (f *groupFlags) check() (action string, err error) {
	destinations := []string{"to-earliest", "to-latest", "to-datetime", "to-offset", "shift-by"}
	action, err = f.action(
		[]string{"list", "state", "json"},
		[]string{"describe", "group", "all-groups", "offsets", "members", "state", "json"},
		[]string{"delete", "group"},
		append([]string{"reset-offsets", "group", "topic", "all-topics", "dry-run", "execute", "json"}, destinations...))
	switch {
	case err != nil, action == "list":
		return action, err
	case slices.Contains(f.names, ""):
		return "", output.Usagef("--group is empty")
	case action == "describe":
		_, err = f.oneOf("group", "all-groups")
		return action, cmp.Or(err, f.exclusive("offsets", "members", "state"))
	case len(f.names) == 0:
		return "", output.Usagef("--%s needs --group", action)
	case action == "delete":
		return action, nil
	case len(f.names) > 1:
		return "", output.Usagef("--reset-offsets takes one --group")
	case f.reset.ToOffset != nil && *f.reset.ToOffset < 0: // for a microbatch, -1 is the end
		return "", output.Usagef("--to-offset must not be negative; use --to-earliest, --to-latest or --shift-by")
	}
	_, scopeErr := f.oneOf("topic", "all-topics")
	_, err = f.oneOf(destinations...)
	return action, cmp.Or(scopeErr, err, f.exclusive("dry-run", "execute"))
}

func (f *groupFlags) do(ctx context.Context, env *kafkatool.Env, action string) error {
	switch {
	case f.state:
		return group.Describe(ctx, env, f.names, group.State)
	case f.members:
		return group.Describe(ctx, env, f.names, group.Members)
	case action == "describe":
		return group.Describe(ctx, env, f.names, group.Offsets)
	case action == "list":
		return group.List(ctx, env)
	case action == "delete":
		return group.Delete(ctx, env, f.names)
	}
	f.reset.Group = f.names[0]
	err := group.ResetOffsets(ctx, env, f.reset)
	if copied, is := errors.AsType[*group.CopyError](err); is {
		return fmt.Errorf("%w; move the microbatch itself (-2 is the oldest message, and -1 the end):\n  vkconf microbatch --update --offset OFFSET --microbatch %s",
			err, shellWord(cmp.Or(copied.Microbatch, "NAME")))
	}
	return err
}
