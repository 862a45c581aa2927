package parquet

import (
	"github.com/parquet-go/parquet-go/encoding/thrift"

	"github.com/vkconf/vkconf/internal/fault"
)

// The bounds on a footer or a page's header. The library has none: it would
// overflow the stack, or allocate hundreds of bytes for each one that it reads.
const (
	maxThriftDepth = 32
	maxThriftItems = 1 << 20
)

var (
	compact thrift.CompactProtocol

	errThrift     = fault.New("it is not valid Thrift")
	errLongFooter = fault.TooLarge.Errorf("its lists have more than the limit of %d items", maxThriftItems)
)

// readThrift decodes the struct that data begins with, and returns its size.
func readThrift(data []byte, into any) (size int, err error) {
	r := compact.NewReaderFromBytes(data)
	if err := (&thriftCheck{Reader: r}).skip(thrift.STRUCT, 0); err != nil {
		return 0, err
	}
	return r.BytesRead(), thrift.Unmarshal(&compact, data[:r.BytesRead()], into)
}

type thriftCheck struct {
	thrift.Reader
	items int
}

func (c *thriftCheck) skip(t thrift.Type, depth int) (err error) {
	if depth > maxThriftDepth {
		return errThrift
	}
	switch t {
	case thrift.TRUE, thrift.FALSE, thrift.I8:
		_, err = c.ReadInt8()
	case thrift.I16, thrift.I32, thrift.I64:
		_, err = c.ReadInt64()
	case thrift.DOUBLE:
		_, err = c.ReadFloat64()
	case thrift.BINARY:
		_, err = c.ReadBytes()
	case thrift.LIST:
		err = c.skipList(depth)
	case thrift.STRUCT:
		err = c.skipStruct(depth)
	default: // Parquet has no sets and no maps
		err = errThrift
	}
	return err
}

func (c *thriftCheck) skipList(depth int) error {
	list, err := c.ReadList()
	for i := int32(0); i < list.Size && err == nil; i++ {
		if c.items++; c.items > maxThriftItems {
			return errLongFooter
		}
		err = c.skip(list.Type, depth+1)
	}
	return err
}

func (c *thriftCheck) skipStruct(depth int) error {
	for {
		field, err := c.ReadField()
		if err == nil && field.Type != thrift.STOP && field.Type != thrift.TRUE && field.Type != thrift.FALSE { // a boolean is in its type
			err = c.skip(field.Type, depth+1)
		}
		if err != nil || field.Type == thrift.STOP {
			return err
		}
	}
}
