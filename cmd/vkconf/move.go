package main

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/move"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/source"
)

type moveFlags struct {
	move.Options
	renames, offsets []string
	asJSON           bool
}

func moveTool() *cobra.Command {
	tool := &cobra.Command{
		Use:   "move --microbatch NAMES --to-cluster NAME",
		Short: "Take pipelines to another Kafka cluster, where offsets differ",
		Long: `Find each partition's last loaded message in another cluster's copy of the topic, by its timestamp and contents, and show where the load would go on.
It refuses in doubt, and changes nothing until --execute. Then all the microbatches move in one transaction, also while the scheduler runs.`,
		Example: `vkconf move --microbatch orders --to-cluster new
vkconf move --from-cluster old --to-cluster new --topic-prefix old. --update-tables --execute`,
	}
	f := moveFlags{Options: move.Options{Timeout: 30 * time.Second}}
	flags := tool.Flags()
	flags.StringSliceVar(&f.Microbatches, "microbatch", nil, "the `NAMES` of the microbatches or mirrors to move")
	flags.StringVar(&f.From, "from-cluster", "", "or move all that read the cluster of this `NAME`")
	flags.StringVar(&f.To, "to-cluster", "", "the new cluster's `NAME`")
	flags.StringVar(&f.TopicPrefix, "topic-prefix", "", "the `TEXT` before each topic's name there, as MirrorMaker adds it")
	flags.StringSliceVar(&f.renames, "rename", nil, "other names of topics there, as a list of `OLD=NEW`")
	flags.BoolVar(&f.Execute, "execute", false, "move, and do not only show the places")
	flags.BoolVar(&f.UpdateTables, "update-tables", false, "make the kafka_offset of the stored rows negative, and rename their kafka_topic")
	flags.BoolVar(&f.NoCopy, "no-copy", false, "the new topics have only new messages: check that the old ones are loaded, and start at the beginning")
	flags.IntVar(&f.Compare, "compare", 1000, "the copy must have the same `N` messages before the place")
	flags.Var(parsed(&f.Timeout, loadspec.ParseInterval), "timeout", "wait for this `TIME` for a copy that is behind")
	flags.StringSliceVar(&f.offsets, "offset", nil, "go on at these offsets of the new cluster, unchecked: a list of `TOPIC:PARTITION=OFFSET`")
	flags.StringSliceVar(&f.Allow, "allow", nil, "go on despite this `RISK`: unchecked-sql")
	addTrustFlag(tool, &f.TrustSQL)
	flags.BoolVar(&f.asJSON, "json", false, "print a JSON line for each partition")
	c := addCommonFlags(tool)

	tool.RunE = func(*cobra.Command, []string) (err error) {
		if err := f.parse(); err != nil {
			return err
		}
		if f.Registries, err = c.kafka.Registries(); err != nil {
			return err
		}
		return c.administer(func(a *admin.Admin) error {
			f.DB, f.Schema, f.Connect = a.DB, a.Schema, a.Kafka.Connect
			report, failure := move.Run(tool.Context(), f.Options)
			err := report.Print(a.Out, f.asJSON)
			for _, note := range report.Notes {
				a.Note(note)
			}
			return errors.Join(failure, err)
		})
	}
	return tool
}

var givenOffset = regexp.MustCompile(`^(.+):(\d{1,9})=(\d{1,18})$`)

func (f *moveFlags) parse() error {
	switch {
	case (len(f.Microbatches) == 0) == (f.From == ""):
		return output.Usagef("say what to move, with either --microbatch or --from-cluster")
	case f.To == "":
		return output.Usagef("name the new cluster with --to-cluster")
	case f.Compare < 1 || f.Compare > move.MaxCompare:
		return output.Usagef("--compare must be from 1 to %d", move.MaxCompare)
	}
	f.Rename, f.Offsets = map[string]string{}, map[source.Partition]int64{}
	for _, pair := range f.renames {
		from, to, _ := strings.Cut(pair, "=")
		if from == "" || to == "" || f.Rename[from] != "" {
			return output.Usagef("--rename takes OLD=NEW once for each topic, and not %q", pair)
		}
		f.Rename[from] = to
	}
	for _, text := range f.offsets {
		parts := givenOffset.FindStringSubmatch(text)
		if parts == nil {
			return output.Usagef("--offset takes TOPIC:PARTITION=OFFSET, and not %q", text)
		}
		number, _ := strconv.Atoi(parts[2]) // the pattern admits only numbers that fit
		key := source.Partition{Topic: parts[1], Number: int32(number)}
		if _, twice := f.Offsets[key]; twice {
			return output.Usagef("--offset names partition %s twice", key)
		}
		f.Offsets[key], _ = strconv.ParseInt(parts[3], 10, 64)
	}
	return checkRisks(f.Allow, move.UncheckedSQL)
}
