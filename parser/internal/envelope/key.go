package envelope

import (
	"context"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// TranslatesKeys reports whether messages' keys must be read through [Envelope.TranslateKeys].
func (e *Envelope) TranslatesKeys() bool { return e.translateKey != nil }

// TranslateKeys returns a decoder of messages' keys that gives them the rows' names.
// BindKeys returns the decoder of the keys as they are.
func (e *Envelope) TranslateKeys(bindKeys func([]record.Field) record.Decoder, fields []record.Field, bind BindRows) record.Decoder {
	// A lone field would take any key as text.
	whole := []record.Field{{Whole: true}, {Whole: true}}
	return &keyTranslator{
		envelope: e, keys: bindKeys(whole), key: record.Row{Values: make([]record.Value, len(whole))},
		Rows: bind(fields, Envelope{Declined: true}, e.Unwrap),
	}
}

type keyTranslator struct {
	Rows
	envelope *Envelope
	keys     record.Decoder
	key      record.Row
	document
}

// SetMetadata implements [record.MetadataReader].
func (t *keyTranslator) SetMetadata(of record.Metadata) { setMetadata(t.keys, of) }

func (t *keyTranslator) Begin(ctx context.Context, key []byte) error { return t.keys.Begin(ctx, key) }

func (t *keyTranslator) Next(row *record.Row) bool {
	if !t.keys.Next(&t.key) {
		return false
	}
	reason := t.key.Err
	if reason == nil {
		if reason = t.fill(row); reason != nil {
			reason = fault.InvalidKey.Errorf("the message's key cannot be read: %w", reason)
		}
	}
	row.Set(t.key.Raw, nil, reason)
	return true
}

func (t *keyTranslator) fill(row *record.Row) error {
	t.open(t.key.Values[0].Bytes)
	object, err := t.envelope.translateKey(&t.document)
	if err != nil {
		return err
	}
	readFirst(t.Rows, object, row)
	return row.Err
}
