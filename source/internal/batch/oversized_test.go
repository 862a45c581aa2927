package batch

import (
	"bytes"
	"errors"
	"runtime"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/vkconf/vkconf/source/internal/memory"
)

// Not parallel, since it counts the process's allocations.
func TestZstdOverTheLimitAllocatesNoSecondBuffer(t *testing.T) {
	codecs, err := NewCodecs()
	room, roomErr := memory.NewBudget(0).NewHolder().Await(t.Context())
	if err = errors.Join(err, roomErr); err != nil {
		t.Fatal(err)
	}
	defer room.Drop()
	for name, statedSize := range map[string]int64{"stated": MaxBytes + 1<<20, "streamed": -1} {
		var packed bytes.Buffer
		w, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest))
		w.ResetContentSize(&packed, statedSize)
		filler := bytes.Repeat([]byte("abcd"), 1<<18)
		for range MaxBytes>>20 + 1 {
			_, _ = w.Write(filler)
		}
		if err := w.Close(); err != nil {
			t.Fatal(err)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := codecs.expand(zstdCodec, room.Bytes()[:MaxBytes], packed.Bytes())
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, errNoRoom) || allocated > memory.MaxPooled {
			t.Errorf("%s: got %v, after allocating %d bytes", name, err, allocated)
		}
	}
}
