package scheduler

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// A message comes each second, and the load is some way behind. Whatever the timestamps
// say, loaded_through never claims too much, and it trails by no more than twice the lag.
func TestLoadedThroughIsTrueWhateverTheTimestamps(t *testing.T) {
	const interval = 5
	second := func(n int64) time.Time { return time.Unix(1e9+n, 0).UTC() }
	random := rand.New(rand.NewPCG(1, 2))
	for name, stamp := range map[string]func(offset int64) time.Time{
		"true": second, "none": func(int64) time.Time { return time.Time{} },
		"old":    func(offset int64) time.Time { return second(offset - 1e6) },
		"future": func(offset int64) time.Time { return second(offset + 1e6) },
	} {
		for range 20 {
			var before schema.MeasuredPartition
			lag := 1 + random.Int64N(60)
			for now := lag; now < 500; now += interval {
				p := schema.MeasuredPartition{Next: now - lag}
				if followUp(&p, before, source.Bounds{End: now, HighWatermark: now}, second(now)) {
					noteTimestamp(&p, stamp(p.Next))
				}
				trails := second(now).Sub(p.LoadedThrough) > time.Duration(2*(lag+interval))*time.Second
				if before = p; p.LoadedThrough.After(second(p.Next)) || now > 200 && trails || p.OldestWaitingAt.After(second(now)) {
					t.Fatalf("with %s timestamps and a lag of %d, at %v: %+v", name, lag, second(now), p)
				}
			}
		}
	}
}
