package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	meta "github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"

	"github.com/vkconf/vkconf/internal/fault"
)

var errLongPage = fault.New("a page unpacks to more than its header says")

// codecs unpacks a page into no more than the size in its header, which the library's own do not.
type codecs struct {
	packed bytes.Reader
	gzip   gzip.Reader
	brotli *brotli.Reader
	zstd   *zstd.Decoder
}

// boundedCodec is one of codecs, as the library takes it.
type boundedCodec struct {
	compress.Codec
	codecs *codecs
}

func (b boundedCodec) Decode(page, packed []byte) ([]byte, error) {
	return b.codecs.unpack(b.CompressionCodec(), page, packed)
}

func (c *codecs) all() (all []compress.Codec) {
	for codec := meta.Snappy; codec <= meta.Lz4Raw; codec++ {
		all = append(all, boundedCodec{parquet.LookupCompressionCodec(codec), c})
	}
	return all
}

func (c *codecs) unpack(codec meta.CompressionCodec, page, packed []byte) (_ []byte, err error) {
	if codec == meta.Uncompressed || len(packed) == 0 { // a page of only nulls may have nothing to unpack
		return packed, nil
	}
	c.packed.Reset(packed)
	switch codec {
	case meta.Snappy:
		if size, err := snappy.DecodedLen(packed); err == nil && size > len(page) {
			return nil, errLongPage
		}
		return snappy.Decode(page, packed)
	case meta.Lz4, meta.Lz4Raw:
		if framed, ok := unpackHadoop(page, packed); ok && codec == meta.Lz4 {
			return framed, nil
		}
		size, err := lz4.UncompressBlock(packed, page)
		return page[:max(size, 0)], err
	case meta.Gzip:
		return readPage(&c.gzip, page, c.gzip.Reset(&c.packed))
	case meta.Brotli:
		if c.brotli == nil {
			c.brotli = brotli.NewReader(nil)
		}
		return readPage(c.brotli, page, c.brotli.Reset(&c.packed))
	case meta.Zstd:
		if c.zstd == nil {
			// With no concurrency it starts no goroutine, and so needs no closing.
			if c.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxUnpacked/2)); err != nil {
				return nil, err
			}
		}
		return readPage(c.zstd, page, c.zstd.Reset(&c.packed))
	default:
		return nil, fault.Errorf("the codec %s is not supported; write it with snappy, gzip, brotli, zstd or lz4", fault.Public(codec.String()))
	}
}

// readPage reads to the end of a stream that was opened with the result err, so that its checksum is checked.
func readPage(r io.Reader, page []byte, err error) ([]byte, error) {
	var size, n int
	for err == nil && size < len(page) {
		n, err = r.Read(page[size:])
		size += n
	}
	if err == nil {
		if n, err = io.ReadFull(r, make([]byte, 1)); n > 0 {
			return nil, errLongPage
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return page[:size], err
}

// unpackHadoop reads LZ4 blocks that each follow their two sizes. Other writers gave the same codec a bare block.
func unpackHadoop(page, packed []byte) (_ []byte, ok bool) {
	var filled int
	for len(packed) >= 8 {
		size, packedSize := int(binary.BigEndian.Uint32(packed)), int(binary.BigEndian.Uint32(packed[4:]))
		if packed = packed[8:]; size > len(page)-filled || packedSize > len(packed) {
			return nil, false
		}
		if n, err := lz4.UncompressBlock(packed[:packedSize], page[filled:]); err != nil || n != size {
			return nil, false
		}
		filled, packed = filled+size, packed[packedSize:]
	}
	return page[:filled], len(packed) == 0
}
