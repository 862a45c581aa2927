package parquet

import (
	"bytes"
	"encoding/binary"

	"github.com/parquet-go/parquet-go"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/vkconf/vkconf/internal/fault"
)

// valueSize is the least that a value counts for, since a run of any length can take a few bytes.
const valueSize = 8

var errPage = fault.New("a page's header is invalid")

// survey reads the pages' headers, by which the library will allocate, before any page is decoded.
type survey struct {
	body     []byte
	codecs   *codecs
	unpacked int64
	// compacted is a copy of the body without its empty data pages, if it has any.
	// pyarrow writes them, and the library panics on them.
	compacted []byte
}

func (v *survey) file(footer *meta.FileMetaData, s *schema) error {
	var end int64
	for _, group := range footer.RowGroups {
		for i := range group.Columns {
			chunk := &group.Columns[i]
			if chunk.FilePath != "" {
				return fault.New("its columns are in other files; send those instead")
			}
			if chunk.MetaData.Codec != footer.RowGroups[0].Columns[i].MetaData.Codec { // the library would use the first for all
				return fault.Errorf("column %.64q changes its codec between row groups; write the file with one", s.columns[i].name())
			}
			chunkEnd, err := v.chunk(&chunk.MetaData, s.columns[i])
			if v.unpacked > maxUnpacked {
				return errUnpacksTooFar
			} else if err != nil {
				return fault.Errorf("column %.64q is damaged: %w", s.columns[i].name(), err)
			}
			end = max(end, chunkEnd)
		}
	}
	// The last footer of several files would describe the first one's pages.
	if bytes.Contains(v.body[end:], []byte("\x00"+magic+magic)) {
		return fault.New("the message holds several files; send each as a message of its own")
	}
	return nil
}

// chunk returns where a column's pages end. It corrects their size in the
// footer, from which early versions of parquet-mr left a header out.
func (v *survey) chunk(chunk *meta.ColumnMetaData, c column) (end int64, err error) {
	start := chunk.DataPageOffset
	if chunk.DictionaryPageOffset != 0 {
		start = chunk.DictionaryPageOffset
	}
	if start < 0 || start > int64(len(v.body)) || chunk.Type != c.physical {
		return 0, fault.New("the footer gives it the wrong place or type")
	}
	rest, kept := v.body[start:], start
	for left := chunk.NumValues; left > 0 && v.unpacked <= maxUnpacked; {
		var header meta.PageHeader
		size, err := readThrift(rest, &header)
		if err != nil || header.CompressedPageSize < 0 || header.UncompressedPageSize < 0 || int(header.CompressedPageSize) > len(rest)-size {
			return 0, errPage
		}
		values, err := v.page(&header, rest[size:][:header.CompressedPageSize], chunk.Codec, c)
		if err != nil {
			return 0, err
		}
		page := rest[:size+int(header.CompressedPageSize)]
		left, rest, v.unpacked = left-values, rest[len(page):], v.unpacked+int64(size)
		kept += v.keep(page, kept, values == 0 && header.Type != meta.DictionaryPage)
	}
	chunk.TotalCompressedSize = kept - start
	return int64(len(v.body) - len(rest)), nil
}

// keep puts a page at its place in the compacted body, and returns its size there.
func (v *survey) keep(page []byte, at int64, empty bool) int64 {
	switch {
	case empty && v.compacted == nil:
		v.compacted = bytes.Clone(v.body)
	case !empty && v.compacted != nil:
		copy(v.compacted[at:], page)
	}
	if empty {
		return 0
	}
	return int64(len(page))
}

// page adds what a page unpacks to, and returns how many of the column's values it has.
func (v *survey) page(header *meta.PageHeader, page []byte, codec meta.CompressionCodec, c column) (values int64, err error) {
	var encoding meta.Encoding
	switch header.Type {
	case meta.DataPage:
		values, encoding = int64(header.DataPageHeader.V.NumValues), header.DataPageHeader.V.Encoding
	case meta.DataPageV2:
		values, encoding = int64(header.DataPageHeaderV2.V.NumValues), header.DataPageHeaderV2.V.Encoding
	case meta.DictionaryPage:
		values, encoding = int64(header.DictionaryPageHeader.V.NumValues), header.DictionaryPageHeader.V.Encoding
	default:
		return 0, errPage
	}
	if values < 0 {
		return 0, errPage
	}
	v.unpacked += max(int64(header.UncompressedPageSize), int64(len(page)), values*int64(max(valueSize, c.width)))
	isDelta := encoding == meta.DeltaBinaryPacked || encoding == meta.DeltaLengthByteArray || encoding == meta.DeltaByteArray
	switch {
	case header.Type == meta.DictionaryPage && isDelta:
		return 0, errPage
	case header.Type == meta.DictionaryPage:
		return 0, nil
	case !isDelta || v.unpacked > maxUnpacked:
		return values, nil
	}

	// A delta encoding has a count of its own, and its strings can each repeat a long prefix.
	data, err := v.valuesOf(header, page, codec, c)
	if err != nil {
		return 0, err
	}
	if deltaCount(data) > uint64(values) {
		return 0, errPage
	}
	if encoding == meta.DeltaByteArray {
		v.unpacked += int64(parquet.DeltaByteArray.EstimateDecodeByteArraySize(data))
	}
	return values, nil
}

// valuesOf returns a data page without its compression and its levels.
func (v *survey) valuesOf(header *meta.PageHeader, page []byte, codec meta.CompressionCodec, c column) ([]byte, error) {
	if v2 := &header.DataPageHeaderV2.V; header.Type == meta.DataPageV2 {
		levels := int(v2.RepetitionLevelsByteLength) + int(v2.DefinitionLevelsByteLength)
		if levels < 0 || levels > len(page) {
			return nil, errPage
		}
		if v2.IsCompressed.Valid && !v2.IsCompressed.V {
			return page[levels:], nil
		}
		return v.codecs.unpack(codec, make([]byte, header.UncompressedPageSize), page[levels:])
	}
	page, err := v.codecs.unpack(codec, make([]byte, header.UncompressedPageSize), page)
	for _, highest := range [...]int{c.rep, c.def} {
		if highest > 0 && len(page) >= lengthSize {
			page = page[min(lengthSize+int(little.Uint32(page)), len(page)):]
		}
	}
	return page, err
}

// deltaCount returns the third number of a delta header.
func deltaCount(data []byte) (count uint64) {
	for range 3 {
		var size int
		count, size = binary.Uvarint(data)
		data = data[max(size, 0):]
	}
	return count
}
