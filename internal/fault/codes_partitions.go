package fault

// The codes of partitions on demand.
var (
	TooFarFromNow = Record.define("too_far_from_now", "a time is too far in the past or the future to get a partition",
		"Fix the producer or the column's `FORMAT`; or raise `--partition-max-past` or `--partition-max-future`, and replay the rejects.")
	PartitionExpired = Record.define("partition_expired", "a row is older than the partitions that are kept",
		"Delete the reject; or lengthen `--partition-retention`, and replay it.")
	PartitionCreated = Notice.define("partition_created", "a partition was created for new rows", "")
	PartitionDropped = Notice.define("partition_dropped", "an expired partition was dropped", "")
)
