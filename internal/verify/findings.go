package verify

// kind is a sort of finding.
type kind struct {
	name string
	// blames is empty if the finding is no mismatch, and tells only what was not checked.
	blames string
	// text is a format for the first such finding's details. {n} stands for the sum of all their counts.
	text string
}

// What a mismatch is in.
const (
	inCounts = "counts"
	inRows   = "rows"
)

var (
	wrongTotals  = &kind{"totals", inCounts, "in stream_offsets, %s"}
	wrongCounts  = &kind{"messages", inCounts, "history and Kafka differ, first where history has messages: %d, bytes: %d, and Kafka has %d and %d"}
	wrongRecords = &kind{"records", inCounts, "history and the parser differ, first where history has records: %d, and the parser finds %d"}
	hole         = &kind{"hole", inCounts, "history has a hole"}
	overlap      = &kind{"overlap", inCounts, "rows of history overlap"}
	moved        = &kind{"moved", inCounts, "history leads up to offset %d, but loading goes on at %d, and no reset is recorded"}

	missing      = &kind{"missing", inRows, "missing rows: {n}"}
	missingAmong = &kind{"missing_among", inRows, "missing rows: {n}, from some of these"}
	doubled      = &kind{"doubled", inRows, "doubled rows: {n}"}
	surplusAmong = &kind{"surplus_among", inRows, "rows beyond those loaded: {n}, at some of these"}
	stray        = &kind{"stray", inRows, "rows with no committed message, as from an aborted transaction: {n}"}
	ahead        = &kind{"ahead", inRows, "rows that the microbatch has yet to load: {n}"}

	topicGone      = &kind{"no_topic", "", "Kafka has no such partition"}
	recreated      = &kind{"recreated", "", "the topic was recreated, so what was loaded before that cannot be checked"}
	truncated      = &kind{"truncated", "", "these were loaded, but the log has since been cut back"}
	expired        = &kind{"retention", "", "these were loaded, and Kafka no longer has them"}
	lostUnread     = &kind{"lost", "", "Kafka lost these before they were loaded"}
	passedLoss     = &kind{"data_loss", "", "Kafka lost these before they were loaded, and the microbatch went on"}
	beforeStart    = &kind{"start", "", "the microbatch started after these"}
	passedByReset  = &kind{"reset", "", "a reset of the offset passed over these"}
	notYet         = &kind{"not_loaded_yet", "", "these are still to be loaded"}
	cutFrame       = &kind{"part_of_frame", "", "counts not checked: history, above all once pruned, counts these in one sum with others that are gone or were read again"}
	compacted      = &kind{"compaction", "", "counts not checked: the topic is compacted, and of the messages that history counts it lacks {n}"}
	maybeCompacted = &kind{"compaction_unknown", "",
		"counts not checked: of the messages that history counts, Kafka lacks {n}; it takes DescribeConfigs on the topic to tell if it is compacted"}

	rowsUntraceable = &kind{"rows_untraceable", "", "rows not checked: %v"}
	otherWriting    = &kind{"other_target", "", "rows not checked: these went to another table, or were written in another way"}
	otherParsing    = &kind{"other_spec", "", "rows checked only by their number, if at all: today's spec may find other records in these"}
	unplaced        = &kind{"no_position", "", "rows not checked: some have a NULL position, and may be those of these"}
	diverted        = &kind{"trigger", "", "rows not found: {n}; a trigger or rule may have kept them out"}
	unaccounted     = &kind{"unaccounted", "", "records with neither a row nor a reject: {n}; --where may have skipped them, or their rejects have been deleted"}
	filteredOut     = &kind{"where", "", "records with no row: {n}, which is as many as --where skipped; the condition was not run again"}
	reloaded        = &kind{"reloaded", "", "extra rows: {n}; these offsets were loaded before, and again after a reset or from a new log"}
)
