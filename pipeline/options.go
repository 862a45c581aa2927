package pipeline

import (
	"strconv"

	"github.com/vkconf/vkconf/internal/flagvalue"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/mirror"
)

// Settings are the options that a running pipeline reads from the table below.
// Those that say how it writes are in its spec, and those that make up its load spec
// or decide its start are in [schema.Microbatch].
type Settings struct {
	BatchRecords, PrefetchBytes int64
	MaxParallelism              int // 0 leaves it to the scheduler
	Cron                        string
	ContinueOnRejectFlood       bool
	OmitPayload                 bool // of rejects
}

// DefaultMaxColumns is the default of the column evolve_max_columns, for a definition that is not stored yet.
const DefaultMaxColumns = 200

// options declares every option of a pipeline. The flags of microbatch, load-spec and ingest,
// their --read, --unset and docs, and the comparing and saving of definitions all follow from it.
//
// To add one, append a row that sets a field of [Settings] or of [loadspec.Write], and write
// a migration that adds its column, with the default and a comment, and calls _declare_option.
var options = []Option{
	{Flag: "parser", Column: "parser", InLoadSpec: true, Validated: true, Match: MatchName,
		Help: "the parser's `NAME`; '' is DELIMITED (default KafkaParser)"},
	{Flag: "parser-parameters", Column: "parser_parameters", InLoadSpec: true, EmptyIsNull: true, Validated: true, Match: MatchText,
		Help: "the parser's `NAME=VALUE` list or, for DELIMITED, COPY options"},
	{Flag: "filters", For: ForTables, Column: "filters", InLoadSpec: true, EmptyIsNull: true, Validated: true, Match: MatchText,
		Help: "COPY's FILTER `CLAUSES`, which COPY options may follow"},
	{Flag: "message-max-bytes", Column: "message_max_bytes", InLoadSpec: true, Parse: flagvalue.Integer(32), EmptyIsNull: true,
		Allowed: MessageSizeRange, Match: MatchValue,
		Help: "reject a message of more than `N` bytes (default: the scheduler's limit)"},
	{Flag: "uds-kv-parameters", Column: "uds_kv_parameters", InLoadSpec: true, EmptyIsNull: true, Validated: true, Match: MatchText,
		Help: "a `NAME=VALUE` list for KafkaSource, or a JSON object of Kafka settings"},
	{Flag: "load-method", Column: "load_method", InLoadSpec: true, Parse: flagvalue.OneOf("AUTO", "TRICKLE", "DIRECT"), Match: MatchName,
		Help: "`AUTO|TRICKLE|DIRECT`; stored, with no effect"},

	{Flag: "target-columns", For: ForTables, Column: "target_columns", EmptyIsNull: true, Validated: true, Match: MatchText,
		Help: "COPY's list of `COLUMNS`, with FILLER, FROM and AS (default: all)"},
	{Flag: "rejection-schema", Column: "rejection_schema", Parse: loadspec.ParseName, EmptyIsNull: true, Validated: true, Match: MatchName,
		Help: "the rejects table's `SCHEMA` (default: the target's)"},
	{Flag: "rejection-table", Column: "rejection_table", EmptyIsNull: true, Validated: true, Match: MatchName,
		Help: "the `TABLE` for rejected records, created if missing (default: stream_rejects)"},
	{Flag: "enabled", Column: "enabled", Parse: flagvalue.Boolean, Match: MatchValue,
		Help: "`TRUE|FALSE`: whether it runs (default TRUE)"},
	{Flag: "consumer-group-id", Column: "consumer_group_id", Match: MatchExactCase,
		Help: "the Kafka consumer `GROUP` that its offsets are copied to; '' is none (default: the scheduler's)"},
	{Flag: "max-parallelism", For: ForTables, Column: "max_parallelism", Parse: flagvalue.Integer(32), EmptyIsNull: true, Allowed: "1 or more",
		Help: "spread its partitions over at most `N` connections (default: the scheduler chooses)",
		set:  func(s *Settings, v value) { s.MaxParallelism = int(v.integer()) }},
	{Flag: "batch-duration", Column: "batch_duration", Parse: flagvalue.Interval,
		Help: "once caught up, gather messages for this `TIME` before each commit (default 100ms)"},
	{Flag: "batch-records", Column: "batch_records", Parse: flagvalue.Integer(64), Allowed: "0 or more",
		Help: "end a batch at `N` records (default 0: no limit)",
		set:  func(s *Settings, v value) { s.BatchRecords = v.integer() }},
	{Flag: "prefetch-bytes", Column: "prefetch_bytes", Parse: flagvalue.Integer(64), EmptyIsNull: true, Allowed: "1 or more",
		Help: "fetch at most `N` bytes ahead for each connection (default: the scheduler chooses)",
		set:  func(s *Settings, v value) { s.PrefetchBytes = v.integer() }},
	{Flag: "cron", Column: "cron", EmptyIsNull: true, Validated: true,
		Help: "load only at these `TIMES`, up to the end of the stream, as in 'CRON_TZ=Europe/Paris 0 2 * * *'",
		set:  func(s *Settings, v value) { s.Cron = string(v) }},
	{Flag: "start", Column: "start_from", Parse: parseStart, EmptyIsNull: true,
		Help: "the `POSITION` to start from the first time: earliest (the default), latest, group:NAME or a timestamp"},
	{Flag: "end-timestamp", Column: "end_timestamp", Parse: flagvalue.Timestamp, EmptyIsNull: true,
		Help: "end each partition before its first message of this `TIME` or later (UTC unless it has an offset)"},
	{Flag: "on-data-loss", Column: "on_data_loss", Parse: flagvalue.OneOf("halt", "continue"),
		Help: "`halt|continue` when Kafka no longer has the next offset, or the target is unlogged (default halt)"},
	{Flag: "on-reject-flood", For: ForTables, unused: "halt", Column: "on_reject_flood", Parse: flagvalue.OneOf("halt", "continue"),
		Help: "`halt|continue` when 1,000 records in a row are rejected (default halt)",
		set:  func(s *Settings, v value) { s.ContinueOnRejectFlood = v == "continue" }},
	{Flag: "reject-retention", Column: "reject_retention", Parse: parseSpan, EmptyIsNull: true, Allowed: spanRange,
		Help: "delete its rejects once they are older than this `AGE`, as in '30 days' (default: keep them)"},
	{Flag: "reject-payload", Column: "reject_payload", Parse: flagvalue.OneOf("keep", "omit"),
		Help: "`keep|omit`: whether a reject has the record, its key and its headers; without them, a replay fetches it from Kafka (default keep)",
		set:  func(s *Settings, v value) { s.OmitPayload = v == "omit" }},
	{Flag: "write-mode", For: ForTables, unused: "upsert", Column: "write_mode", Parse: flagvalue.OneOf("append", "upsert", "ignore"), EmptyIsNull: true, Validated: true,
		Help:     "`append|upsert|ignore`: what to do with a row whose key is in the table already (default: upsert for change events, else append)",
		setWrite: func(w *loadspec.Write, v string) error { w.Mode = loadspec.Mode(v); return nil }},
	{Flag: "key-columns", For: ForTables, Column: "key_columns", EmptyIsNull: true, Validated: true,
		Help:     "the `COLUMNS` of a unique index, by which upsert and ignore match rows (default: the primary key)",
		setWrite: func(w *loadspec.Write, v string) (err error) { w.Key, err = loadspec.ParseColumns(v); return err }},
	{Flag: "version-column", For: ForTables, Column: "version_column", EmptyIsNull: true, Validated: true,
		Help:     "a `COLUMN` that orders a row's versions, so that an older one never replaces a newer one",
		setWrite: func(w *loadspec.Write, v string) (err error) { w.Version, err = loadspec.ParseColumn(v); return err }},
	{Flag: "tombstones", For: ForTables, Column: "tombstones", Parse: flagvalue.OneOf("skip", "delete"), EmptyIsNull: true, Validated: true,
		Help:     "`skip|delete`: whether a null message deletes the row that its key names (default: delete for upserts and change events, else skip)",
		setWrite: func(w *loadspec.Write, v string) error { w.DeleteOnTombstone = new(v == "delete"); return nil }},
	{Flag: "where", For: ForTables, Column: "where_clause", EmptyIsNull: true, Validated: true,
		Help:     "skip the rows that fail this SQL `CONDITION`",
		setWrite: func(w *loadspec.Write, v string) (err error) { w.Where, err = loadspec.ParseCondition(v); return err }},
	{Flag: "dedupe-by", For: ForTables, Column: "dedupe_by", EmptyIsNull: true, Validated: true,
		Help:     "skip a record if one with the same `FIELDS` was loaded within --dedupe-window",
		setWrite: func(w *loadspec.Write, v string) (err error) { w.DedupeBy, err = loadspec.ParsePaths(v); return err }},
	{Flag: "dedupe-window", For: ForTables, Column: "dedupe_window", Parse: flagvalue.Interval, EmptyIsNull: true, Allowed: "from 1 second to 10 years",
		Help: "remember the ids of --dedupe-by for this `TIME` (default 24h)"},
	{Flag: "transform", For: ForTables, Column: "transform", EmptyIsNull: true, Validated: true,
		Help:     "run this `SQL` instead of the insert; it reads the rows from the relation batch",
		setWrite: func(w *loadspec.Write, v string) error { w.Transform = v; return nil }},
	{Flag: "after", For: ForTables, List: true,
		Help: "load a message only once these `MICROBATCHES` have loaded all that was produced before it; '' is none"},
	{Flag: "evolve", For: ForTables, Column: "evolve", Parse: flagvalue.OneOf("add-columns"), EmptyIsNull: true, Validated: true,
		Help:     "`add-columns`: add a nullable column for each new field",
		setWrite: func(w *loadspec.Write, _ string) error { w.MaxColumns = DefaultMaxColumns; return nil }},
	{Flag: "evolve-max-columns", For: ForTables, unused: strconv.Itoa(DefaultMaxColumns), Column: "evolve_max_columns", Parse: flagvalue.Integer(32), Allowed: "1 to 1500",
		Help: "stop adding columns once the table has `N` (default 200)",
		setWrite: func(w *loadspec.Write, v string) (err error) {
			if w.MaxColumns > 0 {
				w.MaxColumns, err = strconv.Atoi(v)
			}
			return err
		}},
	{Flag: "history", Column: "history", Parse: flagvalue.Boolean, Validated: true,
		Help:     "`TRUE|FALSE`: keep each version of a row, with the time range in which it held, in the table TARGET_history (default FALSE)",
		setWrite: func(w *loadspec.Write, v string) (err error) { w.History, err = strconv.ParseBool(v); return err }},
	{Flag: "create-partitions", For: ForTables, Column: "create_partitions", Parse: flagvalue.OneOf("hour", "day", "week", "month"), EmptyIsNull: true, Validated: true,
		Help:     "`hour|day|week|month`: create the range partitions of the table that rows need",
		setWrite: setPartitionUnit},
	{Flag: "partition-max-past", For: ForTables, unused: defaultMaxPast, Column: "partition_max_past", Parse: parseSpan, Allowed: spanRange,
		Help:     "reject a row that needs a new partition and is older than this `AGE` (default 10 years)",
		setWrite: func(w *loadspec.Write, v string) error { w.Partitions.MaxPast = v; return nil }},
	{Flag: "partition-max-future", For: ForTables, unused: defaultMaxFuture, Column: "partition_max_future", Parse: parseSpan, Allowed: spanRange,
		Help:     "reject a row that needs a new partition and is more than this `TIME` ahead (default 1 year)",
		setWrite: func(w *loadspec.Write, v string) error { w.Partitions.MaxFuture = v; return nil }},
	{Flag: "partition-retention", For: ForTables, Column: "partition_retention", Parse: parseSpan, EmptyIsNull: true, Validated: true, Allowed: spanRange,
		Help:     "drop the partitions that vkconf created once they are older than this `AGE`, as in '90 days' (default: keep them)",
		setWrite: setPartitionRetention},

	{Flag: "topic-prefix", For: ForMirrors, Column: "topic_prefix", EmptyIsNull: true, Validated: true, Allowed: "letters, digits, dots, hyphens and underscores",
		Help: "a mirror's `PREFIX`, which is the connector's topic.prefix"},
	{Flag: "include-tables", For: ForMirrors, Column: "include_tables", Parse: checked(mirror.ParseTables), EmptyIsNull: true, Validated: true,
		Help: "mirror only the tables whose schema.table matches one of these `REGEX,...` (default: all)"},
	{Flag: "exclude-tables", For: ForMirrors, Column: "exclude_tables", Parse: checked(mirror.ParseTables), EmptyIsNull: true, Validated: true,
		Help: "do not mirror the tables that match one of these `REGEX,...`"},
	{Flag: "map-schema", For: ForMirrors, Column: "map_schema", Parse: checked(mirror.ParseSchemas), EmptyIsNull: true, Validated: true,
		Help: "put a mirror's tables in other schemas, as `SOURCE=TARGET,...`, where * is any other source"},
	{Flag: "on-new-snapshot", For: ForMirrors, unused: "halt", Column: "on_new_snapshot", Parse: flagvalue.OneOf("halt", "replace", "merge"),
		Help: "`halt|replace|merge` when the connector takes another snapshot of a mirrored table (default halt)"},
	{Flag: "skip-transaction", For: ForMirrors, Column: "skip_transaction", EmptyIsNull: true,
		Help: "send a mirror's source transactions with these `IDS` to the rejects table"},

	{Flag: "offset", List: true, Parse: flagvalue.ListOf(parseOffset),
		Help: "the next `OFFSETS` to load, one for each partition; or -2 the oldest, -1 the end, -3 the group's"},
	{Flag: "partition", List: true, Parse: flagvalue.ListOf(parsePartition), Needs: "offset",
		Help: "the partition `NUMBERS` that --offset is for (default: all)"},
}
