package main

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/rejects"
)

type rejectsFlags struct {
	rejects.Rejects
	read, replay, remove, force, asJSON bool
	before, key, contains               string
}

func rejectsTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "rejects --read|--replay|--delete",
		Short: "Look at rejected records, load them again, or prune them",
		Long: `Look at rejected records, load them again, or prune them.
A replay is safe beside a running scheduler, and safe to repeat.`,
		Example: `vkconf rejects --read --conf kafka.props
vkconf rejects --replay --conf kafka.props --microbatch orders
vkconf rejects --delete --conf kafka.props --contains ann@example.com`,
	}
	var f rejectsFlags
	flags := tool.Flags()
	flags.BoolVar(&f.read, "read", false, "group them by cause, with examples")
	flags.BoolVar(&f.replay, "replay", false, "run them through the current spec and table; those that load leave the rejects table")
	flags.BoolVar(&f.remove, "delete", false, "delete those that --before, --key and --contains select")
	flags.StringVar(&f.Microbatch, "microbatch", "", "only those of the microbatch of this `NAME`; needed for --replay")
	flags.StringVar(&f.before, "before", "", "only those rejected before this `TIME` (UTC unless it has an offset), or this long ago, as in '30 days'")
	flags.StringVar(&f.key, "key", "", "only those whose message has this `KEY`; give a binary one as \\x and hex digits")
	flags.StringVar(&f.contains, "contains", "", "only those with this `TEXT` in the record, the key, the headers or the reason")
	flags.BoolVar(&f.force, "force", false, "with --replay, let them replace stored rows that have no version or kafka_offset to compare, and take those whose offsets were read again")
	addTrustFlag(tool, &f.TrustSQL)
	flags.BoolVar(&f.asJSON, "json", false, "print JSON lines")
	c := addCommonFlags(tool)

	tool.RunE = func(*cobra.Command, []string) (err error) {
		if err := f.parseSearch(flags.Changed); err != nil {
			return err
		}
		if err := f.parse(); err != nil {
			return err
		}
		if f.Registries, err = c.kafka.Registries(); err != nil {
			return err
		}
		return c.administer(func(a *admin.Admin) error {
			f.DB, f.Schema, f.Connect = a.DB, a.Schema, c.connector().Connect
			return f.run(tool.Context(), a)
		})
	}
	return tool
}

// parseSearch refuses an empty value, which an unset variable gives, and which would otherwise select everything.
func (f *rejectsFlags) parseSearch(given func(flag string) bool) (err error) {
	if given("key") && (f.key == "" || f.key == `\x`) || given("contains") && f.contains == "" || given("microbatch") && f.Microbatch == "" {
		return output.Usagef("--microbatch, --key and --contains cannot be empty")
	}
	if f.contains != "" {
		f.Contains = &f.contains
	}
	if digits, isHex := strings.CutPrefix(f.key, `\x`); isHex {
		if f.Key, err = hex.DecodeString(digits); err != nil {
			return output.Usagef(`--key: \x must be followed by pairs of hex digits`)
		}
	} else if f.key != "" {
		f.Key = []byte(f.key)
	}
	return nil
}

func (f *rejectsFlags) parse() error {
	switch {
	case f.read == (f.replay || f.remove) || f.replay && f.remove:
		return output.Usagef("give exactly one of --read, --replay and --delete")
	case f.replay && f.Microbatch == "":
		return output.Usagef("--replay needs --microbatch")
	case f.remove && f.before == "" && !f.Searches():
		return output.Usagef("--delete needs --before, --key or --contains; --before 0 is all of them")
	case f.replay && f.Searches():
		return output.Usagef("--key and --contains go only with --read and --delete")
	case f.force && !f.replay:
		return output.Usagef("--force goes only with --replay")
	case f.before == "":
		return nil
	}
	before, err := parseTimeOrAge(f.before)
	if err != nil {
		return output.Usagef("--before: %w", err)
	}
	f.Before = &before
	return nil
}

func (f *rejectsFlags) run(ctx context.Context, a *admin.Admin) error {
	if f.read {
		return f.list(ctx, a)
	}
	if f.remove {
		deleted, err := f.Delete(ctx)
		if err != nil {
			return err
		}
		if err := f.noteUnsearched(ctx, a); err != nil {
			return err
		}
		return f.print(a.Out, fmt.Sprint(deleted, " deleted"), map[string]int64{"deleted": deleted})
	}
	n, err := f.Replay(ctx, f.force)
	if err != nil {
		return err
	}
	if n.Reread > 0 {
		a.Note(fmt.Sprintf("%d were not replayed: after a reset, the microbatch has read their offsets again, or will. "+
			"Prune them with --delete. If Kafka now has other messages at those offsets, replay them with --force.", n.Reread))
	}
	if n.Unavailable > 0 {
		a.Note(fmt.Sprintf("%d were not replayed: they kept no payload, and Kafka no longer gives their records. --read says why.", n.Unavailable))
	}
	return f.print(a.Out, fmt.Sprintf("%d loaded, %d skipped, %d still rejected", n.Loaded, n.Skipped, n.Rejected),
		map[string]int64{"loaded": n.Loaded, "skipped": n.Skipped, "rejected": n.Rejected})
}

func (f *rejectsFlags) list(ctx context.Context, a *admin.Admin) error {
	groups, err := f.Groups(ctx)
	if err == nil {
		err = rejects.PrintGroups(a.Out, groups, f.asJSON)
	}
	if err != nil {
		return err
	}
	return f.noteUnsearched(ctx, a)
}

// noteUnsearched tells of the rejects that the selection could not look at.
func (f *rejectsFlags) noteUnsearched(ctx context.Context, a *admin.Admin) error {
	if f.Searches() {
		omitted, err := f.CountOmitted(ctx)
		if err != nil {
			return err
		}
		if omitted > 0 {
			a.Note(fmt.Sprintf("%d rejects keep no payload, so they have no key or contents to match.", omitted))
		}
	}
	if f.Microbatch != "" {
		return nil
	}
	orphans, err := a.Schema.CountOrphanedRejects(ctx, a.DB)
	if orphans > 0 {
		a.Note(fmt.Sprintf("%s.stream_rejects has %d more that belong to no microbatch, as after one is dropped. Read or delete them with SQL.", a.Schema, orphans))
	}
	return err
}

func (f *rejectsFlags) print(out io.Writer, sentence string, counts map[string]int64) error {
	if f.asJSON {
		return output.JSONLines(out, counts)
	}
	_, err := fmt.Fprintln(out, sentence)
	return err
}
