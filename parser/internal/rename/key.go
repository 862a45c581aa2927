package rename

import (
	"context"
	"slices"

	"github.com/vkconf/vkconf/parser/record"
)

// BindKey is [Bind] for messages' keys. They may also use a field's own name, or be just the value of a lone field.
func BindKey(fields []record.Field, bind func([]record.Field) record.Decoder) record.Decoder {
	named := slices.Clone(fields)
	for i, field := range named {
		if len(field.From) > 0 {
			named[i].From = append(slices.Clip(field.From), field.Name)
		}
	}
	byName, _ := Bind(named, func(keys []record.Field) (record.Decoder, error) { return bind(keys), nil })
	if len(fields) > 1 {
		return byName
	}
	return &loneKey{byName: byName, alone: bind([]record.Field{{Name: fields[0].Name}})}
}

// loneKey reads the key of one field that has several names.
type loneKey struct {
	byName, alone record.Decoder
	metadata      record.Metadata
}

// SetMetadata implements [record.MetadataReader].
func (k *loneKey) SetMetadata(of record.Metadata) { k.metadata = of }

func (k *loneKey) Begin(ctx context.Context, key []byte) error {
	if err := record.Begin(ctx, k.byName, key, k.metadata); err != nil {
		return err
	}
	return record.Begin(ctx, k.alone, key, k.metadata)
}

func (k *loneKey) Next(row *record.Row) bool {
	return k.byName.Next(row) && (row.Err == nil || k.alone.Next(row))
}
