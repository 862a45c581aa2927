package parquet

import (
	"slices"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	meta "github.com/parquet-go/parquet-go/format"
)

// Wrap returns an uncompressed file that holds the one row. It is not the
// library's writer that makes it, since that would not keep the schema as it was.
func (s *schema) Wrap(raw []byte) []byte {
	w := shredder{cursor: raw, pages: make([]page, len(s.columns))}
	w.value(s.root, 0)

	out, group := []byte(magic), meta.RowGroup{NumRows: 1}
	for i, c := range s.columns {
		start, p := int64(len(out)), &w.pages[i]
		out = p.appendTo(out, c)
		size := int64(len(out)) - start
		group.TotalByteSize += size
		group.Columns = append(group.Columns, meta.ColumnChunk{MetaData: meta.ColumnMetaData{
			Type: c.physical, Encoding: []meta.Encoding{meta.Plain, meta.RLE}, PathInSchema: c.path, NumValues: int64(len(p.defs)),
			TotalUncompressedSize: size, TotalCompressedSize: size, DataPageOffset: start,
		}})
	}
	footer := marshal(&meta.FileMetaData{
		Version: 1, Schema: s.elements, NumRows: 1, RowGroups: []meta.RowGroup{group}, CreatedBy: s.createdBy, KeyValueMetadata: s.spark,
	})
	return append(little.AppendUint32(append(out, footer...), uint32(len(footer))), magic...)
}

func marshal[T meta.FileMetaData | meta.PageHeader](v *T) []byte {
	data, _ := thrift.Marshal(&compact, v) // it fails only if its buffer does
	return data
}

// shredder is the reverse of the [assembler], for one row.
type shredder struct {
	cursor
	pages []page
}

// page is all of one column.
type page struct {
	reps, defs, values []byte
}

func (w *shredder) value(n *node, rep int) {
	switch {
	case !w.present(n):
		w.addLevels(n, rep, n.def-1)
	case n.shape == scalarShape:
		w.addLevels(n, rep, n.def)
		start, p := w.cursor, &w.pages[n.first]
		w.take(n)
		p.values = append(p.values, start[:len(start)-len(w.cursor)]...)
	case n.shape == structShape:
		for _, f := range n.fields {
			w.value(f, rep)
		}
	case !w.flag():
		w.addLevels(n, rep, n.def)
	default:
		for more := true; more; more, rep = w.flag(), n.rep {
			w.value(n.item, rep)
		}
	}
}

func (w *shredder) addLevels(n *node, rep, def int) {
	for i := n.first; i < n.end; i++ {
		p := &w.pages[i]
		p.reps, p.defs = append(p.reps, byte(rep)), append(p.defs, byte(def))
	}
}

func (p *page) appendTo(out []byte, c column) []byte {
	values := p.values
	if c.physical == meta.Boolean {
		values = make([]byte, (len(p.values)+7)/8)
		for i, bit := range p.values {
			values[i/8] |= bit << (i % 8)
		}
	}
	data := slices.Concat(encodeLevels(p.reps, c.rep), encodeLevels(p.defs, c.def), values)
	header := meta.PageHeader{Type: meta.DataPage, UncompressedPageSize: int32(len(data)), CompressedPageSize: int32(len(data))}
	header.DataPageHeader.Valid = true
	header.DataPageHeader.V = meta.DataPageHeader{
		NumValues: int32(len(p.defs)), Encoding: meta.Plain, DefinitionLevelEncoding: meta.RLE, RepetitionLevelEncoding: meta.RLE,
	}
	return append(append(out, marshal(&header)...), data...)
}

// encodeLevels writes each level as a run of one.
func encodeLevels(levels []byte, highest int) []byte {
	if highest == 0 {
		return nil
	}
	const runOfOne = 1 << 1
	out := little.AppendUint32(nil, uint32(2*len(levels)))
	for _, level := range levels {
		out = append(out, runOfOne, level)
	}
	return out
}
