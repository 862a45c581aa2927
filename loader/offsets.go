package loader

import "github.com/vkconf/vkconf/sink"

// OffsetComparison returns how the table compares rows by their offsets, or nil if it does not.
func (p *Plan) OffsetComparison() *sink.OffsetComparison {
	return p.layout.OffsetComparison("kafka_topic", "kafka_partition", offsetColumn)
}
