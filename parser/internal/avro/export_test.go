package avro

import "github.com/vkconf/vkconf/parser/internal/format"

var (
	Compile          = compile
	ErrUnpacksTooFar = format.ErrUnpacksTooFar
)

func Unpack(codec string, data []byte, limit int) ([]byte, error) {
	return new(codecs).unpack(codec, data, limit)
}

// BlockData returns the packed data of the container block that data begins with.
func BlockData(data []byte) []byte {
	c := cursor{data: data}
	c.long()
	return c.bytes()
}

func InContainer(schema, datum string) []byte { return (&carried{text: schema}).Wrap([]byte(datum)) }
