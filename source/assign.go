package source

import (
	"cmp"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// customAssignor is the user data of every assignment. Kafka 4 does not convert
// a group that has any, and so refuses a consumer with group.protocol=consumer
// where it would otherwise give it some of our partitions.
var customAssignor = []byte("vkconf")

// subscription lists the partitions themselves beside their topics. So the
// leader assigns only what a member knows of, and a member that learns of a new
// partition sets off a rebalance by joining again.
func subscription(partitions []Partition) []byte {
	metadata := kmsg.NewConsumerMemberMetadata()
	metadata.Topics = slices.Sorted(maps.Keys(numbersByTopic(partitions)))
	metadata.UserData = encodePartitions(partitions, nil)
	return metadata.AppendTo(nil)
}

// assign gives each partition to the member with the fewest so far, among those
// that know it. Ties go by the group's name, so that many groups of one
// partition do not all choose the same instance. If together is set, all are ties.
func assign(group string, members []kmsg.JoinGroupResponseMember, together bool) []kmsg.SyncGroupRequestGroupAssignment {
	rank := func(m kmsg.JoinGroupResponseMember) uint32 { return crc32.ChecksumIEEE([]byte(m.MemberID + group)) }
	slices.SortFunc(members, func(a, b kmsg.JoinGroupResponseMember) int { return cmp.Compare(rank(a), rank(b)) })

	candidates := map[Partition][]int{}
	var partitions []Partition
	for i, member := range members {
		var metadata kmsg.ConsumerMemberMetadata
		_ = metadata.ReadFrom(member.ProtocolMetadata) // a member that cannot be understood gets nothing
		for _, p := range decodePartitions(metadata.UserData) {
			if candidates[p] == nil {
				partitions = append(partitions, p)
			}
			candidates[p] = append(candidates[p], i)
		}
	}

	shares := make([][]Partition, len(members))
	for _, p := range partitions {
		chosen := candidates[p][0]
		if !together {
			chosen = slices.MinFunc(candidates[p], func(a, b int) int { return len(shares[a]) - len(shares[b]) })
		}
		shares[chosen] = append(shares[chosen], p)
	}
	assignments := make([]kmsg.SyncGroupRequestGroupAssignment, len(members))
	for i, member := range members {
		assignments[i] = kmsg.SyncGroupRequestGroupAssignment{MemberID: member.MemberID, MemberAssignment: encodePartitions(shares[i], customAssignor)}
	}
	return assignments
}

func encodePartitions(partitions []Partition, userData []byte) []byte {
	assignment := kmsg.NewConsumerMemberAssignment()
	assignment.UserData = userData
	topics := numbersByTopic(partitions)
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: name, Partitions: topics[name]})
	}
	return assignment.AppendTo(nil)
}

func decodePartitions(encoded []byte) []Partition {
	var assignment kmsg.ConsumerMemberAssignment
	if assignment.ReadFrom(encoded) != nil {
		return nil
	}
	var partitions []Partition
	for _, topic := range assignment.Topics {
		for _, number := range topic.Partitions {
			partitions = append(partitions, Partition{topic.Topic, number})
		}
	}
	return partitions
}
