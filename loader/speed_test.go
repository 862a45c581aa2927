package loader_test

import (
	"runtime"
	"testing"

	"github.com/vkconf/vkconf/internal/sandbox/orders"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

const ordersAtOnce = 100_000

func ordersIn(format orders.Format) (statement string, input *partitionOf) {
	values := make([]string, ordersAtOnce)
	for id := range values {
		values[id] = string(format.Encode(orders.Numbered(int64(id))))
	}
	if statement = "t"; format.Parser != "DELIMITED" {
		statement += " | PARSER " + format.Parser + "(" + format.ParserParameters + ")"
	}
	return statement, messages(values...)
}

func TestAppendingAllocatesNothingForARow(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t ("+orders.Columns+")")
	for _, format := range orders.Formats {
		statement, input := ordersIn(format)
		measure := func(input *partitionOf) (loaded int64, allocations float64) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			loaded = mustCopy(t, db, statement, input).Loaded
			runtime.ReadMemStats(&after)
			return loaded, float64(after.Mallocs - before.Mallocs)
		}
		_, fixed := measure(&partitionOf{messages: input.messages[:1]})
		loaded, all := measure(input)
		if perRow := (all - fixed) / ordersAtOnce; loaded != ordersAtOnce || perRow > 0.05 {
			t.Errorf("%s: %d rows were loaded, with %.3f allocations for each", format.Name, loaded, perRow)
		}
	}
}

// BenchmarkEncode is the path from messages to chunks, without Kafka or COPY.
func BenchmarkEncode(b *testing.B) {
	db := sandboxtest.NewDatabase(b, "CREATE TABLE t ("+orders.Columns+")")
	for _, format := range orders.Formats {
		statement, input := ordersIn(format)
		b.Run(format.Name, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				stream, err := start(b, db.Conn, statement, &partitionOf{messages: input.messages}, loader.Options{BatchDuration: longBatch})
				if err != nil {
					b.Fatal(err)
				}
				for b.StartTimer(); stream.Wait(b.Context()) == nil; {
					stream.Discard()
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/ordersAtOnce, "ns/row")
		})
	}
}
