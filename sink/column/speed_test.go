package column

import (
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/parser/record"
)

type cell struct {
	oid      uint32
	modifier int32
	value    record.Value
}

const priceModifier = 12<<16 | 2 + modifierBase

// orders is one row of the benchmark's table, as three kinds of format give it.
func orders() map[string][]cell {
	const (
		session = "3f2b8c1e-9a4d-4e6f-b7c2-5d1a0e8f6b93"
		note    = "leave the parcel with the neighbour"
		instant = "2024-03-04T10:11:12.345Z"
	)
	row := func(v ...record.Value) []cell {
		return []cell{
			{pgtype.Int8OID, -1, v[0]}, {pgtype.TimestamptzOID, -1, v[1]}, {pgtype.Int4OID, -1, v[2]}, {pgtype.TextOID, -1, v[3]},
			{pgtype.Int4OID, -1, v[4]}, {pgtype.NumericOID, priceModifier, v[5]}, {pgtype.TextOID, -1, v[6]},
			{pgtype.BoolOID, -1, v[7]}, {pgtype.UUIDOID, -1, v[8]}, {pgtype.TextOID, -1, v[9]},
		}
	}
	return map[string][]cell{
		"text": row(text("1234567"), text(instant), text("48213"), text("SKU-004217"), text("3"),
			text("199.99"), text("DE"), text("true"), text(session), text(note)),
		"json": row(number("1234567"), str(instant), number("48213"), str("SKU-004217"), number("3"),
			number("199.99"), str("DE"), yes, str(session), str(note)),
		"typed": row(whole(1234567), timed(record.Timestamp, 1709547072345, record.Millis), whole(48213), str("SKU-004217"), whole(3),
			scaled("\x4e\x1f", 2), str("DE"), yes, str(session), str(note)),
	}
}

// rowEncoder returns a function that encodes the cells, all of which must be binary.
func rowEncoder(t testing.TB, rules record.Rules, cells []cell) func() {
	encoders := make([]Encoder, len(cells))
	for i, c := range cells {
		var err error
		encoders[i], err = New(&Type{OID: c.oid, Modifier: c.modifier}, rules, "")
		must(t, err)
	}
	space := make([]byte, 0, 1024)
	return func() {
		buf := space
		for i, encode := range encoders {
			var outcome Outcome
			var err error
			if buf, outcome, err = encode(buf, &cells[i].value); outcome != Binary || err != nil {
				t.Fatalf("cell %d: outcome %d, error %v", i, outcome, err)
			}
		}
	}
}

func TestUsualSpellingsDoNotAllocate(t *testing.T) {
	rows := orders()
	for name, c := range map[string]cell{
		"TRUE":           {pgtype.BoolOID, -1, text("TRUE")},
		"spaced int2":    {pgtype.Int2OID, -1, text(" 1.0 ")},
		"float4":         {pgtype.Float4OID, -1, double(1.25)},
		"float8":         {pgtype.Float8OID, -1, number("-1.2345678901234567e-8")},
		"long numeric":   {pgtype.NumericOID, -1, number("123456789012345678901.123456789")},
		"float numeric":  {pgtype.NumericOID, priceModifier, double(19.99)},
		"wide decimal":   {pgtype.NumericOID, priceModifier, scaled("\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x4e\x1f", 2)},
		"varchar":        {pgtype.VarcharOID, 5 + modifierBase, str("Köln")},
		"number in text": {pgtype.BPCharOID, 5 + modifierBase, whole(42)},
		"bytea":          {pgtype.ByteaOID, -1, text(`\x00ff`)},
		"bare uuid":      {pgtype.UUIDOID, -1, text("3f2b8c1e9a4d4e6fb7c25d1a0e8f6b93")},
		"date":           {pgtype.DateOID, -1, text("2024-03-04")},
		"spreadsheet":    {pgtype.TimestampOID, -1, text("3/4/2024 1:05 PM")},
		"local time":     {pgtype.TimestamptzOID, -1, text("2024-03-04 10:11:12")},
		"epoch":          {pgtype.TimestampOID, -1, number("1709547072345")},
		"time":           {pgtype.TimeOID, -1, text("10:11:12.5")},
		"json":           {pgtype.JSONOID, -1, text(`{"a":[1,"\u00e9"]}`)},
		"jsonb":          {pgtype.JSONBOID, -1, nested(`{"a":[1e3,"\u00e9"]}`)},
		"jsonb string":   {pgtype.JSONBOID, -1, str("a")},
	} {
		rows[name+" alone"] = []cell{c}
	}
	rules := in(t, "Europe/Berlin")
	rules.DateOrder, rules.EpochUnit = record.MonthFirst, record.Millis
	for name, cells := range rows {
		if allocations := testing.AllocsPerRun(100, rowEncoder(t, rules, cells)); allocations > 0 {
			t.Errorf("%s: %v allocations", name, allocations)
		}
	}
}

func BenchmarkOrdersRow(b *testing.B) {
	for _, name := range []string{"text", "json", "typed"} {
		b.Run(name, func(b *testing.B) {
			encodeRow := rowEncoder(b, utc, orders()[name])
			b.ReportAllocs()
			for b.Loop() {
				encodeRow()
			}
		})
	}
}
