package parquet_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/internal/formattest"
	"github.com/vkconf/vkconf/parser/record"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func bind(t testing.TB, params formattest.Params, fields string) *formattest.Bound {
	return formattest.Bind(t, "KafkaParquetParser", nil, params, formattest.Fields(fields))
}

func write[T any](t testing.TB, rows []T, options ...parquet.WriterOption) string {
	var out bytes.Buffer
	check(t, parquet.Write(&out, rows, options...))
	return out.String()
}

// withFooter returns the file with its footer edited, as another writer would have it.
func withFooter(t testing.TB, file string, edit func(*meta.FileMetaData)) string {
	end := len(file) - 8
	start := end - int(binary.LittleEndian.Uint32([]byte(file[end:])))
	var footer meta.FileMetaData
	check(t, thrift.Unmarshal(new(thrift.CompactProtocol), []byte(file[start:end]), &footer))
	edit(&footer)
	edited, err := thrift.Marshal(new(thrift.CompactProtocol), &footer)
	check(t, err)
	return file[:start] + string(binary.LittleEndian.AppendUint32(edited, uint32(len(edited)))) + "PAR1"
}

// annotated gives the file's first field an annotation of the older kind, and no other.
func annotated(t testing.TB, file string, as deprecated.ConvertedType) string {
	return withFooter(t, file, func(footer *meta.FileMetaData) {
		e := &footer.Schema[1]
		e.LogicalType, e.ConvertedType.V, e.ConvertedType.Valid = meta.LogicalType{}, as, true
		e.Precision.V, e.Precision.Valid, e.Scale.V, e.Scale.Valid = 9, true, 2, true
	})
}

type one[T any] struct {
	A T `parquet:"a"`
}

func single[T any](t testing.TB, value T) string { return write(t, []one[T]{{value}}) }

type (
	address struct {
		City string  `parquet:"city"`
		Zip  *string `parquet:"zip"`
	}
	order struct {
		ID    int64            `parquet:"id"`
		To    *address         `parquet:"to"`
		Items []int32          `parquet:"items,list"`
		Tags  map[string]int32 `parquet:"tags"`
	}
)

var orders = []order{{1, &address{City: "Oslo"}, []int32{7, 8}, map[string]int32{"k": 5}}, {ID: 2}}

func TestFields(t *testing.T) {
	file := write(t, orders)
	if got := parser.Detect([]byte(file)).Parser; got != "KafkaParquetParser" || parser.Detect([]byte("PARENT,child\n")).Name != "" {
		t.Errorf("detected %q, or took text for Parquet", got)
	}
	bind(t, nil, "ID to items tags other").Expect(t, file,
		`int:1 nested:{"city":"Oslo","zip":null} nested:[7,8] nested:{"k":5} -`, `int:2 null nested:[] nested:{} -`)
	bind(t, formattest.Params{"flatten_arrays": "true"}, "to.city to.zip items.1 tags.k").Expect(t, file, "string:Oslo null int:8 int:5", "null null - -")
	bind(t, nil, "x").Expect(t, file, `reject: its keys are "id", "to"`, "reject: matches no column")

	b := bind(t, nil, "id tags")
	unmatched := b.Unmatched()
	b.Expect(t, file, `int:1 nested:{"k":5}`, "int:2 nested:{}")
	if want := []string{`to nested:{"city":"Oslo","zip":null}`, "items nested:[7,8]"}; !slices.Equal(*unmatched, want) {
		t.Errorf("unmatched: %q", *unmatched)
	}
}

func TestOlderAnnotations(t *testing.T) {
	const day = 2440588 + 19783
	impala := func(footer *meta.FileMetaData) { footer.CreatedBy = "impala version 1.3.0" }
	type list[T any] struct {
		List []T `parquet:"list"`
	}
	type array[T any] struct {
		Array []T `parquet:"array"`
	}
	type pair struct {
		Key   int32 `parquet:"key"`
		Value bool  `parquet:"value"`
	}
	for _, c := range []struct{ file, want, declared string }{
		{annotated(t, single(t, int32(-5)), deprecated.Decimal), "decimal:-0.05", "numeric(9,2)"},
		{annotated(t, single(t, int64(123)), deprecated.Decimal), "decimal:1.23", "numeric(9,2)"},
		{annotated(t, single(t, []byte{0xff, 0}), deprecated.Decimal), "decimal:-2.56", "numeric(9,2)"},
		{annotated(t, single(t, [12]byte{11: 1}), deprecated.Decimal), "decimal:0.01", "numeric(9,2)"},
		{annotated(t, single(t, int32(-1)), deprecated.Uint32), "int:4294967295", "bigint"},
		{annotated(t, single(t, int64(-1)), deprecated.Uint64), "number:18446744073709551615", "numeric(20,0)"},
		{annotated(t, single(t, int32(19783)), deprecated.Date), "date:2024-03-01", "date"},
		{annotated(t, single(t, int32(1500)), deprecated.TimeMillis), "time:00:00:01.5", "time"},
		{annotated(t, single(t, int64(-1)), deprecated.TimestampMicros), "timestamp:1969-12-31T23:59:59.999999Z", "timestamptz"},
		{annotated(t, single(t, []byte("RED")), deprecated.Enum), "string:RED", "text"},
		{annotated(t, single(t, []byte("[1]")), deprecated.Json), "text:[1]", "jsonb"},
		{annotated(t, single(t, [12]byte{0: 14, 4: 3, 8: 0xe9, 9: 3}), deprecated.Interval), "string:P14M3DT1.001S", "interval"},
		{single(t, deprecated.Int96{5, 0, day}), "timestamp:2024-03-01T00:00:00.000000005Z", "timestamptz"},
		{single(t, deprecated.Int96{0, 0, 5373484}), "timestamp:9999-12-31T00:00:00Z", "timestamptz"},
		{withFooter(t, single(t, deprecated.Int96{0, 0, day}), impala), "local:2024-03-01T00:00:00", "timestamp"},
		{single(t, []int32{1, 2}), "nested:[1,2]", "integer[]"},
		{annotated(t, single(t, list[int32]{[]int32{1, 2}}), deprecated.List), "nested:[1,2]", "integer[]"},
		{annotated(t, single(t, list[one[int32]]{[]one[int32]{{1}}}), deprecated.List), "nested:[1]", "integer[]"},
		{annotated(t, single(t, array[one[int32]]{[]one[int32]{{1}}}), deprecated.List), `nested:[{"a":1}]`, "jsonb"},
		{annotated(t, single(t, list[pair]{[]pair{{1, true}}}), deprecated.List), `nested:[{"key":1,"value":true}]`, "jsonb"},
		{annotated(t, single(t, list[pair]{[]pair{{1, true}}}), deprecated.MapKeyValue), `nested:{"1":true}`, "jsonb"},
	} {
		b := bind(t, nil, "a")
		b.Expect(t, c.file, c.want)
		if got := slices.Collect(b.Decoder.(record.Declarer).Declared()); len(got) != 1 || got[0].Type.String() != c.declared {
			t.Errorf("%s is declared as %v, want %s", c.want, got, c.declared)
		}
	}
}

func TestSparksJulianDatesAreRejected(t *testing.T) {
	dates := func(key, value string) string {
		return annotated(t, write(t, []one[int32]{{-719164}, {19783}}, parquet.KeyValueMetadata("org.apache.spark."+key, value)), deprecated.Date)
	}
	b := bind(t, nil, "a")
	b.Expect(t, dates("version", "2.4.8"), "reject: Julian calendar", "date:2024-03-01")
	b.Expect(t, dates("legacyDateTime", ""), "reject: Julian calendar", "date:2024-03-01")
	b.Expect(t, dates("version", "3.5.1"), "date:0001-12-30 BC", "date:2024-03-01")
	b.Expect(t, write(t, []one[deprecated.Int96]{{deprecated.Int96{0, 0, 1721424}}}, parquet.KeyValueMetadata("org.apache.spark.legacyINT96", "")), "reject: Julian calendar")
}

func TestCodecs(t *testing.T) {
	b := bind(t, nil, "id to.city")
	for _, codec := range []meta.CompressionCodec{meta.Snappy, meta.Gzip, meta.Brotli, meta.Zstd, meta.Lz4Raw} {
		b.Expect(t, write(t, orders, parquet.Compression(parquet.LookupCompressionCodec(codec)), parquet.MaxRowsPerRowGroup(1)), "int:1 string:Oslo", "int:2 null")
	}
}

func TestWholeFileIsRejected(t *testing.T) {
	type repeated struct {
		Text string `parquet:"id,dict"`
	}
	type prefixed struct {
		Text string `parquet:"id,delta"`
	}
	file := write(t, orders, parquet.MaxRowsPerRowGroup(1))
	lastPage := []byte(file)
	withFooter(t, file, func(f *meta.FileMetaData) {
		chunk := f.RowGroups[1].Columns[0].MetaData
		lastPage[chunk.DataPageOffset+chunk.TotalCompressedSize-1]++
	})
	copies := func(f *meta.FileMetaData) { f.RowGroups = slices.Repeat(f.RowGroups, 300) }
	lzo := func(f *meta.FileMetaData) { f.RowGroups[0].Columns[0].MetaData.Codec = meta.LZO }
	long := strings.Repeat("x", 10_000)
	deep := strings.Repeat("\xfc", 1000)
	for _, c := range []struct {
		file, want string
		code       fault.Code
	}{
		{`{"id":1}`, "use PARSER KafkaJSONParser()", fault.InvalidParquet},
		{file[:len(file)/2], "it is cut off", fault.InvalidParquet},
		{file + file, "several files", fault.InvalidParquet},
		{"PARE" + file[4:len(file)-4] + "PARE", "it is encrypted", fault.InvalidParquet},
		{string(lastPage), `column "id" is damaged: crc32`, fault.InvalidParquet},
		{"PAR1" + deep + "\xe8\x03\x00\x00PAR1", "not valid Thrift", fault.InvalidParquet},
		{annotated(t, single(t, true), deprecated.Date), `column "a" has no valid type`, fault.InvalidParquet},
		{withFooter(t, file, func(f *meta.FileMetaData) { f.RowGroups[1].NumRows++ }), "do not fit the file's rows", fault.InvalidParquet},
		{withFooter(t, file, func(f *meta.FileMetaData) { f.RowGroups[1].NumRows-- }), "do not fit the file's rows", fault.InvalidParquet},
		{withFooter(t, file, lzo), "changes its codec", fault.InvalidParquet},
		{withFooter(t, write(t, orders, parquet.DataPageVersion(1)), lzo), "LZO is not supported", fault.InvalidParquet},
		{withFooter(t, write(t, make([]one[bool], 200_000)), copies), "limit of 256 MiB", fault.TooLarge},
		{withFooter(t, write(t, slices.Repeat([]prefixed{{long}}, 100)), copies), "limit of 256 MiB", fault.TooLarge},
		{withFooter(t, write(t, slices.Repeat([]repeated{{long}}, 100)), copies), "limit of 256 MiB", fault.TooLarge},
	} {
		b := bind(t, nil, "id")
		check(t, b.Begin(t.Context(), []byte(c.file)))
		b.Next(&b.Row)
		if err := b.Row.Err; fault.CodeOf(err) != c.code || !strings.Contains(fmt.Sprint(err), c.want) || string(b.Row.Raw) != c.file || b.Next(&b.Row) {
			t.Errorf("got %v, want only %s: %s", err, c.code, c.want)
		}
	}
}

func TestRowsCostNoAllocation(t *testing.T) {
	b, file := bind(t, nil, "id to items tags.k"), []byte(write(t, slices.Repeat(orders, 100)))
	b.Load(t, file)
	check(t, b.Begin(t.Context(), file))
	if n := testing.AllocsPerRun(150, func() { b.Next(&b.Row) }); n != 0 || b.Row.Err != nil {
		t.Errorf("%v allocations for a row, and %v", n, b.Row.Err)
	}
}

// FuzzFile starts from a file with each of its bytes damaged in turn.
func FuzzFile(f *testing.F) {
	file := write(f, orders, parquet.DataPageStatistics(false))
	for i := range len(file) {
		damaged := []byte(file)
		damaged[i] ^= 1 << (i % 8)
		f.Add(damaged)
	}
	f.Fuzz(func(t *testing.T, message []byte) { bind(t, nil, "id to.city __raw__").Decode(t, message) })
}
