package delimited

import "github.com/vkconf/vkconf/parser/record"

const LongestHeader = longestHeader

// DisableFastSplit makes a decoder split every record the general way.
func DisableFastSplit(d record.Decoder) {
	if flex, ok := d.(*flexDecoder); ok {
		d = flex.decoder
	}
	d.(*decoder).uniform = false
}
