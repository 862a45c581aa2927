package scheduler_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestScaleOutRefusesAnApplicationsGroup(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 2)
	topic.Send(0, "1")
	application := sandboxtest.Client(t, kgo.ConsumerGroup(topic.Name), kgo.ConsumeTopics(topic.Name), kgo.ServerSideBalancer())
	must(t, application.PollFetches(r.timely()).Err())

	r.Exec("UPDATE stream_scheduler SET scale_out = true")
	r.launch(scheduler.Config{})
	r.awaitStatus("t", "halted", "group.protocol=consumer")
	r.Expect("SELECT count(*) FROM t", "0")
}
