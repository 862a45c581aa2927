package verify

// kind is a sort of finding.
type kind struct {
	name     string
	severity severity
	// text is a format for the first such finding's details. {n} stands for the sum of all their counts.
	text string
}

type severity uint8

const (
	// notChecked only says what was not checked.
	notChecked severity = iota
	// warning is for data that the table lacks or repeats, perhaps on purpose.
	warning
	countsMismatch
	rowsMismatch
)

var (
	wrongTotals  = &kind{"totals", countsMismatch, "in stream_offsets, %s"}
	wrongCounts  = &kind{"messages", countsMismatch, "history and Kafka differ, first where history has messages: %d, bytes: %d, and Kafka has %d and %d"}
	wrongRecords = &kind{"records", countsMismatch, "history and the parser differ, first where history has records: %d, and the parser finds %d"}
	hole         = &kind{"hole", countsMismatch, "history has a hole"}
	overlap      = &kind{"overlap", countsMismatch, "rows of history overlap"}
	moved        = &kind{"moved", countsMismatch, "history leads up to offset %d, but loading goes on at %d, and no reset is recorded"}

	missing      = &kind{"missing", rowsMismatch, "missing rows: {n}"}
	missingAmong = &kind{"missing_among", rowsMismatch, "missing rows: at least {n}, from some of these"}
	missingFirst = &kind{"missing_unplaced", rowsMismatch, "missing rows: {n}, here or in another partition, even if all rows with a NULL position are of these"}
	doubled      = &kind{"doubled", rowsMismatch, "doubled rows: {n}"}
	surplusAmong = &kind{"surplus_among", rowsMismatch, "rows beyond those loaded: {n}, at some of these"}
	noMessage    = &kind{"stray", rowsMismatch, "rows with no committed message, as from an aborted transaction: {n}"}
	ahead        = &kind{"ahead", rowsMismatch, "rows that the microbatch has yet to load: {n}"}
	noSuchOffset = &kind{"no_such_offset", rowsMismatch, "rows at a negative offset: {n}"}
	noSuchSource = &kind{"no_such_partition", rowsMismatch, "rows from a partition that the microbatch does not read: {n}"}

	topicGone      = &kind{"no_topic", notChecked, "Kafka has no such partition"}
	recreated      = &kind{"recreated", notChecked, "the topic was recreated, so what was loaded before that cannot be checked"}
	truncated      = &kind{"truncated", warning, "these were loaded, but the log has since been truncated"}
	expired        = &kind{"retention", notChecked, "these were loaded, and Kafka no longer has them"}
	lostUnread     = &kind{"lost", warning, "Kafka lost these before they were loaded"}
	skippedLoss    = &kind{"data_loss", warning, "Kafka lost these before they were loaded, and the microbatch went on"}
	beforeStart    = &kind{"start", notChecked, "the microbatch started after these"}
	skippedByReset = &kind{"reset", warning, "these were not loaded: an offset reset skipped them"}
	notYet         = &kind{"not_loaded_yet", notChecked, "these are still to be loaded"}
	cutFrame       = &kind{"part_of_frame", notChecked, "counts not checked: history has one sum for these and for others that are gone or were read again"}
	compacted      = &kind{"compaction", notChecked, "counts not checked: the topic is compacted, and of the messages that history counts it lacks {n}"}
	maybeCompacted = &kind{"compaction_unknown", notChecked,
		"counts not checked: of the messages that history counts, Kafka lacks {n}; without DescribeConfigs on the topic, it is not known whether it is compacted"}

	rowsUntraceable = &kind{"rows_untraceable", notChecked, "rows not checked: %v"}
	otherWriting    = &kind{"other_target", notChecked, "rows not checked: these went to another table, or were written in another way"}
	otherParsing    = &kind{"other_spec", notChecked, "rows checked only by their number, if at all: the current spec may find other records in these"}
	unplaced        = &kind{"no_position", notChecked, "rows not checked: some have a NULL position, and may be those of these"}
	diverted        = &kind{"trigger", warning, "rows not found: {n}; a trigger or rule may have kept them out"}
	unaccounted     = &kind{"unaccounted", warning, "records with neither a row nor a reject: {n}; --where or --dedupe-by may have skipped them, or their rejects have been deleted"}
	filteredOut     = &kind{"where", notChecked, "records with no row: {n}, which is as many as --where skipped; the condition was not run again"}
	duplicates      = &kind{"dedupe", notChecked, "records with no row: {n}, which is as many as --dedupe-by, and any --where, skipped; the ids were not compared again"}
	reloaded        = &kind{"reloaded", warning, "extra rows: {n}; these offsets were loaded before, and again after a reset or from a new log"}
)
