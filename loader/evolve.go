package loader

import (
	"fmt"

	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/sink/column"
)

// NewColumnsError ends a stream before a message with fields that need
// new columns. Its caller adds them, and starts again.
type NewColumnsError struct {
	Table   loadspec.Table
	Columns []sink.NewColumn
}

func (e *NewColumnsError) Error() string {
	return fmt.Sprintf("table %s needs a column for the new field %q", e.Table, e.Columns[0].Name)
}

// noticeField is called for each field that no column takes.
func (e *encoder) noticeField(name string, sample *record.Value) {
	added, possible := e.table.ColumnFor(name, sample)
	// A column of one of these names would not be filled from the field.
	reserved := name == wholeRecordColumn || metadataNamed(name) >= 0
	// The sample's type is not the field's if 19783 may stand for a date.
	if possible && !reserved && !column.MayBeEncoded(name, sample) && len(e.table.Columns)+len(e.newColumns) < e.spec.Write.MaxColumns {
		e.newColumns = append(e.newColumns, added)
	} else if !e.takesWhole {
		e.noticeLeftOut(name)
	}
}

// noticeLeftOut is called for each field that is stored nowhere, and gets no column.
func (e *encoder) noticeLeftOut(path string) {
	e.chunk.unmatched = append(e.chunk.unmatched, path)
}
