package column

import (
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/parser/record"
)

// FuzzEncoders holds every encoder to its contract, whatever the text.
func FuzzEncoders(f *testing.F) {
	var encoders []Encoder
	add := func(t *Type, format string) {
		lenient := in(f, "America/New_York")
		lenient.EpochUnit, lenient.DateOrder = record.Millis, record.DayFirst
		lenient.DecimalComma, lenient.StripNUL, lenient.CutLong = true, true, true
		for _, rules := range []record.Rules{utc, lenient} {
			encode, err := New(t, rules, format)
			must(f, err)
			encoders = append(encoders, encode)
		}
	}
	for _, oid := range []uint32{
		pgtype.BoolOID, pgtype.Int8OID, pgtype.Float4OID, pgtype.NumericOID, moneyOID, pgtype.VarcharOID, pgtype.QCharOID,
		pgtype.ByteaOID, pgtype.UUIDOID, pgtype.JSONBOID, pgtype.DateOID, pgtype.TimetzOID, pgtype.TimestampOID, pgtype.IntervalOID,
	} {
		t := &Type{OID: oid, Modifier: -1}
		add(t, "")
		add(&Type{Element: t}, "")
		add(&Type{Bound: t}, "")
		add(&Type{Fields: []Attribute{{"a", t}, {"b", &Type{Element: t}}}}, "")
	}
	add(&Type{OID: pgtype.NumericOID, Modifier: priceModifier}, "")
	add(&Type{OID: pgtype.VarcharOID, Modifier: 2 + modifierBase}, "")
	add(&Type{OID: pgtype.ByteaOID}, "base64")
	add(&Type{OID: pgtype.TimestamptzOID}, "Dy DD Mon YYYY HH:MI:SS.FF AM OF")

	g := newGenerator()
	for _, seed := range []string{
		g.decimal(), g.bytea(), g.uuid(), g.json(), g.zonedTimestamp(), g.array(), g.composite(), g.multirange(),
		`{"a":1.5e3,"B":["\ud83d\ude00\u0000"]}`, "Mon 04 Mar 2024 10:00:00.5 PM +01", "a\x00\xe9",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, spelling []byte) {
		for _, encode := range encoders {
			_, _, _ = checkedEncode(t, encode, &record.Value{Kind: record.Text, Bytes: spelling})
		}
	})
}
