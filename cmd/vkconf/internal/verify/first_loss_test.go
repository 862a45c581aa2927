package verify_test

import (
	"errors"
	"testing"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/verify"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestLossBeforeAPartitionsFirstLoad(t *testing.T) {
	r := newRig(t, "on_data_loss => 'continue'")
	r.Exec("SELECT reset_offsets('m', 0, 0)")
	r.topic.Send(0, ids(0, 100)...)
	r.expire(90)
	r.load()
	r.expect("ok(90-99) ok(90-99) data_loss(0-89)")
}

func TestTopicDeletedBeforeItsFirstLoad(t *testing.T) {
	t.Parallel()
	r, prefix := emptyRig(t), sandboxtest.Name("pattern")
	r.Exec("ALTER TABLE t ADD kafka_topic text")
	r.pipeline("m", prefix+".*", "topic_pattern => true")
	sandboxtest.NewNamedTopic(t, prefix+"a", 1).Send(0, ids(0, 2)...)
	doomed := sandboxtest.NewNamedTopic(t, prefix+"b", 1)
	r.load()
	doomed.Send(0, ids(0, 2)...)
	_, err := doomed.Admin.DeleteTopic(t.Context(), doomed.Name)
	must(t, err)

	var reports []*verify.Report
	sandboxtest.Await(t, func() (err error) {
		if reports, err = verify.Run(t.Context(), r.options(r.Conn)); err == nil && summary(reports[1]) != "unchecked() unchecked() no_topic()" {
			err = errors.New(summary(reports[1]))
		}
		return err
	})
	if text, verified := verify.Conclusion(reports); verified {
		t.Errorf("got %q", text)
	}
}
