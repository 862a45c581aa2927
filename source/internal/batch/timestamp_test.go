package batch_test

import (
	"slices"
	"testing"

	"github.com/vkconf/vkconf/source/internal/batch"
	"github.com/vkconf/vkconf/source/internal/batch/batchtest"
)

func TestTimestamp(t *testing.T) {
	const appendTime, control, deleteHorizon = 1 << 3, 1 << 5, 1 << 6
	at := func(base int64, attributes int16) []byte {
		b := batchtest.Of(base, "a", "b")
		b.Attributes = attributes
		return b.Bytes()
	}
	for name, tt := range map[string]struct {
		data []byte
		want int64
	}{
		"the producer's time":  {at(4, 0), batchtest.FirstTime},
		"the broker's time":    {at(4, appendTime), batchtest.MaxTime},
		"a compacted batch":    {at(4, deleteHorizon), batchtest.MaxTime},
		"a batch cut short":    {at(4, 0)[:62], batchtest.FirstTime},
		"after an older batch": {slices.Concat(at(3, appendTime), at(5, 0)), batchtest.FirstTime},
		"after a marker":       {slices.Concat(at(5, control|appendTime), at(7, 0)), batchtest.FirstTime},
		"only a marker":        {at(5, control), batchtest.FirstTime},
		"no whole header":      {at(5, 0)[:60], -1},
	} {
		if got := batch.Timestamp(tt.data, 5); got != tt.want {
			t.Errorf("%s: got %d, want %d", name, got, tt.want)
		}
	}
}
