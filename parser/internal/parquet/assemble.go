package parquet

import (
	"bytes"
	"cmp"
	"errors"
	"io"

	"github.com/parquet-go/parquet-go"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// blockSize is about how many bytes of rows share an allocation.
const blockSize = 256 << 10

// assembler turns columns into rows, in the form that a [cursor] reads. It holds each
// value to the levels that its place implies, so columns that disagree are found out.
type assembler struct {
	readers []columnReader
	rows    []byte
	blocks  [][]byte
	room    int // how long rows may get
	err     error
}

func assemble(file *parquet.File, s *schema) ([][]byte, error) {
	a := assembler{readers: make([]columnReader, len(s.columns)), room: maxUnpacked}
	for i, c := range s.columns {
		a.readers[i].column = c
	}
	for _, group := range file.RowGroups() {
		if a.rowGroup(group, s.root); a.err != nil {
			return nil, a.err
		}
	}
	a.endBlock()
	return a.blocks, nil
}

func (a *assembler) rowGroup(group parquet.RowGroup, root *node) {
	if len(a.readers) == 0 {
		return
	}
	for i, chunk := range group.ColumnChunks() {
		a.readers[i].open(chunk)
	}
	for left := group.NumRows(); left > 0 && a.err == nil; left-- {
		if a.value(root, 0); len(a.rows) >= blockSize {
			a.endBlock()
		}
	}
	for i := range a.readers {
		r := &a.readers[i]
		if a.err == nil && (r.peek() != nil || r.err != nil) {
			a.fail(r)
		}
		r.close()
	}
}

func (a *assembler) endBlock() {
	if len(a.rows) > 0 {
		a.blocks, a.room, a.rows = append(a.blocks, bytes.Clone(a.rows)), a.room-len(a.rows), a.rows[:0]
	}
}

// value appends a value, whose first entry in each of its columns has the repetition level rep.
func (a *assembler) value(n *node, rep int) {
	r := &a.readers[n.first]
	if n.optional {
		if !r.defines(n.def) {
			a.none(n, rep, n.def-1)
			return
		}
		a.rows = append(a.rows, 1)
	}
	switch {
	case n.shape == scalarShape:
		a.scalar(r, rep)
	case n.shape == structShape:
		for _, f := range n.fields {
			a.value(f, rep)
		}
	case !r.defines(n.def + 1):
		a.none(n, rep, n.def)
	default:
		for more := true; more && a.err == nil; more = r.repeats(n.rep) {
			a.rows = append(a.rows, 1)
			a.value(n.item, rep)
			rep = n.rep
		}
		a.rows = append(a.rows, 0)
	}
}

// none appends a null or an empty list, for which each of its columns has one entry.
func (a *assembler) none(n *node, rep, def int) {
	for i := n.first; i < n.end; i++ {
		a.take(&a.readers[i], rep, def)
	}
	a.rows = append(a.rows, 0)
}

func (a *assembler) scalar(r *columnReader, rep int) {
	v := a.take(r, rep, r.def)
	switch {
	case v == nil:
	case v.IsNull() || r.means.Kind == record.Null:
		a.fail(r)
	case r.width == 0:
		a.rows = append(little.AppendUint32(a.rows, uint32(len(v.ByteArray()))), v.ByteArray()...)
	default:
		start := len(a.rows)
		if a.rows = v.AppendBytes(a.rows); len(a.rows)-start != r.width {
			a.fail(r)
		}
	}
}

// take returns a column's next entry, or nil after a failure.
func (a *assembler) take(r *columnReader, rep, def int) *parquet.Value {
	switch v := r.peek(); {
	case a.err != nil:
	case len(a.rows) > a.room: // a dictionary's values can repeat any number of times
		a.err = errUnpacksTooFar
	case v == nil || v.RepetitionLevel() != rep || v.DefinitionLevel() != def:
		a.fail(r)
	default:
		r.next++
		return v
	}
	return nil
}

var errLevels = fault.New("its values do not fit the file's rows")

func (a *assembler) fail(r *columnReader) {
	a.err = fault.Errorf("column %.64q is damaged: %w", r.name(), cmp.Or(r.err, errLevels))
}

// columnReader reads the entries of one column in one row group.
type columnReader struct {
	column
	pages  parquet.Pages
	page   parquet.Page
	values parquet.ValueReader // nil at the page's end
	batch  [64]parquet.Value
	// next and end are places in the batch.
	next, end int
	err       error
}

func (r *columnReader) open(chunk parquet.ColumnChunk) {
	r.pages, r.values, r.next, r.end = chunk.Pages(), nil, 0, 0
}

func (r *columnReader) close() {
	parquet.Release(r.page)
	r.page = nil
	_ = r.pages.Close() // it only frees buffers
}

// peek returns the next entry, which lasts until the next peek after it is taken, or nil if there is none.
func (r *columnReader) peek() *parquet.Value {
	if r.next == r.end && !r.refill() {
		return nil
	}
	return &r.batch[r.next]
}

func (r *columnReader) refill() bool {
	for r.next, r.end = 0, 0; r.end == 0 && r.err == nil; {
		if r.values == nil {
			parquet.Release(r.page)
			var err error
			if r.page, err = r.pages.ReadPage(); err != nil {
				if !errors.Is(err, io.EOF) {
					r.err = err
				}
				return false
			}
			r.values = r.page.Values()
		}
		var err error
		if r.end, err = r.values.ReadValues(r.batch[:]); errors.Is(err, io.EOF) || err == nil && r.end == 0 {
			r.values, err = nil, nil
		}
		r.err = err
	}
	return r.err == nil
}

func (r *columnReader) defines(level int) bool {
	v := r.peek()
	return v != nil && v.DefinitionLevel() >= level
}

func (r *columnReader) repeats(level int) bool {
	v := r.peek()
	return v != nil && v.RepetitionLevel() == level
}
