package avro

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"
)

func TestLongReadsWhatTheStandardLibraryReads(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		data := make([]byte, random.IntN(14))
		continued := random.IntN(12)
		for i := range data {
			if data[i] = byte(random.Uint32()); i < continued {
				data[i] |= 0x80
			}
		}
		c := cursor{data: data}
		got := c.long()
		want, size := binary.Varint(data)
		if (c.err == nil) != (size > 0) || size > 0 && (got != want || c.at != size) {
			t.Fatalf("%x: got %d in %d bytes (%v), want %d in %d", data, got, c.at, c.err, want, size)
		}
	}
}
