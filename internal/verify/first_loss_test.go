package verify_test

import "testing"

func TestLossBeforeAPartitionsFirstLoad(t *testing.T) {
	r := newRig(t, "on_data_loss => 'continue'")
	r.Exec("SELECT reset_offsets('m', 0, 0)")
	r.topic.Send(0, ids(0, 100)...)
	r.expire(90)
	r.load()
	r.expect("ok(90-99) ok(90-99) data_loss(0-89)")
}
