package group

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkatool"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/source"
)

// View is what to show of a group.
type View uint8

// The views.
const (
	Offsets View = iota
	Members
	State
)

// groupNames leaves out the groups that are not consumers', such as Kafka Connect's.
func groupNames(ctx context.Context, env *kafkatool.Env) ([]string, error) {
	admin, err := env.Admin(ctx)
	if err != nil {
		return nil, err
	}
	groups, err := admin.ListGroups(ctx)
	maps.DeleteFunc(groups, func(_ string, g kadm.ListedGroup) bool { return g.ProtocolType != "consumer" && g.ProtocolType != "" })
	return groups.Groups(), kafka.Classify(err)
}

// List prints the consumer groups' names.
func List(ctx context.Context, env *kafkatool.Env) error {
	type row struct {
		Group string `json:"group"`
	}
	names, err := groupNames(ctx, env)
	if err != nil {
		return err
	}
	var rows []row
	for _, name := range names {
		rows = append(rows, row{name})
	}
	return kafkatool.PrintRows(env, "", rows, func(r row) []string { return []string{r.Group} })
}

// Describe prints a view of the named groups, or of all if none is named.
func Describe(ctx context.Context, env *kafkatool.Env, names []string, view View) (err error) {
	all := len(names) == 0
	if all {
		if names, err = groupNames(ctx, env); err != nil {
			return err
		}
	}
	groups, err := readGroups(ctx, env, names, all)
	switch {
	case err != nil:
		return err
	case view == Members:
		return printMembers(env, groups)
	case view == State:
		return printStates(env, groups)
	}
	return printLags(ctx, env, groups)
}

func printStates(env *kafkatool.Env, groups []*kafkatool.Group) error {
	type row struct {
		Group      string `json:"group"`
		State      string `json:"state"`
		Members    int    `json:"members"`
		Microbatch string `json:"microbatch,omitempty"`
	}
	var rows []row
	for _, g := range groups {
		rows = append(rows, row{g.Name, g.State, len(g.Members), g.Microbatch})
	}
	return kafkatool.PrintRows(env, "GROUP STATE MEMBERS MICROBATCH", rows, func(r row) []string {
		return []string{r.Group, r.State, fmt.Sprint(r.Members), r.Microbatch}
	})
}

func printMembers(env *kafkatool.Env, groups []*kafkatool.Group) error {
	type row struct {
		Group string `json:"group"`
		kafkatool.Consumer
		Assignment map[string][]int32 `json:"assignment"`
	}
	var rows []row
	for _, g := range groups {
		if len(g.Members) == 0 {
			env.Note(fmt.Sprintf("Group %s has no live members.", output.Escape(g.Name)))
		}
		for _, m := range g.Members {
			assignment := map[string][]int32{}
			for _, topic := range m.Assignment.Sorted() {
				assignment[topic.Topic] = topic.Partitions
			}
			rows = append(rows, row{g.Name, m.Consumer, assignment})
		}
	}
	return kafkatool.PrintRows(env, "GROUP CONSUMER-ID HOST CLIENT-ID ASSIGNMENT", rows, func(r row) []string {
		var topics []string
		for _, topic := range slices.Sorted(maps.Keys(r.Assignment)) {
			topics = append(topics, topic+":"+kafkatool.JoinNumbers(r.Assignment[topic]))
		}
		return []string{r.Group, r.ID, r.Host, r.Client, strings.Join(topics, " ")}
	})
}

// lagReport is a partition that a group has an offset or a member for.
type lagReport struct {
	Group     string `json:"group"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    *int64 `json:"current_offset"`
	End       *int64 `json:"log_end_offset"`
	Lag       *int64 `json:"lag"`
	kafkatool.Consumer
}

func ownersOf(g *kafkatool.Group) map[source.Partition]kafkatool.Consumer {
	owners := map[source.Partition]kafkatool.Consumer{}
	for p := range g.Offsets {
		owners[p] = kafkatool.Consumer{}
	}
	for _, m := range g.Members {
		m.Assignment.Each(func(topic string, number int32) {
			owners[source.Partition{Topic: topic, Number: number}] = m.Consumer
		})
	}
	return owners
}

func printLags(ctx context.Context, env *kafkatool.Env, groups []*kafkatool.Group) error {
	wanted := map[source.Partition]kafkatool.Consumer{}
	for _, g := range groups {
		maps.Copy(wanted, ownersOf(g))
	}
	topics, err := env.Cluster.Topics(ctx)
	if err != nil {
		return err
	}
	ends, err := env.Cluster.Watermarks(ctx, slices.DeleteFunc(kafkatool.Online(topics), func(p source.Partition) bool { _, is := wanted[p]; return !is }))
	if err != nil {
		env.Warn("not all lags are shown: " + err.Error())
	}
	var rows []lagReport
	for _, g := range groups {
		owners := ownersOf(g)
		if len(owners) == 0 {
			env.Note(fmt.Sprintf("Group %s has no offsets.", output.Escape(g.Name)))
		}
		for _, p := range slices.SortedFunc(maps.Keys(owners), kafkatool.ComparePartitions) {
			row := lagReport{Group: g.Name, Topic: p.Topic, Partition: p.Number, Offset: kafkatool.OffsetOf(g.Offsets, p), End: kafkatool.OffsetOf(ends, p), Consumer: owners[p]}
			if row.Offset != nil && row.End != nil {
				row.Lag = new(*row.End - *row.Offset)
			}
			rows = append(rows, row)
		}
	}
	return kafkatool.PrintRows(env, "GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID", rows, func(r lagReport) []string {
		return []string{r.Group, r.Topic, fmt.Sprint(r.Partition), kafkatool.Optional(r.Offset), kafkatool.Optional(r.End), kafkatool.Optional(r.Lag), r.ID, r.Host, r.Client}
	})
}
