package column

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/parser/record"
)

// randomValue is mostly a number, or nearly one. Its bytes have others after them, as in a message.
func randomValue(random *rand.Rand) record.Value {
	const digits, others = "0123456789", "-+ ./:a\x00\xb9\xff"
	spelling := make([]byte, 24)
	for i := range spelling {
		if spelling[i] = digits[random.IntN(len(digits))]; random.IntN(20) == 0 {
			spelling[i] = others[random.IntN(len(others))]
		}
	}
	size := random.IntN(20)
	v := record.Value{Kind: record.Kind(random.IntN(int(record.Int) + 1)), Untyped: random.IntN(2) == 0}
	if hasText(v.Kind) {
		v.Bytes = spelling[: size : size+random.IntN(5)]
	} else if v.Kind == record.Int {
		v.Int = int64(random.Uint64()) >> random.IntN(64)
	}
	return v
}

func TestAppendBinaryWritesWhatTheEncodersWrite(t *testing.T) {
	inferred, changes, lenient := utc, utc, utc
	inferred.Inferred, changes.Changes, lenient.CutLong, lenient.NullOnTypeError = true, true, true, true
	random := rand.New(rand.NewPCG(1, 2))
	for _, typ := range []Type{
		{OID: pgtype.Int2OID, Modifier: -1}, {OID: pgtype.Int4OID, Modifier: -1}, {OID: pgtype.Int8OID, Modifier: -1},
		{OID: pgtype.TextOID, Modifier: -1}, {OID: pgtype.VarcharOID, Modifier: 9 + modifierBase}, {OID: pgtype.NumericOID, Modifier: priceModifier},
	} {
		for _, rules := range []record.Rules{utc, inferred, changes, lenient} {
			c, err := NewColumn(&typ, rules, "", nil)
			must(t, err)
			for range 5000 {
				v := randomValue(random)
				want, wantCount := []byte("before"), 0
				if v.Kind == record.Null {
					want, wantCount = binary.BigEndian.AppendUint32(want, math.MaxUint32), 1
				} else if v.Kind != record.Absent {
					if form, outcome, err := c.Encode(nil, &v); err == nil && outcome == Binary {
						want, wantCount = append(binary.BigEndian.AppendUint32(want, uint32(len(form))), form...), 1
					}
				}
				if got, count := AppendBinary([]byte("before"), []Column{c}, []record.Value{v}); count != wantCount || !bytes.Equal(got, want) {
					t.Fatalf("type %d, %+v: got %q and %d, want %q and %d", typ.OID, v, got, count, want, wantCount)
				}
			}
		}
	}
}
