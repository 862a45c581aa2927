package scheduler_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// awaitShares waits until the topic's group is settled, with members that have so many partitions each.
func awaitShares(t *testing.T, topic *sandboxtest.Topic, want ...int) {
	t.Helper()
	sandboxtest.Await(t, func() error {
		groups, err := topic.Admin.DescribeGroups(t.Context(), topic.Name)
		var got []int
		for _, member := range groups[topic.Name].Members {
			if assigned, ok := member.Assigned.AsConsumer(); ok && len(assigned.Topics) > 0 {
				got = append(got, len(assigned.Topics[0].Partitions))
			}
		}
		if slices.Sort(got); err != nil || groups[topic.Name].State != "Stable" || !slices.Equal(got, want) {
			return fmt.Errorf("the shares are %v, want %v (%w)", got, want, err)
		}
		return nil
	})
}

func TestInstancesJoinAndLeaveUnderLoad(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 4, "batch_records => 10")
	sent := 0
	send := func() {
		for partition := range int32(4) {
			topic.Send(partition, numbers(sent, sent+250)...)
			sent += 250
		}
	}
	first := r.launch(scheduler.Config{})
	send()
	r.Exec("UPDATE stream_scheduler SET scale_out = true")
	awaitShares(t, topic, 4)
	send()
	r.launch(scheduler.Config{})
	r.launch(scheduler.Config{})
	awaitShares(t, topic, 1, 1, 2)
	send()
	must(t, first.stop())
	send()
	awaitShares(t, topic, 2, 2)

	r.Await("SELECT state, rows_loaded FROM stream_status", "running|4000")
	r.Expect("SELECT count(*), count(DISTINCT id) FROM t", "4000|4000")
	r.Expect("SELECT exception FROM stream_events WHERE log_level = 'ERROR'")
	sandboxtest.Await(t, func() error {
		lags, err := topic.Admin.Lag(t.Context(), topic.Name)
		if lag := lags[topic.Name].Lag; err != nil || len(lag[topic.Name]) != 4 || lag.Total() != 0 {
			return fmt.Errorf("the group's lag is %v (%w)", lag.Total(), err)
		}
		return nil
	})
}

func TestInstancesReachTheEndTogether(t *testing.T) {
	r := newRig(t)
	r.Exec("UPDATE stream_scheduler SET scale_out = true")
	topic := r.pipeline("t", 2, "batch_records => 10")
	topic.Send(0, "0")
	topic.Send(1, numbers(1, 1000)...)
	instances := []*launched{r.launch(scheduler.Config{StopOnEOF: true}), r.launch(scheduler.Config{StopOnEOF: true})}
	for _, instance := range instances {
		must(t, instance.wait())
		r.Expect("SELECT count(*), count(DISTINCT id) FROM t", "1000|1000")
	}
}

func TestTwoMicrobatchesCannotShareAGroup(t *testing.T) {
	r := newRig(t)
	r.Exec("UPDATE stream_scheduler SET scale_out = true; CREATE TABLE u (id int)")
	topic := r.pipeline("t", 2)
	r.launch(scheduler.Config{})
	awaitShares(t, topic, 2)
	r.pipelineFrom(topic.Name, "u")
	r.awaitStatus("u", "halted", "use another group")
}
