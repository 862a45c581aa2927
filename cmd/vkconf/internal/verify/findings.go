package verify

// kind is a sort of finding.
type kind struct {
	name   string
	weight weight
	// text is a format for the first such finding's details. {n} stands for the sum of all their counts.
	text string
}

// weight is what a finding means.
type weight uint8

const (
	// limit tells only what was not checked.
	limit weight = iota
	// doubt is data that the table lacks or repeats, perhaps on purpose.
	doubt
	// inCounts and inRows are mismatches.
	inCounts
	inRows
)

var (
	wrongTotals  = &kind{"totals", inCounts, "in stream_offsets, %s"}
	wrongCounts  = &kind{"messages", inCounts, "history and Kafka differ, first where history has messages: %d, bytes: %d, and Kafka has %d and %d"}
	wrongRecords = &kind{"records", inCounts, "history and the parser differ, first where history has records: %d, and the parser finds %d"}
	hole         = &kind{"hole", inCounts, "history has a hole"}
	overlap      = &kind{"overlap", inCounts, "rows of history overlap"}
	moved        = &kind{"moved", inCounts, "history leads up to offset %d, but loading goes on at %d, and no reset is recorded"}

	missing      = &kind{"missing", inRows, "missing rows: {n}"}
	missingAmong = &kind{"missing_among", inRows, "missing rows: at least {n}, from some of these"}
	missingFirst = &kind{"missing_unplaced", inRows, "missing rows: {n}, here or in another partition, even if all rows with a NULL position are of these"}
	doubled      = &kind{"doubled", inRows, "doubled rows: {n}"}
	surplusAmong = &kind{"surplus_among", inRows, "rows beyond those loaded: {n}, at some of these"}
	stray        = &kind{"stray", inRows, "rows with no committed message, as from an aborted transaction: {n}"}
	ahead        = &kind{"ahead", inRows, "rows that the microbatch has yet to load: {n}"}
	noSuchOffset = &kind{"no_such_offset", inRows, "rows at a negative offset: {n}"}
	noSuchSource = &kind{"no_such_partition", inRows, "rows from a partition that the microbatch does not read: {n}"}

	topicGone      = &kind{"no_topic", limit, "Kafka has no such partition"}
	recreated      = &kind{"recreated", limit, "the topic was recreated, so what was loaded before that cannot be checked"}
	truncated      = &kind{"truncated", doubt, "these were loaded, but the log has since been cut back"}
	expired        = &kind{"retention", limit, "these were loaded, and Kafka no longer has them"}
	lostUnread     = &kind{"lost", doubt, "Kafka lost these before they were loaded"}
	passedLoss     = &kind{"data_loss", doubt, "Kafka lost these before they were loaded, and the microbatch went on"}
	beforeStart    = &kind{"start", limit, "the microbatch started after these"}
	passedByReset  = &kind{"reset", doubt, "these were not loaded: a reset of the offset passed over them"}
	notYet         = &kind{"not_loaded_yet", limit, "these are still to be loaded"}
	cutFrame       = &kind{"part_of_frame", limit, "counts not checked: history, above all once pruned, counts these in one sum with others that are gone or were read again"}
	compacted      = &kind{"compaction", limit, "counts not checked: the topic is compacted, and of the messages that history counts it lacks {n}"}
	maybeCompacted = &kind{"compaction_unknown", limit,
		"counts not checked: of the messages that history counts, Kafka lacks {n}; it takes DescribeConfigs on the topic to tell if it is compacted"}

	rowsUntraceable = &kind{"rows_untraceable", limit, "rows not checked: %v"}
	otherWriting    = &kind{"other_target", limit, "rows not checked: these went to another table, or were written in another way"}
	otherParsing    = &kind{"other_spec", limit, "rows checked only by their number, if at all: today's spec may find other records in these"}
	unplaced        = &kind{"no_position", limit, "rows not checked: some have a NULL position, and may be those of these"}
	diverted        = &kind{"trigger", doubt, "rows not found: {n}; a trigger or rule may have kept them out"}
	unaccounted     = &kind{"unaccounted", doubt, "records with neither a row nor a reject: {n}; --where may have skipped them, or their rejects have been deleted"}
	filteredOut     = &kind{"where", limit, "records with no row: {n}, which is as many as --where skipped; the condition was not run again"}
	reloaded        = &kind{"reloaded", doubt, "extra rows: {n}; these offsets were loaded before, and again after a reset or from a new log"}
)
