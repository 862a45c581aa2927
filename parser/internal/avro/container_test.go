package avro_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	hamba "github.com/hamba/avro/v2"
	"github.com/hamba/avro/v2/ocf"

	"github.com/vkconf/vkconf/parser/internal/avro"
	"github.com/vkconf/vkconf/parser/internal/formattest"
	"github.com/vkconf/vkconf/parser/record"
)

var (
	wordSchema = recordOf("r", "word", `"string"`, "ok", `"boolean"`)
	allCodecs  = []ocf.CodecName{ocf.Null, ocf.Deflate, ocf.Snappy, ocf.ZStandard}
	marker     = [16]byte([]byte("0123456789abcdef"))
)

// fileOf has the library write a container, with two words in each block.
func fileOf(t testing.TB, codec ocf.CodecName, words ...string) string {
	t.Helper()
	var file bytes.Buffer
	encoder, err := ocf.NewEncoder(wordSchema, &file, ocf.WithCodec(codec), ocf.WithBlockLength(2),
		ocf.WithSyncBlock(marker), ocf.WithEncoderSchemaCache(&hamba.SchemaCache{}))
	if err != nil {
		t.Fatal(err)
	}
	for _, word := range words {
		err = errors.Join(err, encoder.Encode(object{"word": word, "ok": true}))
	}
	if err = errors.Join(err, encoder.Close()); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

func TestContainers(t *testing.T) {
	b := bound(t, nil, "word")
	for range 2 {
		for _, codec := range allCodecs {
			b.Expect(t, fileOf(t, codec, "a", "b", "c", "d", "e"), "string:a", "string:b", "string:c", "string:d", "string:e")
			b.Expect(t, fileOf(t, codec))
		}
	}
	file := fileOf(t, ocf.Null, "a")
	b.ExpectNoAllocation(t, []byte(file))
	bound(t, ps{"external_schema": `"int"`, "with_metadata": "true"}, "word").Expect(t, file, "string:a")
	bound(t, ps{"external_schema": wordSchema}, "word").Expect(t, file, "reject: with_metadata=true")
}

func TestDamagedContainers(t *testing.T) {
	words := []string{"one", "two", "three", "four", "five"}
	file, b := fileOf(t, ocf.Null, words...), bound(t, nil, "word ok")
	row := func(i int) string { return "string:" + words[i] + " bool:true" }
	damaged := func(old, with string) string { return strings.Replace(file, old, with, 1) }

	b.Expect(t, damaged("three\x01", "three\x07"), row(0), row(1), `reject: in field "ok"`, row(3), row(4))
	b.Expect(t, damaged("\x08four", "\x06four"), row(0), row(1), "reject: left over", row(4))
	b.Expect(t, file[:len(file)-1], row(0), row(1), row(2), row(3), "reject: cut off")
	b.Expect(t, file[:40], "reject: header is damaged")
	b.Expect(t, damaged("\x08null", "\x04xz"), `reject: the codec "xz"`)
	b.Expect(t, damaged("boolean", "boolaen"), "reject: no usable schema")
	b.Expect(t, fileOf(t, ocf.Null)+long(1<<40)+long(0)+string(marker[:]), "reject: claims 1099511627776 records")
	if got := b.Expect(t, damaged("four\x010", "four\x01x"), row(0), row(1), "reject: sync marker"); !strings.Contains(got[2].Raw, "five") {
		t.Errorf("the reject keeps only %q", got[2].Raw)
	}

	file = fileOf(t, ocf.Snappy, words...)
	b.Expect(t, damaged("three", "thr3e"), row(0), row(1), "reject: checksum", row(4))
}

// block returns the data of a container's only block, as its codec packed it.
func block(t *testing.T, codec ocf.CodecName, word string) []byte {
	return avro.BlockData([]byte(strings.Split(fileOf(t, codec, word), string(marker[:]))[1]))
}

func TestBareDatumWithACodec(t *testing.T) {
	for _, codec := range allCodecs[1:] {
		b := bound(t, ps{"external_schema": wordSchema, "codec": string(codec)}, "word")
		b.Expect(t, "\x0eplainly\x01", "reject: drop codec")
		b.Expect(t, string(block(t, codec, "a")), "string:a")
	}
}

func TestUnpackingStopsAtTheLimit(t *testing.T) {
	for _, codec := range allCodecs[1:] {
		packed := block(t, codec, strings.Repeat("x", 997))
		if _, err := avro.Unpack(string(codec), packed, 999); !errors.Is(err, avro.ErrUnpacksTooFar) {
			t.Errorf("%s past the limit: %v", codec, err)
		}
		if data, err := avro.Unpack(string(codec), packed, 1000); len(data) != 1000 || err != nil {
			t.Errorf("%s at the limit: %d bytes, %v", codec, len(data), err)
		}
	}
}

func TestTheLibraryReadsAFramedDatum(t *testing.T) {
	alone := bound(t, nil, "word").Decode(t, []byte(fileOf(t, ocf.Deflate, "a", "b")))[1].Alone
	reader, err := ocf.NewDecoder(bytes.NewReader(alone))
	if err != nil {
		t.Fatal(err)
	}
	var got object
	if !reader.HasNext() || reader.Decode(&got) != nil || got["word"] != "b" || reader.HasNext() {
		t.Errorf("got %v, %v", got, reader.Error())
	}
}

func FuzzContainer(f *testing.F) {
	for _, codec := range allCodecs {
		f.Add([]byte(fileOf(f, codec, "one", "two", "three")))
	}
	for schema, datum := range map[string]string{orderSchema: orderDatum(f), nestedSchema: nestedDatum(f)} {
		f.Add(avro.InContainer(schema, datum))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		bound(t, nil, "word ok id tags.k.city __raw__").Decode(t, message)
	})
}

// FuzzDatum checks that flattening, skipping and rendering agree on which data
// is sound, and that what is rendered is JSON.
func FuzzDatum(f *testing.F) {
	f.Add(orderSchema, []byte(orderDatum(f)))
	f.Add(nestedSchema, []byte(nestedDatum(f)))
	f.Add(recordOf("r", "l", `{"type":"array","items":["null","r","double",`+logical("bytes", "big-decimal")+
		`,{"type":"enum","name":"e","symbols":["A"]},{"type":"fixed","name":"d","size":12,"logicalType":"duration"}]}`),
		[]byte("\x06\x00\x02\x00\x08\x00\x00"))
	f.Fuzz(func(t *testing.T, schema string, datum []byte) {
		if _, err := avro.Compile(&record.Schema{Text: schema}); err != nil || len(datum) == 0 {
			return
		}
		params := ps{"external_schema": schema, "flatten_arrays": "true"}
		whole := bound(t, params, "__raw__").Decode(t, datum)[0]
		skipped := bound(t, params, "").Decode(t, datum)[0]
		bound(t, params, formattest.OrderFields+" l l.1.l tags.k.city work").Decode(t, datum)
		if skipped.Rejected && !whole.Rejected {
			t.Fatalf("skipping gave %s, rendering %s", skipped.Shown, whole.Shown)
		}
		if text, nested := strings.CutPrefix(whole.Shown, "nested:"); nested && !json.Valid([]byte(text)) {
			t.Fatalf("%q is not JSON", text)
		}
	})
}
