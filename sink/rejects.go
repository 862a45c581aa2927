package sink

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
)

// rejectColumns are Vertica's ten, then what it takes to trace and replay a record.
// The config schema's stream_rejects has the same.
var rejectColumns = [][2]string{
	{"node_name", "text"},
	{"file_name", "text"},
	{"session_id", "text"},
	{"transaction_id", "bigint"},
	{"statement_id", "bigint"},
	{"batch_number", "bigint"},
	{"row_number", "bigint"},
	{"rejected_data", "text"},
	{"rejected_data_orig_length", "bigint"},
	{"rejected_reason", "text"},
	{"microbatch", "text"},
	{"rejected_at", "timestamptz"},
	{"kafka_topic", "text"},
	{"kafka_partition", "integer"},
	{"kafka_offset", "bigint"},
	{"kafka_key", "bytea"},
	{"kafka_timestamp", "timestamptz"},
	{"kafka_headers", "jsonb"},
	{"record_ordinal", "integer"},
	{"sqlstate", "text"},
	{"rejected_bytes", "bytea"},
}

// optionalColumns come last. A table from before schema version 12 may lack them.
var optionalColumns, optionalTypes = []string{"error_code", "error_column", "error_constraint", "row_key"}, []string{"text", "text", "text", "jsonb"}

const hasOptionalColumns = `
SELECT to_regclass($1) IS NOT NULL, count(*) = cardinality($2::text[]) FROM pg_catalog.pg_attribute
WHERE attrelid = to_regclass($1) AND atttypid = ($3::text[])[array_position($2, attname::text COLLATE "default")]::regtype AND attgenerated = ''
  AND has_column_privilege(attrelid, attnum, 'INSERT')`

// maxShownBytes is the width of Vertica's rejected_data. rejected_bytes is never cut.
const maxShownBytes = 65000

// Rejects is a table that keeps rejected records.
type Rejects struct {
	name       loadspec.Table
	microbatch pgtype.Text
	host       string
	columns    []string
	// asciiOnly is set for a database whose encoding might refuse a record's characters.
	asciiOnly bool
	// ID marks the rejects as a microbatch's own. It is zero for a one-off COPY.
	ID int64
	// OmitPayload stores a [Locator] in place of a record, its key and its headers, and a reason that quotes nothing.
	OmitPayload bool
	// Replayed, if set, returns the earlier rejection of each message.
	Replayed func(*record.Message) Rejection
}

// Rejection is what a rejects table says of a record, and a second rejection must keep.
type Rejection struct {
	Ordinal int32
	Time    time.Time
	// Fetched is the message as Kafka has it, if the reject kept no payload.
	Fetched *record.Message
}

func (r *Rejects) rejection(row *Row, now time.Time) Rejection {
	this := Rejection{Ordinal: row.Ordinal, Time: now}
	if r.Replayed != nil {
		earlier := r.Replayed(row.Message)
		this = Rejection{Ordinal: max(earlier.Ordinal, 1) + row.Ordinal - 1, Time: earlier.Time}
	}
	if row.Refusal.Stage != Filtered {
		this.Ordinal = 1 - int32(row.Refusal.Stage)
	}
	return this
}

// OpenRejects creates the table if it is missing, for its owner alone, and checks that it can be written.
func OpenRejects(ctx context.Context, tx pgx.Tx, name loadspec.Table, microbatch string) (*Rejects, error) {
	r := &Rejects{
		name:       name,
		microbatch: nullIfEmpty(microbatch),
		asciiOnly:  tx.Conn().PgConn().ParameterStatus("server_encoding") != "UTF8",
	}
	r.host, _ = os.Hostname() // only a label
	var definitions []string
	for _, c := range rejectColumns {
		r.columns = append(r.columns, c[0])
		definitions = append(definitions, c[0]+" "+c[1])
	}
	for i, c := range optionalColumns {
		definitions = append(definitions, c+" "+optionalTypes[i])
	}

	var exists, hasOptional bool
	describe := func() error {
		return tx.QueryRow(ctx, hasOptionalColumns, pg.Name(name.Schema, name.Name), optionalColumns, optionalTypes).Scan(&exists, &hasOptional)
	}
	err := describe()
	if err == nil && !exists {
		if err = createRejects(ctx, tx, name, definitions); err == nil {
			err = describe()
		}
	}
	if hasOptional {
		r.columns = append(r.columns, optionalColumns...)
	}
	if err == nil {
		err = copyValues(ctx, tx.Conn(), pg.Name(name.Schema, name.Name), r.columns, func(func([]any) bool) {})
	}
	if pg.Code(err) == pgerrcode.UndefinedColumn {
		return nil, fmt.Errorf("table %s exists, but is not a rejects table; name a new one, which will be created", name)
	}
	if err != nil {
		return nil, fmt.Errorf("rejects table %s: %w", name, err)
	}
	return r, nil
}

// selectGrantees finds the roles, other than the owner, that have a privilege on a table.
const selectGrantees = `
SELECT coalesce(string_agg(DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, ', '), '')
FROM pg_class, aclexplode(relacl) WHERE oid = $1::text::regclass AND grantee <> relowner`

// createRejects takes back what default privileges grant, since rejects hold whole
// messages. The replica identity lets them be deleted under a publication FOR ALL TABLES.
func createRejects(ctx context.Context, tx pgx.Tx, name loadspec.Table, definitions []string) error {
	// The lock makes two loads that create the table at once take turns.
	if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", "vkconf rejects "+name.Name); err != nil {
		return err
	}
	sqlName := pg.Name(name.Schema, name.Name)
	err := pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, fmt.Sprintf("CREATE TABLE %[1]s (%[2]s); ALTER TABLE %[1]s REPLICA IDENTITY FULL", sqlName, commaList(definitions)))
		if err != nil {
			return err
		}
		var grantees string
		if err := tx.QueryRow(ctx, selectGrantees, sqlName).Scan(&grantees); err != nil || grantees == "" {
			return err
		}
		_, err = tx.Exec(ctx, "REVOKE ALL ON "+sqlName+" FROM "+grantees)
		return err
	})
	if pg.Code(err) == pgerrcode.DuplicateTable {
		return nil
	}
	return err
}

// keep stores the rejected ones among rows, the first of which is the load's record number first.
func (r *Rejects) keep(ctx context.Context, tx pgx.Tx, rows []Row, first int64) error {
	var transaction int64
	var session string
	var now time.Time
	err := tx.QueryRow(ctx, "SELECT txid_current(), pg_backend_pid()::text, clock_timestamp()").Scan(&transaction, &session, &now)
	if err != nil {
		return err
	}

	err = copyValues(ctx, tx.Conn(), pg.Name(r.name.Schema, r.name.Name), r.columns, func(yield func([]any) bool) {
		var last *lastReject
		var locators locating
		for i := range rows {
			row := &rows[i]
			if !row.Rejected() {
				continue
			}
			var parts messageParts
			var shown pgtype.Text
			rejection, reason, key := r.rejection(row, now), row.Refusal.Reason, row.Refusal.Key
			if inKafka := r.toLocate(row); inKafka != nil {
				parts.headers, reason, key = locators.headers(inKafka, row.Replayable()), row.Refusal.Redacted(), ""
			} else {
				if last == nil || last.index < i {
					last = r.findLast(rows, i, first, now)
				}
				parts, shown = r.partsOf(row, i, last), pgtype.Text{String: r.printable(row.Raw), Valid: true}
			}
			values := []any{
				r.host, row.Run.Topic + "|" + strconv.Itoa(int(row.Run.Partition)), session, transaction, r.ID, 0, first + int64(i),
				shown, len(row.Raw), r.printable([]byte(reason)),
				r.microbatch, rejection.Time, row.Run.Topic, row.Run.Partition, row.Message.Offset,
				parts.key, messageTime(row.Message.Timestamp), parts.headers,
				rejection.Ordinal, nullIfEmpty(row.Refusal.SQLState), parts.record,
				string(row.Refusal.Code), nullIfEmpty(row.Refusal.Column), nullIfEmpty(row.Refusal.constraint()), r.rowKey(key),
			}
			if !yield(values[:len(r.columns)]) {
				return
			}
		}
	})
	if err != nil {
		return fmt.Errorf("rejects table %s: %w", r.name, err)
	}
	return nil
}

// rowKey is nil for a key that jsonb might refuse, which would lose the batch. An unknown key only keeps more deletions.
func (r *Rejects) rowKey(key string) []byte {
	if key == "" || strings.Contains(key, `\u`) || r.printable([]byte(key)) != key {
		return nil
	}
	return []byte(key)
}

func nullIfEmpty(text string) pgtype.Text {
	return pgtype.Text{String: text, Valid: text != ""}
}

// printable returns the start of b as text that the database will take, with \xNN for any other byte.
func (r *Rejects) printable(b []byte) string {
	var text strings.Builder
	for len(b) > 0 && text.Len() <= maxShownBytes-utf8.UTFMax {
		char, size := utf8.DecodeRune(b)
		if char == 0 || char == utf8.RuneError && size == 1 || r.asciiOnly && size > 1 {
			fmt.Fprintf(&text, `\x%02x`, b[0])
			size = 1
		} else {
			text.Write(b[:size])
		}
		b = b[size:]
	}
	return text.String()
}

// messageTime is NULL for a message with no time, or with one that PostgreSQL cannot hold.
func messageTime(millis int64) pgtype.Timestamptz {
	const latest = 9e15
	return pgtype.Timestamptz{Time: time.UnixMilli(millis), Valid: millis >= 0 && millis < latest}
}
