package loader

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/parser/record"
)

func TestPresenceIsTheSameHoweverTheRecordsAreCut(t *testing.T) {
	random, fields := rand.New(rand.NewPCG(1, 2)), []record.Field{{Name: "a"}}
	for range 500 {
		var counter presenceCounter
		var got Presences
		var pattern strings.Builder
		for range 1 + random.IntN(20) {
			kind := []record.Kind{record.Absent, record.Absent, record.Null}[random.IntN(3)]
			pattern.WriteByte("-x"[kind])
			if counter.count(fields, []record.Value{{Kind: kind}}); random.IntN(4) == 0 {
				got = got.Then(counter.take(fields))
			}
		}
		got = got.Then(counter.take(fields))

		gaps := strings.Split(pattern.String(), "x")
		want := Presence{Field: "a", Filled: int64(len(gaps) - 1), LastGap: int64(len(gaps[len(gaps)-1]))}
		if want.Filled > 0 {
			want.FirstGap = int64(len(gaps[0]))
			for _, gap := range gaps[1 : len(gaps)-1] {
				want.LongestGap = max(want.LongestGap, int64(len(gap)))
			}
		}
		if got[0] != want {
			t.Fatalf("%s gave %+v, want %+v", pattern.String(), got[0], want)
		}
	}
}
