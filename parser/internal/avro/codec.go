package avro

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/format"
)

// codecs holds decompressors, which are costly to make.
type codecs struct {
	packed    bytes.Reader
	deflate   io.ReadCloser
	zstandard *zstd.Decoder
}

// unpack returns packed itself or new memory, since rows' raw bytes lie in it.
func (c *codecs) unpack(codec string, packed []byte, limit int) (data []byte, err error) {
	switch codec {
	case "deflate":
		data, err = c.inflate(packed, limit)
	case "snappy":
		data, err = unsnap(packed, limit)
	case "zstandard":
		data, err = c.unzstd(packed, limit)
	default: // "null" or "default"
		return packed, nil
	}
	if err != nil {
		return data, fault.InvalidAvro.Default(fault.Errorf("cannot unpack it as %s: %w", fault.Public(codec), err))
	}
	return data, nil
}

func (c *codecs) inflate(packed []byte, limit int) ([]byte, error) {
	c.packed.Reset(packed)
	if reusable, ok := c.deflate.(flate.Resetter); !ok {
		c.deflate = flate.NewReader(&c.packed)
	} else if err := reusable.Reset(&c.packed, nil); err != nil {
		return nil, err
	}
	return format.ReadAtMost(c.deflate, limit)
}

func (c *codecs) unzstd(packed []byte, limit int) (data []byte, err error) {
	c.packed.Reset(packed)
	if c.zstandard == nil {
		// With no concurrency it starts no goroutine, and so needs no closing.
		c.zstandard, err = zstd.NewReader(&c.packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(format.MaxUnpacked/2))
	} else {
		err = c.zstandard.Reset(&c.packed)
	}
	if err != nil {
		return nil, err
	}
	return format.ReadAtMost(c.zstandard, limit)
}

// unsnap reads a snappy block and the CRC-32 of its data, which Avro puts after it.
func unsnap(packed []byte, limit int) ([]byte, error) {
	const maxGain = 32 // snappy's best is 64 bytes from 3
	if len(packed) < crc32.Size {
		return nil, errCutOff
	}
	block, sum := packed[:len(packed)-crc32.Size], packed[len(packed)-crc32.Size:]
	switch size, err := snappy.DecodedLen(block); {
	case err != nil || size > maxGain*len(block):
		return nil, snappy.ErrCorrupt
	case size > limit:
		return nil, format.ErrUnpacksTooFar
	}
	data, err := snappy.Decode(nil, block)
	if err == nil && crc32.ChecksumIEEE(data) != binary.BigEndian.Uint32(sum) {
		err = fault.New("the checksum is wrong")
	}
	return data, err
}
