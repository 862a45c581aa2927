package verify

import (
	"context"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
)

// comparison is the latest of a table with its scratch table.
type comparison struct {
	storedRows, expectedRows int64
	// checked are the columns that were compared, and varying those that could not be.
	checked []*column
	varying []string
	// identity are the columns that name a row: its key, or else an appended row's primary key.
	identity []string
	// positioned is true if the target's rows say which message they came from.
	positioned bool
	// keptSince is the time before which partitions are dropped, as text, or nil.
	keptSince *string
	groups    []group
}

// group is the rows that differ in the same way.
type group struct {
	Problem problem
	// Explanation is the name of the first that fits them, or "".
	Explanation string
	// Deleted is true of extra rows whose keys a message has deleted.
	Deleted bool
	Count   int64
	Rows    []Row
}

// If the tables' sums differ, the rows' digests are summed in buckets. Only the rows of those that differ are sorted.
const buckets = 1 << 14

// Types with no binary form are compared as text, which must not round.
const compareSettings = "SET LOCAL extra_float_digits = 3; SET LOCAL work_mem = '64MB'; SET LOCAL jit = off; SET LOCAL row_security = off"

func (a *audit) compare(ctx context.Context, tx pgx.Tx, t *table) error {
	t.comparison = comparison{}
	if _, err := tx.Exec(ctx, compareSettings); err != nil {
		return err
	}
	if err := a.chooseColumns(ctx, tx, t); err != nil {
		return err
	}
	if t.write.Partitions.KeptSince != "" {
		if err := tx.QueryRow(ctx, "SELECT "+t.write.Partitions.KeptSince+"::text").Scan(&t.keptSince); err != nil {
			return err
		}
	}
	if agree, err := a.sumsAgree(ctx, tx, t); agree || err != nil {
		return err
	}
	var differing []string
	err := tx.QueryRow(ctx, fmt.Sprintf(selectBuckets, buckets-1, digest(t.checked...), a.fromRows(t, true), a.fromRows(t, false))).Scan(&differing)
	if err != nil {
		return err
	}
	if err := t.countFilled(ctx, tx); err != nil {
		return err
	}
	inBuckets := always // if the shorter sums agree by chance
	if len(differing) > 0 {
		inBuckets = fmt.Sprintf("%s & %d IN (%s)", digest(t.checked...), buckets-1, list(differing))
	}
	if err := a.findDifferences(ctx, tx, t, t.differences(), inBuckets); err != nil {
		return err
	}
	rows, _ := tx.Query(ctx, fmt.Sprintf(selectGroups, t.keyJSON(), t.differences(), a.Limit))
	t.groups, err = pgx.CollectRows(rows, pgx.RowToStructByPos[group])
	return err
}

func (t *table) differences() string { return t.scratchSQL() + "_differences" }

const selectGroups = `
SELECT problem, explanation, deleted, max(total),
       json_agg(json_build_object('key', key, 'topic', topic, 'partition', part, 'offset', at, 'ctid', CASE WHEN key IS NULL AND at IS NULL THEN stored_place END,
                                  'columns', coalesce(columns, defaulted_columns)) ORDER BY number) FILTER (WHERE number <= %[3]d)
FROM (SELECT *, row_number() OVER (alike ORDER BY topic, part, at, key, stored_place) AS number, count(*) OVER alike AS total
      FROM (SELECT *, %[1]s AS key FROM %[2]s) AS differences WINDOW alike AS (PARTITION BY problem, explanation, deleted)) AS numbered
WHERE number <= greatest(%[3]d, 1) GROUP BY 1, 2, 3 ORDER BY 1, 2, 3`

func (t *table) keyJSON() string {
	if len(t.identity) == 0 {
		return "NULL::jsonb"
	}
	var members []string
	for i, name := range t.identity {
		members = append(members, pg.Literal(name), keyAlias(i))
	}
	return "jsonb_build_object(" + list(members) + ")"
}

func (a *audit) chooseColumns(ctx context.Context, tx pgx.Tx, t *table) error {
	if slices.ContainsFunc(t.columns, func(c *column) bool { return c.defaultVaries && !c.ignored && !t.isAlwaysGiven(c) }) {
		if err := t.countFilled(ctx, tx); err != nil {
			return err
		}
	}
	for _, c := range t.columns {
		switch {
		case c.ignored || c.Generated && !slices.Contains(t.key, c.Name):
		case c.isLeftOut || c.expressionVaries || c.defaultVaries && !t.isAlwaysGiven(c) && c.filled < t.expectedRows:
			t.varying = append(t.varying, c.Name)
		default:
			t.checked = append(t.checked, c)
		}
	}
	isChecked := func(name string) bool { return slices.Contains(t.checked, t.column(name)) }
	t.positioned = t.appends() && isChecked(t.position[1]) && isChecked(t.position[2]) && (isChecked(t.position[0]) || len(a.topics()) == 1) &&
		t.otherWriter == "" && !a.anyPartition(func(p *partition) bool { return p.otherLog })
	t.identity = t.key
	for _, k := range t.UniqueKeys {
		if k.Primary && t.appends() && !t.positioned && !slices.ContainsFunc(k.Columns, func(name string) bool { return !isChecked(name) }) {
			t.identity = k.Columns
		}
	}
	return nil
}

func (t *table) countFilled(ctx context.Context, tx pgx.Tx) error {
	counts, into := []string{"count(*)"}, []any{&t.expectedRows}
	for _, c := range t.columns {
		if !c.isLeftOut && !c.Generated && (c.varies() || !t.isAlwaysGiven(c)) {
			counts, into = append(counts, "count("+pg.Name(c.Name)+")"), append(into, &c.filled)
		}
	}
	if len(counts) == 1 {
		return nil
	}
	return tx.QueryRow(ctx, "SELECT "+list(counts)+" FROM "+t.scratchSQL()).Scan(into...)
}

// digest hashes the values' binary forms. Those tell 1.0 from 1.00, and exist for types that have no equality.
func digest(columns ...*column) string {
	values := make([]string, len(columns))
	for i, c := range columns {
		if values[i] = pg.Name(c.Name); !c.HasBinary {
			values[i] = "ROW(" + values[i] + ")::text" // a cast of the value itself may be a function that loses something
		}
	}
	return "hash_record_extended(ROW(record_send(ROW(" + list(values) + "))), 0)"
}

// sumsAgree reads each table in a query of its own, since only one with no temporary table can run in parallel.
func (a *audit) sumsAgree(ctx context.Context, tx pgx.Tx, t *table) (bool, error) {
	var stored, expected string
	query := "SELECT count(*), coalesce(sum(" + digest(t.checked...) + "), 0)::text "
	if err := tx.QueryRow(ctx, query+a.fromRows(t, true)).Scan(&t.storedRows, &stored); err != nil {
		return false, err
	}
	err := tx.QueryRow(ctx, query+a.fromRows(t, false)).Scan(&t.expectedRows, &expected)
	return t.storedRows == t.expectedRows && stored == expected, err
}

// OFFSET has each digest computed once.
const selectBuckets = `
SELECT coalesce(array_agg(bucket::text), '{}') FROM (
    SELECT digest & %[1]d FROM (SELECT %[2]s, 1 %[3]s UNION ALL SELECT %[2]s, -1 %[4]s OFFSET 0) AS digests (digest, side)
    GROUP BY 1 HAVING sum(side) <> 0 OR sum(side * (digest >> 33)::integer) <> 0) AS differing (bucket)`

// fromRows returns the FROM and WHERE clauses for the rows to compare, of the target or the scratch table. Both go by the target's name.
func (a *audit) fromRows(t *table, stored bool) string {
	from, conditions := t.scratchSQL(), []string{"true"}
	if t.keptSince != nil {
		conditions = append(conditions, fmt.Sprintf("%s >= %s::timestamptz", pg.Name(t.PartitionKey), pg.Literal(*t.keptSince)))
	}
	if stored {
		from = t.rows()
		if t.ownTopics {
			conditions = append(conditions, fmt.Sprintf("(%s::text = ANY (%s)) IS NOT FALSE", pg.Name(t.position[0]), textArray(a.topics())))
		}
		if t.positioned {
			conditions = append(conditions, "NOT "+a.within(a.positionOf(t, true), (*partition).expired))
		}
		if len(t.key) > 0 && a.pipeline.HoldsDeletions { // the replay has deleted them already
			conditions = append(conditions, "NOT "+t.isDeleted(pg.Name(string(a.Schema), "stream_deletions"),
				fmt.Sprintf("microbatch = %d AND held", a.pipeline.ID), qualified(t.name.Name, t.key)))
		}
	}
	return fmt.Sprintf("FROM %s AS %s WHERE %s", from, pg.Name(t.name.Name), strings.Join(conditions, " AND "))
}

// isDeleted is true of a key that is among some rows of a deletions table.
func (t *table) isDeleted(deletions, condition string, key []string) string {
	var definitions []string
	for _, name := range t.key {
		definitions = append(definitions, pg.Name(name)+" "+t.column(name).Type)
	}
	return fmt.Sprintf("EXISTS (SELECT FROM (SELECT key FROM %s WHERE %s AND jsonb_typeof(key) = 'object') AS vkconf_deletion, "+
		"jsonb_to_record(vkconf_deletion.key) AS vkconf_key (%s) WHERE (%s) = (%s))", deletions, condition, list(definitions), list(qualified("vkconf_key", t.key)), list(key))
}

// positionOf returns SQL for a row's topic, partition and offset, which are NULL where they are not known.
func (a *audit) positionOf(t *table, stored bool) [3]string {
	topic := pg.Name(t.position[0]) + "::text"
	if t.position[0] == "" || stored && t.column(t.position[0]) == nil {
		topic = pg.Literal(a.partitions[0].Topic) + "::text"
	}
	if !t.appends() || stored && !t.positioned || t.position[1] == "" || t.position[2] == "" || t.position[0] == "" && len(a.topics()) > 1 {
		return [3]string{"NULL::text", "NULL::bigint", "NULL::bigint"}
	}
	return [3]string{topic, pg.Name(t.position[1]) + "::bigint", pg.Name(t.position[2]) + "::bigint"}
}

// within is true of a position that is among some offsets of its partition.
func (a *audit) within(position [3]string, offsets func(*partition) spans) string {
	var cases []string
	for _, p := range a.partitions {
		if set := offsets(p); len(set) > 0 {
			cases = append(cases, fmt.Sprintf("WHEN %s = %d AND %s = %s THEN %s <@ %s", position[1], p.Number, position[0], pg.Literal(p.Topic), position[2], set.sql()))
		}
	}
	if len(cases) == 0 {
		return "false"
	}
	return "(CASE " + strings.Join(cases, " ") + " END IS TRUE)"
}

//go:embed compare.sql
var compareSQL string

var compareTemplate = template.Must(template.New("").Parse(compareSQL))

// findDifferences makes a table of the rows that differ, among those that meet a condition.
func (a *audit) findDifferences(ctx context.Context, tx pgx.Tx, t *table, into, among string) error {
	parts := struct {
		Into, Stored, Expected, Identity, Names, Deleted, Explanation string
		Key                                                           []string
		Positioned                                                    bool
	}{Into: into, Stored: a.candidates(t, true, among), Expected: a.candidates(t, false, among), Identity: "steady", Deleted: "false", Explanation: a.explanationSQL(t)}
	var names []string
	for _, c := range t.checked {
		names = append(names, c.Name)
	}
	for i := range t.identity {
		parts.Key = append(parts.Key, keyAlias(i))
	}
	if parts.Names = textArray(names); t.positioned {
		parts.Identity, parts.Positioned = "topic, part, at, element", true
	} else if len(parts.Key) > 0 {
		parts.Identity = list(parts.Key)
	}
	if len(t.key) > 0 && t.mirrored == nil && a.Repair != nil {
		parts.Deleted = "problem = 'extra' AND " + t.isDeleted(scratchDeletions, "true", qualified("pairs", parts.Key))
	}
	sql := new(strings.Builder)
	fmt.Fprintf(sql, "DROP TABLE IF EXISTS %s;\n", into)
	if err := compareTemplate.Execute(sql, parts); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, sql.String()+";\nANALYZE "+into)
	return err
}

// candidates returns one side's rows as compare.sql takes them. A row with no key or position is
// known by its steady columns, which are those that no default fills.
func (a *audit) candidates(t *table, stored bool, among string) string {
	var digests, defaulted []string
	var steady []*column
	for _, c := range t.checked {
		isDefault := a.isDefaulted(t, c)
		if digests, defaulted = append(digests, digest(c)), append(defaulted, isDefault); isDefault == "false" {
			steady = append(steady, c)
		}
	}
	if len(steady) == 0 {
		steady = t.checked
	}
	position := a.positionOf(t, stored)
	values := map[string]string{
		"stored": fmt.Sprint(stored), "relation": "NULL::oid", "place": "ctid", "topic": position[0], "part": position[1], "at": position[2],
		"element": "NULL::text", "produced_at": "NULL::timestamptz", "version": "NULL::integer", "ignored": "false", "defaulted": "NULL::boolean[]",
		"digest": digest(t.checked...), "steady": digest(steady...), "digests": "ARRAY[" + list(digests) + "]::bigint[]",
	}
	switch {
	case !stored:
		if values["defaulted"] = "ARRAY[" + list(defaulted) + "]::boolean[]"; t.timestamp != "" {
			values["produced_at"] = pg.Name(t.timestamp)
		}
	case a.Repair != nil || !t.positioned && len(t.identity) == 0:
		values["relation"] = "tableoid"
	default:
		values["place"] = "NULL::tid" // which a compressed hypertable does not have
	}
	if c := t.column(t.write.Version); c != nil && c.Name != t.position[2] {
		values["version"] = pg.Name(c.Name)
	}
	if slices.Contains(t.checked, t.column(t.element)) {
		values["element"] = pg.Name(t.element) + "::text"
	}
	if a.IgnoreRows != "" {
		values["ignored"] = "(" + a.IgnoreRows + "\n) IS TRUE"
	}
	for i, name := range t.identity {
		values[keyAlias(i)] = pg.Name(name)
	}
	var selected []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		selected = append(selected, values[name]+" AS "+name)
	}
	return fmt.Sprintf("SELECT %s\n%s AND %s", list(selected), a.fromRows(t, stored), among)
}

func keyAlias(i int) string { return fmt.Sprint("key", i) }

func list(items []string) string { return strings.Join(items, ", ") }

func qualified(relation string, names []string) (columns []string) {
	for _, name := range names {
		columns = append(columns, pg.Name(relation, name))
	}
	return columns
}

func textArray(texts []string) string {
	literals := make([]string, len(texts))
	for i, text := range texts {
		literals[i] = pg.Literal(text)
	}
	return "ARRAY[" + list(literals) + "]::text[]"
}
