package format

import (
	"bytes"
	"io"

	"github.com/klauspost/compress/zlib"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// AWS Glue's serializers begin a message with a version, a compression and the id of the schema's version.
const (
	glueVersion = 3
	gluePlain   = 0
	glueZlib    = 5
	glueSize    = 2 + 16
)

// MaxUnpacked is how much all of one message may unpack to: as much as a Kafka batch.
const MaxUnpacked = 256 << 20

// ErrUnpacksTooFar is the reason to reject a message that is over [MaxUnpacked].
var ErrUnpacksTooFar = fault.TooLarge.Errorf("the message unpacks to more than the limit of %d MiB", MaxUnpacked>>20)

// GlueID returns the id in the header of AWS Glue Schema Registry, if the message begins with one.
func GlueID(message []byte) (id record.SchemaID, found bool) {
	if len(message) < glueSize || message[0] != glueVersion || message[1] != gluePlain && message[1] != glueZlib {
		return id, false
	}
	return record.SchemaID{GUID: [16]byte(message[2:])}, true
}

// Glue unpacks messages. It keeps a decompressor, which is costly to make.
type Glue struct {
	packed bytes.Reader
	zlib   io.ReadCloser
}

// Data returns what follows the header of a message that has a [GlueID]. That is
// part of the message or new memory, since rows' raw bytes lie in it.
func (g *Glue) Data(message []byte, limit int) (data []byte, err error) {
	if message[1] == gluePlain {
		return message[glueSize:], nil
	}
	g.packed.Reset(message[glueSize:])
	if reusable, ok := g.zlib.(zlib.Resetter); ok {
		err = reusable.Reset(&g.packed, nil)
	} else {
		g.zlib, err = zlib.NewReader(&g.packed)
	}
	if err == nil {
		data, err = ReadAtMost(g.zlib, limit)
	}
	if err != nil {
		return data, fault.Errorf("the data behind AWS Glue's header cannot be unpacked: %w", err)
	}
	return data, nil
}

// ReadAtMost returns what it read even with an error, so that it counts against the limit.
func ReadAtMost(r io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(data) > limit {
		return nil, ErrUnpacksTooFar
	}
	return data, err
}

// Opening returns the first bytes of a message's data, behind any schema id or Glue's header.
func Opening(message []byte) (data []byte, prefixed bool) {
	if _, found := GlueID(message); !found {
		_, data, prefixed = CutSchemaID(message)
		return data, prefixed
	}
	if message[1] == gluePlain {
		return message[glueSize:], true
	}
	if r, err := zlib.NewReader(bytes.NewReader(message[glueSize:])); err == nil {
		data, _ = io.ReadAll(io.LimitReader(r, 512)) // the message itself may be only a beginning
	}
	return data, true
}
