package batch

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/source/internal/batch/batchtest"
	"github.com/vkconf/vkconf/source/internal/memory"
)

const noEnd = math.MaxInt64

func newDecoder(t testing.TB) *Decoder {
	t.Helper()
	codecs, err := NewCodecs()
	if err != nil {
		t.Fatal(err)
	}
	return NewDecoder(codecs, memory.NewBudget(1<<30))
}

func join(batches ...batchtest.Batch) (data []byte) {
	for _, b := range batches {
		data = append(data, b.Bytes()...)
	}
	return data
}

// visitRuns decodes what one fetch brought, and checks that all memory comes back.
func visitRuns(t testing.TB, d *Decoder, data []byte, from, until int64, aborted []Aborted, visit func(*record.Run)) error {
	t.Helper()
	defer func() {
		if d.Close(); d.budget.Used() != 0 {
			t.Errorf("%d bytes are still out", d.budget.Used())
		}
	}()
	extent, scanErr := Scan(data, from, until)
	s := NewSpan(data[:extent.Size], from, until, aborted)
	for !s.Empty() || d.Busy() {
		run, err := d.Next(s)
		if err != nil {
			return err
		}
		visit(run)
		run.Release()
	}
	if want := min(extent.Next, until); s.position != want {
		t.Errorf("decoding ends at %d, and the next fetch starts at %d", s.position, want)
	}
	return scanErr
}

// spellRuns gives each run as "offset=value ... >next".
func spellRuns(t testing.TB, d *Decoder, data []byte, from, until int64, aborted ...Aborted) (string, error) {
	t.Helper()
	var words []string
	err := visitRuns(t, d, data, from, until, aborted, func(run *record.Run) {
		for _, m := range run.Messages {
			words = append(words, fmt.Sprintf("%d=%s", m.Offset, m.Value))
		}
		words = append(words, fmt.Sprint(">", run.Next))
	})
	return strings.Join(words, " "), err
}

func edit(b batchtest.Batch, change func(*batchtest.Batch)) batchtest.Batch {
	change(&b)
	return b
}

func inTransaction(producer, base int64, values ...string) batchtest.Batch {
	return edit(batchtest.Of(base, values...), func(b *batchtest.Batch) { b.Producer, b.Attributes = producer, transactionalBit })
}

func marker(producer, offset int64, kind byte) batchtest.Batch {
	return edit(inTransaction(producer, offset, "\x00\x00\x00\x00\x00\x00"), func(b *batchtest.Batch) {
		b.Attributes, b.Key = transactionalBit|controlBit, []byte{0, 0, 0, kind}
	})
}

func TestBatchesBecomeRuns(t *testing.T) {
	const abort, commit = 0, 1
	of := batchtest.Of
	sparse := edit(of(0, "a", "b", "c"), func(b *batchtest.Batch) { b.Deltas, b.LastDelta = []int32{0, 4, 9}, 11 })
	emptied := edit(of(1), func(b *batchtest.Batch) { b.LastDelta, b.Attributes = 4, int16(zstdCodec) })
	for name, c := range map[string]struct {
		data        []byte
		from, until int64
		aborted     []Aborted
		want        string
	}{
		"merged":               {join(of(0, "a", "b"), of(2, "c")), 0, noEnd, nil, "0=a 1=b 2=c >3"},
		"clipped":              {join(of(0, "a", "b"), of(2, "c", "d"), of(4, "e")), 1, 3, nil, "1=b 2=c >3"},
		"compacted":            {join(sparse), 0, noEnd, nil, "0=a 4=b 9=c >12"},
		"from the removed end": {join(sparse), 10, noEnd, nil, ">12"},
		"until a gap":          {join(of(0, "a"), of(7, "b")), 0, 5, nil, "0=a >5"},
		"emptied":              {join(of(0, "a"), emptied), 0, noEnd, nil, "0=a >6"},
		"cut in the records":   {join(of(0, "a"), of(1, "b"))[:135], 0, noEnd, nil, "0=a >1"},
		"cut in the header":    {join(of(0, "a"), of(1, "b"))[:75], 0, noEnd, nil, "0=a >1"},
		"two epochs":           {join(of(0, "a"), edit(of(1, "b"), func(b *batchtest.Batch) { b.Epoch = 1 })), 0, noEnd, nil, "0=a >1 1=b >2"},
		"interleaved": {
			join(inTransaction(7, 0, "a"), marker(7, 1, commit), inTransaction(7, 2, "x"), inTransaction(8, 3, "b"), inTransaction(9, 4, "x"),
				of(5, "c"), marker(8, 6, commit), inTransaction(7, 7, "x"), marker(7, 8, abort), inTransaction(7, 9, "d"), inTransaction(9, 10, "x")),
			0, noEnd, []Aborted{{9, 4}, {7, 2}}, "0=a 3=b 5=c 9=d >11",
		},
		"aborted before the fetch": {join(inTransaction(7, 5, "x"), marker(7, 6, abort), inTransaction(7, 7, "a")), 5, noEnd, []Aborted{{7, 1}}, "7=a >8"},
		"aborted twice": {
			join(inTransaction(7, 0, "x"), marker(7, 1, abort), inTransaction(7, 2, "x"), marker(7, 3, abort)),
			0, noEnd, []Aborted{{7, 0}, {7, 2}}, ">4",
		},
		"an older marker is left": {join(marker(7, 3, commit), inTransaction(7, 4, "x")), 3, noEnd, []Aborted{{7, 2}}, ">5"},
		"emptied marker": {
			join(edit(marker(7, 0, abort), func(b *batchtest.Batch) { b.Values, b.Count = nil, 0 }), of(1, "a")),
			0, noEnd, []Aborted{{7, 0}}, "1=a >2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := spellRuns(t, newDecoder(t), c.data, c.from, c.until, c.aborted...); got != c.want || err != nil {
				t.Errorf("got %q, %v; want %q", got, err, c.want)
			}
		})
	}
}

func TestTimestamps(t *testing.T) {
	data := join(batchtest.Of(0, "a", "b"), edit(batchtest.Of(2, "c", "d"), func(b *batchtest.Batch) { b.Attributes = logAppendTimeBit }))
	var got []int64
	err := visitRuns(t, newDecoder(t), data, 0, noEnd, nil, func(run *record.Run) {
		for _, m := range run.Messages {
			got = append(got, m.Timestamp)
		}
	})
	if want := []int64{batchtest.FirstTime, batchtest.FirstTime + 1, batchtest.MaxTime, batchtest.MaxTime}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestDamageStopsAtItsBatch(t *testing.T) {
	edited := func(change func(*batchtest.Batch)) []byte { return edit(batchtest.Of(1, "x", "y"), change).Bytes() }
	patched := func(at int, with ...byte) []byte {
		data := batchtest.Of(1, "x", "y").Bytes()
		copy(data[at:], with)
		return data
	}
	packed := func(change func([]byte) []byte) []byte { return edited(func(b *batchtest.Batch) { b.Pack = change }) }
	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"flipped bit":      {patched(recordsAt+6, 'z'), "CRC"},
		"longer span":      {patched(lastDeltaAt+3, 9), "CRC"},
		"negative size":    {patched(lengthAt, 0xff), "size"},
		"old format":       {patched(magicAt, 1), "before Kafka 0.11"},
		"new format":       {patched(magicAt, 3), "unknown format 3"},
		"going back":       {patched(7, 0), "out of order"},
		"negative span":    {edited(func(b *batchtest.Batch) { b.LastDelta = -1 }), "out of order"},
		"negative count":   {edited(func(b *batchtest.Batch) { b.Count = -1 }), "-1 records"},
		"huge count":       {edited(func(b *batchtest.Batch) { b.Count = math.MaxInt32 }), "2147483647 records"},
		"missing record":   {edited(func(b *batchtest.Batch) { b.Values[0], b.Count, b.LastDelta = "long enough", 3, 2 }), "missing"},
		"extra record":     {edited(func(b *batchtest.Batch) { b.Count = 1 }), "follow its last record"},
		"uncounted":        {edited(func(b *batchtest.Batch) { b.Count = 0 }), "follow its last record"},
		"repeated offset":  {edited(func(b *batchtest.Batch) { b.Deltas[1] = 0 }), "out of order"},
		"offset past span": {edited(func(b *batchtest.Batch) { b.Deltas[1] = 2 }), "out of order"},
		"unknown codec":    {edited(func(b *batchtest.Batch) { b.Attributes = 5 }), "compression 5"},
		"missing header":   {packed(func(r []byte) []byte { return append(r[:len(r)-1], 2) }), "malformed"},
		"overlong value":   {packed(func(r []byte) []byte { return append(r[:len(r)-3], 8, 'y', 0) }), "malformed"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := spellRuns(t, newDecoder(t), slices.Concat(join(batchtest.Of(0, "a")), c.data, join(batchtest.Of(20, "z"))), 0, noEnd)
			if got != "0=a >1" || err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "offset 1 ") {
				t.Errorf("got %q, %v; want the first batch, then %q", got, err, c.want)
			}
		})
	}
}

func TestLargeBatchMakesBoundedRuns(t *testing.T) {
	for size, count := range map[int]int{0: 100_000, 10_000: 1000} {
		values := slices.Repeat([]string{strings.Repeat("a", size)}, count)
		d, next := newDecoder(t), int64(5)
		err := visitRuns(t, d, pack(batchtest.Of(0, values...), "zstd").Bytes(), next, noEnd, nil, func(run *record.Run) {
			if len(run.Messages) > runMessages || len(run.Messages)*size > runBytes+size {
				t.Errorf("a run of %d messages of %d bytes", len(run.Messages), size)
			}
			for _, m := range run.Messages {
				if m.Offset != next || len(m.Value) != size {
					t.Fatalf("got offset %d with %d bytes, want offset %d", m.Offset, len(m.Value), next)
				}
				next++
			}
			if run.Next != next {
				t.Errorf("a run ends at %d, want %d", run.Next, next)
			}
		})
		if err != nil || next != int64(count) {
			t.Errorf("read up to %d of %d: %v", next, count, err)
		}
	}
}

func TestBatchOverTheLimitIsHandedOver(t *testing.T) {
	for name := range packers() {
		t.Run(name, func(t *testing.T) {
			d := newDecoder(t)
			d.maxBytes = 1 << 20
			fits := pack(batchtest.Of(0, strings.Repeat("a", d.maxBytes-11)), name)
			large := pack(batchtest.Of(1, "x", strings.Repeat("x", d.maxBytes-18)), name)
			var got []string
			err := visitRuns(t, d, join(fits, large, batchtest.Of(3, "b")), 0, noEnd, nil, func(run *record.Run) {
				m := run.Messages[0]
				got = append(got, fmt.Sprint(m.Offset, run.Next, run.Unreadable != nil, bytes.Equal(m.Value, large.Bytes())))
			})
			if want := []string{"0 1 false false", "1 3 true true", "3 4 false false"}; err != nil || !slices.Equal(got, want) {
				t.Errorf("got %v, %v; want %v", got, err, want)
			}
		})
	}
}

func FuzzDecoder(f *testing.F) {
	for name := range packers() {
		f.Add(pack(batchtest.Of(0, "a", strings.Repeat("bc", 40), ""), name).Bytes(), uint8(1), uint8(200))
	}
	f.Add(join(inTransaction(7, 0, "x"), marker(7, 1, 0), inTransaction(7, 2, "a"), batchtest.Of(9)), uint8(0), uint8(9))
	shared := newDecoder(f)
	f.Fuzz(func(t *testing.T, data []byte, start, length uint8) {
		data = slices.Clone(data)
		for rest := data; len(rest) >= recordsAt; { // or the CRC would stop every mutation
			size := epochAt + int(binary.BigEndian.Uint32(rest[lengthAt:]))
			if size < recordsAt || size > len(rest) {
				break
			}
			batchtest.Seal(rest[:size])
			rest = rest[size:]
		}
		d := NewDecoder(shared.codecs, shared.budget)
		d.maxBytes = 64 << 10
		position := int64(start)
		until := position + int64(length) + 1
		_ = visitRuns(t, d, data, position, until, []Aborted{{7, 0}}, func(run *record.Run) {
			for _, m := range run.Messages {
				if m.Offset < position || m.Offset >= run.Next {
					t.Fatalf("offset %d in a run from %d to %d", m.Offset, position, run.Next)
				}
				position = m.Offset + 1
			}
			if run.Next < position || run.Next > until {
				t.Fatalf("a run ends at %d, outside %d to %d", run.Next, position, until)
			}
			position = run.Next
		})
	})
}
