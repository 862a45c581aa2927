package batch

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/source/internal/batch/batchtest"
)

type packer struct {
	codec codec
	pack  func([]byte) []byte
}

func streamed(open func(io.Writer) io.WriteCloser) func([]byte) []byte {
	return func(records []byte) []byte {
		var out bytes.Buffer
		w := open(&out)
		_, _ = w.Write(records) // into memory
		_ = w.Close()
		return out.Bytes()
	}
}

func lz4With(options ...lz4.Option) func([]byte) []byte {
	return streamed(func(out io.Writer) io.WriteCloser {
		w := lz4.NewWriter(out)
		_ = w.Apply(options...) // they are constants
		return w
	})
}

func packers() map[string]packer {
	return map[string]packer{
		"none":          {uncompressed, nil},
		"gzip":          {gzipCodec, streamed(func(out io.Writer) io.WriteCloser { return gzip.NewWriter(out) })},
		"snappy":        {snappyCodec, func(r []byte) []byte { return snappy.Encode(nil, r) }},
		"snappy framed": {snappyCodec, func(r []byte) []byte { return xerial.Encode(nil, r) }},
		"lz4":           {lz4Codec, lz4With(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false))},
		"lz4 adorned": {lz4Codec, func(r []byte) []byte {
			return lz4With(lz4.BlockChecksumOption(true), lz4.ChecksumOption(true), lz4.SizeOption(uint64(len(r))))(r)
		}},
		"zstd": {zstdCodec, streamed(func(out io.Writer) io.WriteCloser {
			w, _ := zstd.NewWriter(out, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<21), zstd.WithEncoderLevel(zstd.SpeedFastest))
			return w
		})},
	}
}

func pack(b batchtest.Batch, name string) batchtest.Batch {
	p := packers()[name]
	b.Attributes, b.Pack = b.Attributes|int16(p.codec), p.pack
	return b
}

// The sizes and ratios swing widely, so that guesses of the room needed go wrong both ways.
func TestEveryCodecRoundTrips(t *testing.T) {
	for name := range packers() {
		t.Run(name, func(t *testing.T) {
			source := rand.NewChaCha8([32]byte{1})
			random := rand.New(source)
			var data []byte
			var want, got []string
			for range 40 {
				value := make([]byte, random.IntN(1<<random.IntN(21)))
				_, _ = source.Read(value[:len(value)>>random.IntN(12)]) // never fails
				data = append(data, pack(batchtest.Of(int64(len(want)), string(value), "short"), name).Bytes()...)
				want = append(want, string(value), "short")
			}
			err := visitRuns(t, newDecoder(t), data, 0, noEnd, nil, func(run *record.Run) {
				for _, m := range run.Messages {
					got = append(got, string(m.Value))
				}
			})
			if err != nil || !slices.Equal(got, want) {
				t.Errorf("the %d values read differ from the %d written: %v", len(got), len(want), err)
			}
		})
	}
}

func TestCutCompressedRecordsAreDamage(t *testing.T) {
	for name := range packers() {
		b := pack(batchtest.Of(0, "abc", strings.Repeat("de", 30)), name)
		whole := b.Bytes()[recordsAt:]
		for size := range whole {
			b.Pack = func([]byte) []byte { return whole[:size] }
			if got, err := spellRuns(t, newDecoder(t), b.Bytes(), 0, noEnd); got != "" || err == nil {
				t.Errorf("%s cut to %d of %d bytes: got %q, %v", name, size, len(whole), got, err)
			}
		}
	}
}

func TestLZ4BlockMayReferToTheOneBefore(t *testing.T) {
	frame := []byte{0x04, 0x22, 0x4d, 0x18, 0x40, 0x40, 0xc0}
	frame = append(binary.LittleEndian.AppendUint32(frame, 4|lz4Stored), "abcd"...)
	block := "\x04\x04\x00" + "\x50vwxyz" // eight bytes from four back, then five literals
	frame = append(binary.LittleEndian.AppendUint32(frame, uint32(len(block))), block...)
	out := make([]byte, 64)
	n, err := expandLZ4(out, append(frame, 0, 0, 0, 0))
	if got := string(out[:n]); err != nil || got != "abcdabcdabcdvwxyz" {
		t.Errorf("got %q, %v", got, err)
	}
}

// orders returns batches of about 220 bytes a message.
func orders(name string, batches, each int) []byte {
	random := rand.New(rand.NewPCG(1, 2))
	var data []byte
	for i := range batches {
		values := make([]string, each)
		for j := range values {
			values[j] = fmt.Sprintf(`{"id":%d,"ts":"2024-03-04T05:06:07.%06dZ","customer_id":%d,"sku":"SKU-%05d","qty":3,"price":19.99,`+
				`"country":"DE","paid":true,"session":"%016x%016x","note":"leave it at the back door"}`,
				i*each+j, random.IntN(1e6), random.IntN(1e6), random.IntN(1e5), random.Uint64(), random.Uint64())
		}
		data = append(data, pack(batchtest.Of(int64(i*each), values...), name).Bytes()...)
	}
	return data
}

func release(t testing.TB, d *Decoder, data []byte) {
	if err := visitRuns(t, d, data, 0, noEnd, nil, func(*record.Run) {}); err != nil {
		t.Fatal(err)
	}
}

func TestNothingIsAllocatedForEachBatch(t *testing.T) {
	const batches = 1000
	d, data := newDecoder(t), orders("lz4", batches, 10)
	if allocations := testing.AllocsPerRun(5, func() { release(t, d, data) }); allocations > batches/10 {
		t.Errorf("%v allocations for %d batches", allocations, batches)
	}
}

func BenchmarkDecode(b *testing.B) {
	const batches, each = 40, 500
	for _, name := range []string{"none", "lz4", "snappy", "zstd", "gzip"} {
		b.Run(name, func(b *testing.B) {
			d, data := newDecoder(b), orders(name, batches, each)
			b.ReportAllocs()
			for b.Loop() {
				release(b, d, data)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*batches*each), "ns/message")
		})
	}
}
