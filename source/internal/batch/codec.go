package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
)

type codec byte

const (
	uncompressed codec = iota
	gzipCodec
	snappyCodec
	lz4Codec
	zstdCodec
)

var (
	errNoRoom    = errors.New("the records need a larger buffer")
	errTruncated = errors.New("its compressed records are cut short")
)

// Codecs holds the state that decompression reuses. It is safe for concurrent use.
type Codecs struct {
	zstd  *zstd.Decoder
	gzips sync.Pool
}

// NewCodecs starts no goroutine, so there is nothing to close.
func NewCodecs() (*Codecs, error) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(MaxBytes), zstd.WithDecoderConcurrency(0))
	return &Codecs{zstd: decoder}, err
}

// expand decompresses src into dst and returns the size, or errNoRoom. No
// codec may allocate by a size that src claims.
func (c *Codecs) expand(kind codec, dst, src []byte) (int, error) {
	switch kind {
	case uncompressed:
		return expandPlain(dst, src)
	case gzipCodec:
		return c.expandGzip(dst, src)
	case snappyCodec:
		return expandSnappy(dst, src)
	case lz4Codec:
		return expandLZ4(dst, src)
	case zstdCodec:
		return c.expandZstd(dst, src)
	default:
		return 0, fmt.Errorf("it claims the unknown compression %d", kind)
	}
}

func expandPlain(dst, src []byte) (int, error) {
	if len(src) > len(dst) {
		return 0, errNoRoom
	}
	return copy(dst, src), nil
}

type gzipState struct {
	source bytes.Reader
	reader gzip.Reader
	spare  [1]byte
}

func (c *Codecs) expandGzip(dst, src []byte) (int, error) {
	state, ok := c.gzips.Get().(*gzipState)
	if !ok {
		state = new(gzipState)
	}
	defer c.gzips.Put(state)
	state.source.Reset(src)
	if err := state.reader.Reset(&state.source); err != nil {
		return 0, fmt.Errorf("gzip: %w", err)
	}
	for size := 0; ; {
		room := dst[size:]
		if len(room) == 0 {
			room = state.spare[:] // to learn whether anything follows
		}
		n, err := state.reader.Read(room)
		switch size += n; {
		case size > len(dst):
			return 0, errNoRoom
		case errors.Is(err, io.EOF):
			return size, nil
		case err != nil:
			return 0, fmt.Errorf("gzip: %w", err)
		}
	}
}

func (c *Codecs) expandZstd(dst, src []byte) (int, error) {
	const maxBlock = 128 << 10
	room := dst[:0:len(dst)]
	if len(dst) == MaxBytes {
		room = dst[:0] // with its slack, or one block too many would move it all to a larger buffer
	}
	out, err := c.zstd.DecodeAll(src, room)
	switch {
	case errors.Is(err, zstd.ErrDecoderSizeExceeded), len(out) > len(dst):
		return 0, errNoRoom
	case err != nil && len(dst)-len(out) < maxBlock: // a block that does not fit may be reported as malformed
		return 0, errNoRoom
	case err != nil:
		return 0, fmt.Errorf("zstd: %w", err)
	case len(out) > 0 && &out[0] != &dst[0]: // it wanted slack, and moved
		copy(dst, out)
	}
	return len(out), nil
}

// expandSnappy reads the blocks of Java's framing, or the one bare block of other clients.
func expandSnappy(dst, src []byte) (int, error) {
	const framingMagic, framingHeader = "\x82SNAPPY\x00", 16
	if len(src) < framingHeader || string(src[:len(framingMagic)]) != framingMagic {
		return expandSnappyBlock(dst, src)
	}
	size := 0
	for src = src[framingHeader:]; len(src) > 0; {
		if len(src) < 4 || int64(binary.BigEndian.Uint32(src)) > int64(len(src)-4) {
			return 0, errTruncated
		}
		end := 4 + int(binary.BigEndian.Uint32(src))
		n, err := expandSnappyBlock(dst[size:], src[4:end])
		if err != nil {
			return 0, err
		}
		size, src = size+n, src[end:]
	}
	return size, nil
}

func expandSnappyBlock(dst, src []byte) (int, error) {
	const maxRatio = 32 // a copy of 64 bytes takes three
	size, err := snappy.DecodedLen(src)
	switch {
	case err != nil:
	case size/maxRatio > len(src):
		return 0, errTruncated
	case size > len(dst):
		return 0, errNoRoom
	default:
		_, err = snappy.Decode(dst[:size:size], src)
	}
	if err != nil {
		return 0, fmt.Errorf("snappy: %w", err)
	}
	return size, nil
}
