package scheduler

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestTimetable(t *testing.T) {
	for _, tt := range []struct{ name, cron, after, firings string }{
		{"UTC by default", "30 2 * * *", "2026-03-28T12:00:00+09:00", "03-29T02:30Z 03-30T02:30Z"},
		{"skipped in Paris", "CRON_TZ=Europe/Paris 30 2 * * *", "2026-03-28T12:00:00Z", "03-29T01:00Z 03-30T00:30Z"},
		{"skipped in New York", "CRON_TZ=America/New_York 30 2 * * *", "2026-03-07T12:00:00Z", "03-08T07:00Z 03-09T06:30Z"},
		{"repeated in Paris", "TZ=Europe/Paris 30 2 * * *", "2026-10-24T12:00:00Z", "10-25T00:30Z 10-26T01:30Z"},
		{"repeated in New York", "TZ=America/New_York 30 1 * * *", "2026-10-31T12:00:00Z", "11-01T05:30Z 11-02T06:30Z"},
		{"hourly through the repeat", "TZ=Europe/Paris 30 * * * *", "2026-10-25T00:00:00Z", "10-25T00:30Z 10-25T01:30Z 10-25T02:30Z"},
		{"a word", "@every 90m", "2026-01-01T00:00:00Z", "01-01T01:30Z 01-01T03:00Z"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			timetable, err := parseTimetable(tt.cron)
			at, timeErr := time.Parse(time.RFC3339, tt.after)
			if err != nil || timeErr != nil {
				t.Fatal(err, timeErr)
			}
			for want := range strings.FieldsSeq(tt.firings) {
				at = timetable.next(at)
				if got := at.UTC().Format("01-02T15:04Z"); got != want {
					t.Errorf("fires at %s, want %s", got, want)
				}
			}
		})
	}
}

func TestBadTimetables(t *testing.T) {
	for cron, want := range map[string]string{
		"TZ=UTC":                "empty",
		"TZ=UTC TZ=UTC":         "a zone comes once",
		"CRON_TZ=Mars/Base * *": "unknown time zone",
		"0 0 30 2 *":            "never fires",
		"@every -1h":            "a second or more",
		"* * *":                 "fields",
	} {
		if _, err := parseTimetable(cron); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", cron, err, want)
		}
	}
}

func TestPushback(t *testing.T) {
	for policy, want := range map[pushback]string{
		{"FLAT", 5}:           "1s 1s 1s",
		{"LINEAR", 5}:         "1s 3s 5s",
		{"LINEAR", 0}:         "1s 1s 1s",
		{"EXPONENTIAL", 5}:    "1s 4s 16s",
		{"EXPONENTIAL", 1000}: "1s 4s 5m0s",
	} {
		if got := fmt.Sprint(policy.delay(1, time.Second), policy.delay(3, time.Second), policy.delay(100, time.Second)); got != want {
			t.Errorf("%v: got %s, want %s", policy, got, want)
		}
	}
}

func TestEveryWaiterGetsATurnWithinAFrame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const frame = 10 * time.Second
		turns := newTurns(2)
		backlog, drained := context.WithCancel(t.Context())
		var hogs sync.WaitGroup
		for range 20 {
			hogs.Go(func() {
				for turn, finish, err := turns.take(backlog, frame); err == nil; turn, finish, err = turns.take(backlog, frame) {
					<-turn.Done()
					finish()
				}
			})
		}
		synctest.Wait()
		asked := time.Now()
		_, finish, err := turns.take(t.Context(), frame)
		if waited := time.Since(asked); err != nil || waited > frame {
			t.Errorf("waited %s of the bubble's time (%v)", waited, err)
		}
		finish()
		drained()
		hogs.Wait()
	})
}
