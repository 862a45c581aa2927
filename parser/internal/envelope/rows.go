package envelope

import (
	"context"
	"slices"

	"github.com/vkconf/vkconf/parser/record"
)

// Rows is a decoder of JSON.
type Rows interface {
	record.Decoder
	record.Noticer
	record.Declarer
}

// BindRows returns a decoder of the rows that an envelope has found, which have
// the envelope inner and the value unwrap of that parameter, if it is not "".
type BindRows func(fields []record.Field, inner Envelope, unwrap string) Rows

// readFirst reads the first row of some JSON, and reports whether there is one.
func readFirst(d record.Decoder, text []byte, row *record.Row) bool {
	_ = d.Begin(context.Background(), text) // JSON needs nothing from outside
	return d.Next(row)
}

// lookup finds a load's fields in objects that need not have any of them.
type lookup struct {
	decoder record.Decoder
	row     record.Row
	values  []record.Value // one for each field
}

func newLookup(fields []record.Field, inner Envelope, unwrap string, bind BindRows) lookup {
	values := make([]record.Value, len(fields)+1)
	return lookup{bind(slices.Concat(fields, WholeEvent), inner, unwrap), record.Row{Values: values}, values[:len(fields)]}
}

// read leaves every value absent if it is given no object, or one that holds no row.
func (l *lookup) read(object value) error {
	if !object.isObject() || !readFirst(l.decoder, object, &l.row) {
		l.row.Op, l.row.Err = record.Insert, nil
		clear(l.values)
	}
	return l.row.Err
}
