package fault

import "slices"

// Code names a cause. Users store and query codes, so a released one never changes.
type Code string

// The codes of errors in a record.
var (
	InvalidJSON = Record.define("invalid_json", "the record is not a valid JSON object",
		"Fix the producer, or choose the parser that fits the data.")
	InvalidDelimited = Record.define("invalid_delimited", "a quote or an escape is misplaced",
		"Set the quote and escape characters that the producer uses.")
	InvalidAvro = Record.define("invalid_avro", "the message is not valid Avro, or does not fit its schema",
		"Give the schema that the producer writes with, or its registry.")
	InvalidParquet = Record.define("invalid_parquet", "the message is not a whole Parquet file, or is damaged or encrypted",
		"Send each file whole, as one message, without Parquet's encryption.")
	InvalidProtobuf = Record.define("invalid_protobuf", "the message is not valid Protobuf, or does not fit its type",
		"Give the schema and `message_type` that the producer writes with.")
	InvalidEnvelope = Record.define("invalid_envelope", "the record lacks the expected envelope or start point",
		"Check `envelope` and `start_point` against a sample message.")
	InvalidHeader = Record.define("invalid_header", "a header line is missing, unusable or in place of a row",
		"Check `header` and `header_names`.")
	InvalidKey  = Record.define("invalid_key", "the message's key cannot be read", "Set `key_format` to what the producer writes.")
	InvalidText = Record.define("invalid_text", "the text has invalid UTF-8, a NUL, or a character that the database's encoding lacks",
		"Convert it with the `Iconverter` filter, or load it into a `bytea` column.", "22021", "22P05")
	WrongFieldCount = Record.define("wrong_field_count", "the record has too few or too many fields, or the wrong length",
		"Check the delimiter, the column list or `COLSIZES`.")
	NoMatch = Record.define("no_match", "the record matches no column, or does not match the pattern",
		"Compare the record's field names with the table's columns, or fix the pattern.")
	DuplicateField = Record.define("duplicate_field", "two fields of the record are for the same column",
		"Fix the producer, or set `reject_on_duplicate=false` to take the last.")
	UnknownField = Record.define("unknown_field", "the record has a field that has no column",
		"Add the column or the newer schema, and replay the rejects.")
	UnusableSchema = Record.define("unusable_schema", "the message's schema is unknown, invalid or of another format",
		"Check that the load uses the producer's registry and the parser for its format.")
	FilterFailed = Record.define("filter_failed", "a filter cannot unpack or convert the message",
		"Check that the filters fit what the producer sends.")
	TooLarge = Record.define("too_large", "the message is too large, or nested too deeply",
		"Raise `message_max_bytes`, or have the producer send less at once.", "54")
	UnreadableBatch = Record.define("unreadable_batch", "a record batch in Kafka is too large to decompress",
		"Have the producer send smaller batches.")
	MissingValue = Record.define("missing_value", "a required value is missing",
		"Have the producer send it, or give the column a default.", "23502", "22004")
	UnavailableValue = Record.define("unavailable_value", "a change event lacks a TOASTed value, and there is no stored row to take it from",
		"Replay it after the row's insert, or set `REPLICA IDENTITY FULL` on the source table.")
	ValueTooLong = Record.define("value_too_long", "a value is too long for its column",
		"Widen the column, and replay the rejects.", "22001")
	OutOfRange = Record.define("out_of_range", "a value is out of range for its column",
		"Use a wider type, and replay the rejects.", "22003", "22008")
	AmbiguousValue = Record.define("ambiguous_value", "a value can be read in more than one way, or an inferred type would change it",
		"Give the `timezone`, `FORMAT` or type that the reason names, and replay the rejects.")
	InvalidValue = Record.define("invalid_value", "a value is not of its column's type",
		"Fix the producer, change the type, or give the column a `FORMAT`.", "22")
	UniqueViolation = Record.define("unique_violation", "a unique or exclusion constraint is violated",
		"Use `--write-mode upsert` or `ignore` if keys may repeat.", "23505", "23P01")
	ForeignKeyViolation = Record.define("foreign_key_violation", "a foreign key is violated",
		"Load the referenced rows first, as `--after` does, and replay the rejects.", "23503", "23001")
	NoPartition = Record.define("no_partition", "no partition of the table takes the row",
		"Create the partition or set `--create-partitions`, and replay the rejects.")
	TooFarFromNow = Record.define("too_far_from_now", "a time is too far in the past or the future to get a partition",
		"Fix the producer or the column's `FORMAT`; or raise `--partition-max-past` or `--partition-max-future`, and replay the rejects.")
	PartitionExpired = Record.define("partition_expired", "a row is older than the partitions that are kept",
		"Delete the reject; or lengthen `--partition-retention`, and replay it.")
	CheckViolation = Record.define("check_violation", "a check constraint is violated",
		"Fix the producer or the constraint, and replay the rejects.", "23514", "44")
	RowSecurity = Record.define("row_security", "a row-level security policy refuses the row",
		"Change the policy, or load as another role.")
	RaisedException = Record.define("raised_exception", "a trigger or function raised an error",
		"Read the reason, which is the function's own message.", "P0")
	Superseded = Record.define("superseded", "a replayed record may be older than the stored row, or its key was deleted since",
		"Delete the reject, or replay it with `--force`.")
	PayloadUnavailable = Record.define("payload_unavailable", "a reject kept no payload, and a replay could not get it from Kafka",
		"Read the reason. If the message is gone, have the producer send it again, and delete the reject.")
	AmbiguousOrder = Record.define("ambiguous_order", "timestamps do not order it against another partition's message for the same row",
		"Set `--version-column`, or give all of a row's messages one Kafka key.")
	MissingRow = Record.define("missing_row", "a change is for a row that a mirror's table does not have",
		"Add the row, or take a new snapshot of the table.")
	SkippedTransaction = Record.define("skipped_transaction", "an operator had a mirror skip the record's transaction",
		"Make the change by hand, or take an incremental snapshot of its table.")
	InvalidRecord = Record.define("invalid_record", "the record cannot be loaded or sent", "Read the reason.")
)

// The codes of transient errors.
var (
	KafkaUnavailable = Transient.define("kafka_unavailable", "Kafka cannot be reached, or is not ready",
		"If it lasts, check the brokers and the addresses that they advertise.")
	RegistryUnavailable = Transient.define("registry_unavailable", "the schema registry cannot be reached",
		"If it lasts, check the registry and its URL.")
	DatabaseUnavailable = Transient.define("database_unavailable", "the database cannot be reached, or is read-only",
		"If it lasts, check the server and the connection settings.", "08", "57P", "25006", "53300")
	DatabaseFull = Transient.define("database_full", "the database is out of disk space or memory", "Free some on the server.", "53")
	LockTimeout  = Transient.define("lock_timeout", "another session holds a lock that the load needs",
		"If it lasts, find that session in `pg_stat_activity`.", "55P03", "55006")
	TransactionConflict = Transient.define("transaction_conflict", "a deadlock or a serialization failure",
		"If it recurs, look for other writers of the table.", "40")
	WaitingForMicrobatch = Transient.define("waiting_for_microbatch", "it waits for another microbatch",
		"Check the status of the microbatch that `--after` names.")
	IncompleteTransaction = Transient.define("incomplete_transaction", "a mirror waits for the rest of a source transaction",
		"If it lasts, check that the connector is running.")
	WaitingForStandby = Transient.define("waiting_for_standby", "a commit waits for a synchronous standby",
		"Bring the standby back, or take it out of `synchronous_standby_names`.")
	ServerWait = Transient.define("server_wait", "a transaction waits on the server",
		"If it lasts, look at the table's triggers, and at the backend that `stream_waits` names.")
	TransientError = Transient.define("transient_error", "a temporary failure", "If it lasts, read the message.")
)

// The codes of configuration errors.
var (
	MissingTopic      = Config.define("missing_topic", "a topic or partition does not exist", "Create it, or correct the source's name.")
	KafkaAccessDenied = Config.define("kafka_access_denied", "Kafka refuses the credentials, or an ACL is missing",
		"Check the SASL and TLS settings, and the ACLs.")
	KafkaError  = Config.define("kafka_error", "Kafka refuses a request", "Read the message, and run `vkconf doctor`.")
	OffsetsLost = Config.define("offsets_lost", "Kafka no longer has the next offset",
		"Decide where to continue; the message gives the command.")
	OffsetsReused = Config.define("offsets_reused", "the table holds offsets of another log",
		"Empty the table, shift its offsets, or use another key or version column.")
	AmbiguousTruncate = Config.define("ambiguous_truncate", "a truncate cannot be ordered against the messages of other partitions",
		"Empty the table and move the offsets, as the message says.")
	RegistryError = Config.define("registry_error", "the schema registry refuses a request",
		"Check its URL, the credentials and the subject.")
	RejectFlood = Config.define("reject_flood", "every record is being rejected",
		"Fix the parser or the table, or set `--on-reject-flood`.")
	RejectLimit = Config.define("reject_limit", "a batch has more rejects than the load allows",
		"Fix the producer or the table, or raise `REJECTMAX` or remove `ABORT ON ERROR`.")
	MissingSource = Config.define("missing_source", "the microbatch reads no topic", "Add one with `vkconf microbatch --update --add-source`.")
	MissingKey    = Config.define("missing_key", "the table has no primary key, or no unique index on the key's columns",
		"Add a primary key, or name the columns of a unique index with `--key-columns`.")
	InvalidOutbox = Config.define("invalid_outbox", "an export's table is missing, or lacks the columns of an outbox",
		"Create or alter it as the message shows.")
	ExportInDoubt = Config.define("export_in_doubt", "Kafka no longer knows whether an export's last batch committed",
		"Delete the rows that Kafka has from the outbox, and call `settle_export`.")
	ExportDiverged = Config.define("export_diverged", "Kafka has batches of an export that the database knows nothing of",
		"Delete the rows that Kafka has from the outbox, and call `settle_export`.")
	MissingTable = Config.define("missing_table", "a table or schema does not exist",
		"Create it, or correct the target's name.", "42P01", "3F000")
	MissingColumn    = Config.define("missing_column", "a column does not exist", "Add it, or correct the column list.", "42703")
	PermissionDenied = Config.define("permission_denied", "the database refuses the login, or a privilege is missing",
		"Run `vkconf doctor`, which gives the `GRANT`.", "42501", "28")
	InvalidSQL = Config.define("invalid_sql", "the SQL of the load, or of a trigger, is invalid",
		"Correct it, and check it with `vkconf test`.", "42", "0A")
	FailingDefault = Config.define("failing_default", "a column's default or sequence gives values that the table refuses",
		"Fix the default, widen the column, or load it from the records.")
	UnsafeTable = Config.define("unsafe_table", "a table is unlogged, temporary or foreign, so a crash could lose or repeat rows",
		"Load an ordinary table, or run `ALTER TABLE ... SET LOGGED`.")
	ChangeRefused = Config.define("change_refused", "a mirror's table refuses a change",
		"Fix the table, or skip the transaction with the command in the message.")
	SchemaChanged = Config.define("schema_changed", "a source table has changed in a way that a mirror cannot follow",
		"Alter the table as the message says.")
	NewSnapshot = Config.define("new_snapshot", "the connector has taken another snapshot of a mirrored table",
		"Say with `--on-new-snapshot` whether it has all of the rows.")
	RebuildRefused = Config.define("rebuild_refused", "a rebuild would lose rows or values, or cannot carry something over",
		"Read the reasons, each of which gives its fix.")
	MoveRefused = Config.define("move_refused", "a move to another cluster could lose messages, or load them twice",
		"Read the reasons, each of which gives its fix.")
	ConfigError = Config.define("config_error", "a setting or a table must be fixed", "Read the message.")
)

// The codes of events and conditions that are not errors.
var (
	LeaderElected    = Notice.define("leader_elected", "an instance took the lead", "")
	Recovered        = Notice.define("recovered", "it recovered from a failure", "")
	ColumnAdded      = Notice.define("column_added", "a column was added for a new field", "")
	ColumnWidened    = Notice.define("column_widened", "a column was widened to the type in the schema", "")
	PartitionCreated = Notice.define("partition_created", "a partition was created for new rows", "")
	PartitionDropped = Notice.define("partition_dropped", "an expired partition was dropped", "")
	TableChanged     = Notice.define("table_changed", "a mirror created, altered or emptied a table", "")
	TableRebuilt     = Notice.define("table_rebuilt", "a rebuild swapped a new table for the target", "")
	Rewound          = Notice.define("rewound", "a microbatch was rewound to a time", "")
	Moved            = Notice.define("moved", "a microbatch was moved to another cluster", "")
	NotTransactional = Notice.define("not_transactional", "readers of a mirror may see a state that its source never had", "Read the message.")
	UnusedField      = Notice.define("unused_field", "messages have a field that no column takes", "Add a column if you want the field.")
	OffsetsSkipped   = Notice.define("offsets_skipped", "offsets were lost, and the load continued after them",
		"Have the producer send the lost messages again.")
	RowsSuppressed = Notice.define("rows_suppressed", "a trigger or rule keeps some rows out of the table",
		"Check that this is intended.")
	ConfigWarning       = Notice.define("config_warning", "a setting is unwise, or keeps something from loading", "Read the message.")
	Throttled           = Notice.define("throttled", "a broker's quota slows the load", "Raise the quota if the load falls behind.")
	WaitingForPartition = Notice.define("waiting_for_partition", "a keyed load waits for one partition before it takes the messages of others",
		"If it lasts, look for an open Kafka transaction or a slow broker.")
	BatchReduced = Notice.define("batch_reduced", "batches are smaller, since the server ended one at a limit",
		"Raise the timeout or limit that the message names.")
	ParallelismReduced = Notice.define("parallelism_reduced", "a microbatch uses one connection for a while, since a batch waited for a lock",
		"Nothing is lost. If partitions often have the same id or unique value, set `--max-parallelism 1`.")
	TopicDeleted = Notice.define("topic_deleted", "a topic under a pattern was deleted",
		"Check that it was fully loaded; the message gives the offsets.")
	EmptyTail       = Notice.define("empty_tail", "a compacted partition ends in offsets with no message", "")
	DeletionRefused = Notice.define("deletion_refused", "the server refuses a held deletion", "Read `last_error` in `stream_deletions`.")
	RejectsRising   = Notice.define("rejects_rising", "over 1% of recent records were rejected", "See why with `vkconf rejects --read`.")
	FieldVanished   = Notice.define("field_vanished", "the records no longer have a field that used to fill a column",
		"If it was renamed, map the new name to the column. If it is gone for good, delete its row from `stream_fields`.")
	FieldReturned   = Notice.define("field_returned", "the records have a vanished field again", "")
	NoScheduler     = Notice.define("no_scheduler", "no scheduler is running", "Start one with `vkconf launch`.")
	Behind          = Notice.define("behind", "messages have been waiting for long", "If the lag does not fall, look for a slow trigger, index or broker.")
	OpenTransaction = Notice.define("open_transaction", "an open Kafka transaction holds back the messages behind it",
		"Have its producer commit or abort it. `kafka-transactions.sh` finds one that hangs.")
	LagUnknown = Notice.define("lag_unknown", "the lag has not been measured lately", "If it lasts, run `vkconf doctor`.")
)

var generalCodes = map[Class]Code{Record: InvalidRecord, Transient: TransientError, Config: ConfigError}

type entry struct {
	code    Code
	class   Class
	summary string
	fix     string
	// sqlStates are prefixes of the SQLSTATEs that have this code. The first entry of the class that matches wins.
	sqlStates []string
}

// table holds the codes in the order of their definitions.
var table []entry

func (c Class) define(code Code, summary, fix string, sqlStates ...string) Code {
	table = append(table, entry{code, c, summary, fix, sqlStates})
	return code
}

// entry knows nothing of a code that a newer version has stored.
func (c Code) entry() entry {
	if i := slices.IndexFunc(table, func(e entry) bool { return e.code == c }); i >= 0 {
		return table[i]
	}
	return entry{}
}

// Class returns the class of the errors that have this code.
func (c Code) Class() Class { return c.entry().class }

// Summary describes the cause in a phrase that holds no data. It is "" for an unknown code.
func (c Code) Summary() string { return c.entry().summary }

// Fix says, in a sentence, what usually helps. It is "" if nothing needs doing.
func (c Code) Fix() string { return c.entry().fix }
