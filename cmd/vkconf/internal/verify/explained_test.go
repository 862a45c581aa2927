package verify_test

import (
	"strings"
	"testing"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/verify"
)

// Once retention has cut into a frame, or into pruned history, its number of rows says little.
func TestAnExplanationCoversOnlyItsOwnRows(t *testing.T) {
	r := newRig(t, "where_clause => 'id <> 5'")
	r.load(append(ids(0, 110), `{"id":"x"}`)...)
	r.expire(2)
	r.Exec("DELETE FROM stream_rejects")
	const cut = " retention(0-1) part_of_frame(2-110) "
	r.damage([][2]string{
		{"SELECT", "unchecked() unchecked()" + cut + "unaccounted(5, 110)x2"},
		{"DELETE FROM t WHERE id >= 10", "unchecked() mismatch(2-110)" + cut + "missing_among(5, 10-110)x100"},
	})
}

func TestReplayedRejectHidesNoMoreThanOneRow(t *testing.T) {
	r := newRig(t)
	r.load(append(ids(0, 110), `{"id":"x"}`)...)
	r.Exec("DELETE FROM stream_rejects; INSERT INTO t VALUES (110, 0, 110); DELETE FROM t WHERE id < 100")
	r.expect("ok(0-110) mismatch(0-110) missing_among(0-99)x99")
}

func TestRowWithNoPositionStandsForOneRow(t *testing.T) {
	r := newRig(t)
	r.load(ids(0, 4)...)
	r.load(ids(4, 8)...)
	r.Exec("UPDATE t SET kafka_offset = NULL WHERE id = 0")
	r.damage([][2]string{
		{"SELECT", "ok(0-7) partial(1-7) no_position(0)"},
		{"DELETE FROM t WHERE id = 2", "ok(0-7) mismatch(1-7) no_position(0) missing(2)x1"},
		{"DELETE FROM t WHERE id BETWEEN 1 AND 5", "ok(0-7) mismatch(6-7) no_position(0-5) missing_unplaced(0-5)x5"},
	})
}

func TestLastLine(t *testing.T) {
	r := newRig(t)
	expect := func(want string) {
		t.Helper()
		reports, err := verify.Run(t.Context(), r.options(r.Conn))
		must(t, err)
		var printed strings.Builder
		must(t, verify.Print(&printed, reports, false))
		if !strings.Contains(printed.String(), want) {
			t.Errorf("got:\n%s\nwant: %s", &printed, want)
		}
	}
	expect("\nNot verified: nothing could be checked")
	r.load(ids(0, 3)...)
	expect("\nVerified: every message")
	r.Exec("ALTER TABLE t DROP kafka_offset")
	expect("\nVerified only in part")
	r.topic.Send(0, ids(3, 5)...)
	r.Exec("UPDATE stream_offsets SET next_offset = 5")
	expect("Warnings:\n  " + r.topic.Name + "|0 at 3-4: these were not loaded")
	expect("\nNot verified: the table may lack")
}
