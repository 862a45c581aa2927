package fault

import "slices"

// Code names a cause. Users store and query codes, so a released one never changes.
type Code string

// The codes of errors in a record.
const (
	InvalidJSON         Code = "invalid_json"
	InvalidDelimited    Code = "invalid_delimited"
	InvalidAvro         Code = "invalid_avro"
	InvalidProtobuf     Code = "invalid_protobuf"
	InvalidEnvelope     Code = "invalid_envelope"
	InvalidHeader       Code = "invalid_header"
	InvalidKey          Code = "invalid_key"
	InvalidText         Code = "invalid_text"
	WrongFieldCount     Code = "wrong_field_count"
	NoMatch             Code = "no_match"
	DuplicateField      Code = "duplicate_field"
	UnknownField        Code = "unknown_field"
	UnusableSchema      Code = "unusable_schema"
	FilterFailed        Code = "filter_failed"
	TooLarge            Code = "too_large"
	UnreadableBatch     Code = "unreadable_batch"
	MissingValue        Code = "missing_value"
	ValueTooLong        Code = "value_too_long"
	OutOfRange          Code = "out_of_range"
	AmbiguousValue      Code = "ambiguous_value"
	InvalidValue        Code = "invalid_value"
	UniqueViolation     Code = "unique_violation"
	ForeignKeyViolation Code = "foreign_key_violation"
	NoPartition         Code = "no_partition"
	CheckViolation      Code = "check_violation"
	RowSecurity         Code = "row_security"
	RaisedException     Code = "raised_exception"
	Superseded          Code = "superseded"
	InvalidRecord       Code = "invalid_record"
)

// The codes of transient errors.
const (
	KafkaUnavailable     Code = "kafka_unavailable"
	RegistryUnavailable  Code = "registry_unavailable"
	DatabaseUnavailable  Code = "database_unavailable"
	DatabaseFull         Code = "database_full"
	LockTimeout          Code = "lock_timeout"
	TransactionConflict  Code = "transaction_conflict"
	WaitingForMicrobatch Code = "waiting_for_microbatch"
	TransientError       Code = "transient_error"
)

// The codes of configuration errors.
const (
	MissingTopic      Code = "missing_topic"
	KafkaAccessDenied Code = "kafka_access_denied"
	KafkaError        Code = "kafka_error"
	OffsetsLost       Code = "offsets_lost"
	OffsetsReused     Code = "offsets_reused"
	RegistryError     Code = "registry_error"
	RejectFlood       Code = "reject_flood"
	MissingTable      Code = "missing_table"
	MissingColumn     Code = "missing_column"
	PermissionDenied  Code = "permission_denied"
	InvalidSQL        Code = "invalid_sql"
	FailingDefault    Code = "failing_default"
	UnsafeTable       Code = "unsafe_table"
	ConfigError       Code = "config_error"
)

// The codes of events that are not errors.
const (
	LeaderElected   Code = "leader_elected"
	Recovered       Code = "recovered"
	ColumnAdded     Code = "column_added"
	UnusedField     Code = "unused_field"
	OffsetsSkipped  Code = "offsets_skipped"
	RowsSuppressed  Code = "rows_suppressed"
	ConfigWarning   Code = "config_warning"
	Throttled       Code = "throttled"
	BatchReduced    Code = "batch_reduced"
	TopicDeleted    Code = "topic_deleted"
	EmptyTail       Code = "empty_tail"
	DeletionRefused Code = "deletion_refused"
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

var table = []entry{
	{InvalidJSON, Record, "the record is not a valid JSON object", "Fix the producer, or choose the parser that fits the data.", nil},
	{InvalidDelimited, Record, "a quote or an escape is misplaced", "Set the quote and escape characters that the producer uses.", nil},
	{InvalidAvro, Record, "the message is not valid Avro, or does not fit its schema",
		"Give the schema that the producer writes with, or its registry.", nil},
	{InvalidProtobuf, Record, "the message is not valid Protobuf, or does not fit its type",
		"Give the schema and `message_type` that the producer writes with.", nil},
	{InvalidEnvelope, Record, "the record lacks the expected envelope or start point",
		"Check `envelope` and `start_point` against a sample message.", nil},
	{InvalidHeader, Record, "a header line is missing, unusable or in place of a row", "Check `header` and `header_names`.", nil},
	{InvalidKey, Record, "the message's key cannot be read", "Set `key_format` to what the producer writes.", nil},
	{InvalidText, Record, "the text has invalid UTF-8, a NUL, or a character that the database's encoding lacks",
		"Convert it with the `Iconverter` filter, or load it into a `bytea` column.", []string{"22021", "22P05"}},
	{WrongFieldCount, Record, "the record has too few or too many fields, or the wrong length",
		"Check the delimiter, the column list or `COLSIZES`.", nil},
	{NoMatch, Record, "the record matches no column, or does not match the pattern",
		"Compare the record's field names with the table's columns, or fix the pattern.", nil},
	{DuplicateField, Record, "two fields of the record are for the same column",
		"Fix the producer, or set `reject_on_duplicate=false` to take the last.", nil},
	{UnknownField, Record, "the record has a field that has no column", "Add the column or the newer schema, and replay the rejects.", nil},
	{UnusableSchema, Record, "the message's schema is unknown, invalid or of another format",
		"Check that the load uses the producer's registry and the parser for its format.", nil},
	{FilterFailed, Record, "a filter cannot unpack or convert the message", "Check that the filters fit what the producer sends.", nil},
	{TooLarge, Record, "the message is too large, or nested too deeply",
		"Raise `message_max_bytes`, or have the producer send less at once.", []string{"54"}},
	{UnreadableBatch, Record, "a record batch in Kafka is too large to decompress", "Have the producer send smaller batches.", nil},
	{MissingValue, Record, "a required value is missing", "Have the producer send it, or give the column a default.", []string{"23502", "22004"}},
	{ValueTooLong, Record, "a value is too long for its column", "Widen the column, and replay the rejects.", []string{"22001"}},
	{OutOfRange, Record, "a value is out of range for its column", "Use a wider type, and replay the rejects.", []string{"22003", "22008"}},
	{AmbiguousValue, Record, "a value can be read in more than one way, or an inferred type would change it",
		"Give the `timezone`, `FORMAT` or type that the reason names, and replay the rejects.", nil},
	{InvalidValue, Record, "a value is not of its column's type",
		"Fix the producer, change the type, or give the column a `FORMAT`.", []string{"22"}},
	{UniqueViolation, Record, "a unique or exclusion constraint is violated",
		"Use `--write-mode upsert` or `ignore` if keys may repeat.", []string{"23505", "23P01"}},
	{ForeignKeyViolation, Record, "a foreign key is violated",
		"Load the referenced rows first, as `--after` does, and replay the rejects.", []string{"23503", "23001"}},
	{NoPartition, Record, "no partition of the table takes the row", "Create the partition, and replay the rejects.", nil},
	{CheckViolation, Record, "a check constraint is violated",
		"Fix the producer or the constraint, and replay the rejects.", []string{"23514", "44"}},
	{RowSecurity, Record, "a row-level security policy refuses the row", "Change the policy, or load as another role.", nil},
	{RaisedException, Record, "a trigger or function raised an error", "Read the reason, which is the function's own message.", []string{"P0"}},
	{Superseded, Record, "a replayed record may be older than the stored row, or its key was deleted since",
		"Delete the reject, or replay it with `--force`.", nil},
	{InvalidRecord, Record, "the record cannot be loaded or sent", "Read the reason.", nil},

	{KafkaUnavailable, Transient, "Kafka cannot be reached, or is not ready",
		"If it lasts, check the brokers and the addresses that they advertise.", nil},
	{RegistryUnavailable, Transient, "the schema registry cannot be reached", "If it lasts, check the registry and its URL.", nil},
	{DatabaseUnavailable, Transient, "the database cannot be reached, or is read-only",
		"If it lasts, check the server and the connection settings.", []string{"08", "57P", "25006", "53300"}},
	{DatabaseFull, Transient, "the database is out of disk space or memory", "Free some on the server.", []string{"53"}},
	{LockTimeout, Transient, "another session holds a lock that the load needs",
		"If it lasts, find that session in `pg_stat_activity`.", []string{"55P03", "55006"}},
	{TransactionConflict, Transient, "a deadlock or a serialization failure", "If it recurs, look for other writers of the table.", []string{"40"}},
	{WaitingForMicrobatch, Transient, "it waits for another microbatch", "Check the status of the microbatch that `--after` names.", nil},
	{TransientError, Transient, "a temporary failure", "If it lasts, read the message.", nil},

	{MissingTopic, Config, "a topic or partition does not exist", "Create it, or correct the source's name.", nil},
	{KafkaAccessDenied, Config, "Kafka refuses the credentials, or an ACL is missing", "Check the SASL and TLS settings, and the ACLs.", nil},
	{KafkaError, Config, "Kafka refuses a request", "Read the message, and run `vkconf doctor`.", nil},
	{OffsetsLost, Config, "Kafka no longer has the next offset", "Decide where to continue; the message gives the command.", nil},
	{OffsetsReused, Config, "the table holds offsets of another log", "Empty the table, shift its offsets, or use another key or version column.", nil},
	{RegistryError, Config, "the schema registry refuses a request", "Check its URL, the credentials and the subject.", nil},
	{RejectFlood, Config, "every record of a batch was rejected", "Fix the parser or the table, or set `--on-reject-flood`.", nil},
	{MissingTable, Config, "a table or schema does not exist", "Create it, or correct the target's name.", []string{"42P01", "3F000"}},
	{MissingColumn, Config, "a column does not exist", "Add it, or correct the column list.", []string{"42703"}},
	{PermissionDenied, Config, "the database refuses the login, or a privilege is missing",
		"Run `vkconf doctor`, which gives the `GRANT`.", []string{"42501", "28"}},
	{InvalidSQL, Config, "the SQL of the load, or of a trigger, is invalid", "Correct it, and check it with `vkconf test`.", []string{"42", "0A"}},
	{FailingDefault, Config, "a column's default or sequence gives values that the table refuses",
		"Fix the default, widen the column, or load it from the records.", nil},
	{UnsafeTable, Config, "a table is unlogged, temporary or foreign, so a crash could lose or repeat rows",
		"Load an ordinary table, or run `ALTER TABLE ... SET LOGGED`.", nil},
	{ConfigError, Config, "a setting or a table must be fixed", "Read the message.", nil},

	{LeaderElected, Notice, "an instance took the lead", "", nil},
	{Recovered, Notice, "it recovered from a failure", "", nil},
	{ColumnAdded, Notice, "a column was added for a new field", "", nil},
	{UnusedField, Notice, "messages have a field that no column takes", "Add a column if you want the field.", nil},
	{OffsetsSkipped, Notice, "offsets were lost, and the load continued after them", "Have the producer send the lost messages again.", nil},
	{RowsSuppressed, Notice, "a trigger or rule keeps some rows out of the table", "Check that this is intended.", nil},
	{ConfigWarning, Notice, "a setting is unwise, or keeps something from loading", "Read the message.", nil},
	{Throttled, Notice, "a broker's quota slows the load", "Raise the quota if the load falls behind.", nil},
	{BatchReduced, Notice, "batches are smaller, since the server ended one at a limit", "Raise the timeout or limit that the message names.", nil},
	{TopicDeleted, Notice, "a topic under a pattern was deleted", "Check that it was fully loaded; the message gives the offsets.", nil},
	{EmptyTail, Notice, "a compacted partition ends in offsets with no message", "", nil},
	{DeletionRefused, Notice, "the server refuses a held deletion", "Read `last_error` in `stream_deletions`.", nil},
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
