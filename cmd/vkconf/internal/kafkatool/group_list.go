package kafkatool

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/source"
)

// GroupView is what to show of a group.
type GroupView uint8

// The views.
const (
	Offsets GroupView = iota
	Members
	State
)

// groupNames asks every broker, since each knows only the groups that it coordinates.
func (k *Kafka) groupNames(ctx context.Context) ([]string, error) {
	names := map[string]bool{}
	err := persist(ctx, func() error {
		brokers, err := k.Cluster.Brokers(ctx)
		if err != nil {
			return err
		}
		for _, broker := range brokers {
			response, err := k.client().Send(ctx, kafka.Address(broker.Host, broker.Port), kmsg.NewPtrListGroupsRequest())
			if err != nil {
				return err
			}
			listed := response.(*kmsg.ListGroupsResponse)
			if err := kafka.Code(listed.ErrorCode); err != nil {
				return fmt.Errorf("broker %d: %w", broker.ID, err)
			}
			for _, g := range listed.Groups {
				if g.ProtocolType == "consumer" || g.ProtocolType == "" { // and not Connect's, say
					names[g.Group] = true
				}
			}
		}
		return nil
	})
	return slices.Sorted(maps.Keys(names)), err
}

// ListGroups prints the consumer groups' names.
func (k *Kafka) ListGroups(ctx context.Context) error {
	type row struct {
		Group string `json:"group"`
	}
	names, err := k.groupNames(ctx)
	if err != nil {
		return err
	}
	var rows []row
	for _, name := range names {
		rows = append(rows, row{name})
	}
	return printRows(k, "", rows, func(r row) []string { return []string{r.Group} })
}

// DescribeGroups prints a view of the named groups, or of all if none is named.
func (k *Kafka) DescribeGroups(ctx context.Context, names []string, view GroupView) (err error) {
	all := len(names) == 0
	if all {
		if names, err = k.groupNames(ctx); err != nil {
			return err
		}
	}
	groups, err := k.readGroups(ctx, names, all)
	switch {
	case err != nil:
		return err
	case view == Members:
		return k.printMembers(groups)
	case view == State:
		return k.printStates(groups)
	}
	return k.printLags(ctx, groups)
}

func (k *Kafka) printStates(groups []*group) error {
	type row struct {
		Group      string `json:"group"`
		State      string `json:"state"`
		Members    int    `json:"members"`
		Microbatch string `json:"microbatch,omitempty"`
	}
	var rows []row
	for _, g := range groups {
		rows = append(rows, row{g.name, g.state, len(g.members), g.microbatch})
	}
	return printRows(k, "GROUP STATE MEMBERS MICROBATCH", rows, func(r row) []string {
		return []string{r.Group, r.State, fmt.Sprint(r.Members), r.Microbatch}
	})
}

func (k *Kafka) printMembers(groups []*group) error {
	type row struct {
		Group string `json:"group"`
		consumer
		Assignment map[string][]int32 `json:"assignment"`
	}
	var rows []row
	for _, g := range groups {
		if len(g.members) == 0 {
			k.Note(fmt.Sprintf("Group %s has no live members.", harmless(g.name)))
		}
		for _, m := range g.members {
			assignment := map[string][]int32{}
			for _, p := range slices.SortedFunc(slices.Values(m.share), comparePartitions) {
				assignment[p.Topic] = append(assignment[p.Topic], p.Number)
			}
			rows = append(rows, row{g.name, m.consumer, assignment})
		}
	}
	return printRows(k, "GROUP CONSUMER-ID HOST CLIENT-ID ASSIGNMENT", rows, func(r row) []string {
		var topics []string
		for _, topic := range slices.Sorted(maps.Keys(r.Assignment)) {
			topics = append(topics, topic+":"+joinNumbers(r.Assignment[topic]))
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
	consumer
}

func (g *group) owners() map[source.Partition]consumer {
	owners := map[source.Partition]consumer{}
	for p := range g.offsets {
		owners[p] = consumer{}
	}
	for _, m := range g.members {
		for _, p := range m.share {
			owners[p] = m.consumer
		}
	}
	return owners
}

func (k *Kafka) printLags(ctx context.Context, groups []*group) error {
	wanted := map[source.Partition]consumer{}
	for _, g := range groups {
		maps.Copy(wanted, g.owners())
	}
	topics, err := k.Cluster.Topics(ctx)
	if err != nil {
		return err
	}
	ends, err := k.Cluster.Watermarks(ctx, slices.DeleteFunc(led(topics), func(p source.Partition) bool { _, is := wanted[p]; return !is }))
	if err != nil {
		k.Warn("not all lags are shown: " + err.Error())
	}
	var rows []lagReport
	for _, g := range groups {
		owners := g.owners()
		if len(owners) == 0 {
			k.Note(fmt.Sprintf("Group %s has no offsets.", harmless(g.name)))
		}
		for _, p := range slices.SortedFunc(maps.Keys(owners), comparePartitions) {
			row := lagReport{Group: g.name, Topic: p.Topic, Partition: p.Number, Offset: lookUp(g.offsets, p), End: lookUp(ends, p), consumer: owners[p]}
			if row.Offset != nil && row.End != nil {
				row.Lag = new(*row.End - *row.Offset)
			}
			rows = append(rows, row)
		}
	}
	return printRows(k, "GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID", rows, func(r lagReport) []string {
		return []string{r.Group, r.Topic, fmt.Sprint(r.Partition), optional(r.Offset), optional(r.End), optional(r.Lag), r.ID, r.Host, r.Client}
	})
}

func lookUp(offsets map[source.Partition]int64, p source.Partition) *int64 {
	if offset, known := offsets[p]; known {
		return &offset
	}
	return nil
}
