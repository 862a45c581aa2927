package parquet

// cursor reads rows that the assembler wrote, so it checks nothing.
//
// A row has its values in the schema's order. An optional value has a flag
// before it. A list has a flag before each item, and an unset one at its end.
// A scalar is in Parquet's PLAIN encoding, but a boolean takes a whole byte.
type cursor []byte

// lengthSize is that of the length before a BYTE_ARRAY.
const lengthSize = 4

func (c *cursor) flag() bool {
	set := (*c)[0] != 0
	*c = (*c)[1:]
	return set
}

// present comes before each value, and reports whether it is other than null.
func (c *cursor) present(n *node) bool { return !n.optional || c.flag() }

// take returns a scalar's bytes, without their length.
func (c *cursor) take(n *node) []byte {
	rest, size := *c, n.width
	if size == 0 {
		rest, size = rest[lengthSize:], int(little.Uint32(rest))
	}
	*c = rest[size:]
	return rest[:size]
}

// skip passes a value that is not null.
func (c *cursor) skip(n *node) {
	switch n.shape {
	case scalarShape:
		c.take(n)
	case structShape:
		for _, f := range n.fields {
			if c.present(f) {
				c.skip(f)
			}
		}
	default:
		for c.flag() {
			if c.present(n.item) {
				c.skip(n.item)
			}
		}
	}
}
