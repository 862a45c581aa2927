package kafkatool

import (
	"cmp"
	"fmt"

	"github.com/vkconf/vkconf/source"
)

// Partitions lists the numbered partitions of a topic or, given none, all of them.
func Partitions(topic source.Topic, numbers ...int32) (partitions []source.Partition, _ error) {
	if len(numbers) == 0 {
		for _, p := range topic.Partitions {
			numbers = append(numbers, p.Number)
		}
	}
	for _, number := range numbers {
		if number < 0 || int(number) >= len(topic.Partitions) {
			return nil, fmt.Errorf("topic %s has partitions 0 to %d, and no %d", topic.Name, len(topic.Partitions)-1, number)
		}
		partitions = append(partitions, source.Partition{Topic: topic.Name, Number: number})
	}
	return partitions, nil
}

// Online lists the partitions that have a leader to ask about their offsets.
func Online(topics []source.Topic) (partitions []source.Partition) {
	for _, topic := range topics {
		for _, p := range topic.Partitions {
			if p.Leader >= 0 {
				partitions = append(partitions, source.Partition{Topic: topic.Name, Number: p.Number})
			}
		}
	}
	return partitions
}

// ComparePartitions orders partitions by topic and number.
func ComparePartitions(a, b source.Partition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Number, b.Number))
}

// OffsetOf returns a partition's offset, or nil if it has none.
func OffsetOf(offsets map[source.Partition]int64, p source.Partition) *int64 {
	if offset, known := offsets[p]; known {
		return &offset
	}
	return nil
}
