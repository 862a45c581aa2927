package load

import (
	"fmt"

	"github.com/vkconf/vkconf/internal/target"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
)

// NewColumnsError ends a stream before a message with fields that the table is
// to get columns for. Its caller adds them, and starts again.
type NewColumnsError struct {
	Table   loadspec.Table
	Columns []target.NewColumn
}

func (e *NewColumnsError) Error() string {
	return fmt.Sprintf("table %s needs a column for the new field %q", e.Table, e.Columns[0].Name)
}

// noticeField is told of each field that no column takes.
func (e *encoder) noticeField(name string, sample *record.Value) {
	column, possible := e.table.ColumnFor(name, sample)
	// A column of one of these names would not be filled from the field.
	reserved := name == wholeRecordColumn || metadataNamed(name) >= 0
	if possible && !reserved && len(e.table.Columns)+len(e.newColumns) < e.spec.Write.MaxColumns {
		e.newColumns = append(e.newColumns, column)
	} else if !e.takesWhole {
		e.piece.unmatched = append(e.piece.unmatched, name)
	}
}
