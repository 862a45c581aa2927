package batch

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/pierrec/lz4/v4"
)

// The flags of an LZ4 frame.
const (
	lz4Dictionary      = 1 << 0
	lz4ContentChecksum = 1 << 2
	lz4ContentSize     = 1 << 3
	lz4BlockChecksums  = 1 << 4
	lz4Independent     = 1 << 5
	lz4VersionShift    = 6
)

const (
	lz4Magic  = 0x184d2204
	lz4Stored = 1 << 31 // in a block's size: it is not compressed
	lz4Window = 64 << 10
)

// expandLZ4 walks the frames itself, so that blocks go straight into dst. The
// library's Reader would stage them in buffers of up to 4 MiB. The frames'
// checksums are skipped, since the batch's CRC has covered the same bytes.
func expandLZ4(dst, src []byte) (int, error) {
	size := 0
	for len(src) > 0 {
		n, rest, err := expandLZ4Frame(dst[size:], src)
		if err != nil {
			return 0, err
		}
		size, src = size+n, rest
	}
	return size, nil
}

func expandLZ4Frame(dst, src []byte) (size int, rest []byte, err error) {
	const fixedHeader = 7
	if len(src) < fixedHeader || binary.LittleEndian.Uint32(src) != lz4Magic ||
		src[4]>>lz4VersionShift != 1 || src[4]&lz4Dictionary != 0 {
		return 0, nil, errors.New("lz4: not a frame that Kafka writes")
	}
	flags, maxBlock := src[4], 1<<(8+2*(src[5]>>4&7))
	optional := func(flag byte, width int) int {
		if flags&flag == 0 {
			return 0
		}
		return width
	}

	for at := fixedHeader + optional(lz4ContentSize, 8); at+4 <= len(src); {
		word := binary.LittleEndian.Uint32(src[at:])
		at += 4
		if word == 0 {
			if at += optional(lz4ContentChecksum, 4); at > len(src) {
				break
			}
			return size, src[at:], nil
		}
		length := int(word &^ lz4Stored)
		if length > len(src)-at {
			break
		}
		var history []byte
		if flags&lz4Independent == 0 {
			history = dst[max(0, size-lz4Window):size]
		}
		var n int
		if word&lz4Stored != 0 {
			n, err = expandPlain(dst[size:], src[at:at+length])
		} else {
			n, err = expandLZ4Block(dst[size:], src[at:at+length], history, maxBlock)
		}
		if err != nil {
			return 0, nil, err
		}
		size += n
		at += length + optional(lz4BlockChecksums, 4)
	}
	return 0, nil, errTruncated
}

func expandLZ4Block(dst, src, history []byte, maxBlock int) (int, error) {
	n, err := lz4.UncompressBlockWithDict(src, dst, history)
	switch {
	case err == nil:
		return n, nil
	case len(dst) < maxBlock: // the library has one error for both
		return 0, errNoRoom
	default:
		return 0, fmt.Errorf("lz4: %w", err)
	}
}
