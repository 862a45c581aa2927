package verify_test

import "testing"

func TestMergedHistoryIsVerified(t *testing.T) {
	r := mixed(t)
	r.Exec("UPDATE stream_microbatch_history SET frame_start = now() - interval '2 days', frame_end = now() - interval '2 days'; SELECT _prune()")
	r.Expect("SELECT start_offset, end_offset FROM stream_microbatch_history WHERE stint IS NOT NULL", "0|15")
	r.expect("ok(0-15) ok(0-15)")
	r.Exec("UPDATE stream_microbatch_history SET partition_bytes = 5 WHERE stint IS NOT NULL")
	r.expect("mismatch(0-15) ok(0-15) totals() messages(0-15)")
}
