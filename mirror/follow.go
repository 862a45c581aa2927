package mirror

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/parser/record/sqltype"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/sink/infer"
)

// field is a column of a source's table, as an event's schema declares it.
type field struct {
	schema.MirrorField
	typ sqltype.Type
	// fallback is the value that the source gave the rows which it had when the column was added.
	fallback record.Value
}

// place decides which table of the copy a source's goes to.
func (t *target) place(ctx context.Context, b *batch) error {
	wanted, m := b.options.Config.targetOf(t.Source), b.options.Microbatch
	if t.Target != (loadspec.Table{}) && t.Target != wanted {
		if exists, err := tableExists(ctx, b.tx, wanted); !exists {
			return cmp.Or(err, fault.SchemaChanged.Wrap(fmt.Errorf("--map-schema now sends it to %s; move it there with ALTER TABLE %s SET SCHEMA %s",
				wanted, sqlName(t.Target), pg.Name(wanted.Schema))))
		}
	}
	t.Target, t.isPlaced = wanted, true
	if wanted.Schema == string(m.Schema) {
		return errors.New("it is in the config schema; leave it out with --exclude-tables, or put it elsewhere with --map-schema")
	}
	return m.Schema.ClaimMirrorTable(ctx, b.tx, m.ID, t.Source, wanted)
}

func sqlName(t loadspec.Table) string { return pg.Name(t.Schema, t.Name) }

func tableExists(ctx context.Context, tx pgx.Tx, t loadspec.Table) (exists bool, err error) {
	err = tx.QueryRow(ctx, "SELECT to_regclass($1) IS NOT NULL", sqlName(t)).Scan(&exists)
	return exists, err
}

// follow creates or alters the table for an event's schema, and binds to it.
func (t *target) follow(ctx context.Context, b *batch, e *entry) error {
	fields, key, err := t.inspect(ctx, b.tx, e)
	if err != nil {
		return err
	}
	names := make([]schema.MirrorField, len(fields))
	for i, f := range fields {
		names[i] = f.MirrorField
	}
	if t.layout != nil && slices.Equal(names, t.Fields) && slices.Equal(key, t.Key) {
		return nil
	}
	if err := t.flush(ctx, b); err != nil {
		return err
	}

	exists, err := tableExists(ctx, b.tx, t.Target)
	var changes []change
	switch {
	case err != nil:
	case t.scratch != nil:
		changes, err = t.scratch.follow(ctx, b.tx, t.Fields, fields)
	case exists:
		changes, err = t.alterations(ctx, b.tx, fields)
	case len(t.Fields) > 0:
		err = fault.MissingTable.New("it has been dropped; restore it, or create it empty and take a snapshot of it, or leave it out with --exclude-tables")
	case len(fields) == 0:
		err = fault.MissingTable.New("it does not exist, and its events have no schema to create it from; " +
			"create it with the source's types, or set schemas.enable=true in the connector's converter")
	default:
		changes, err = t.creation(ctx, b.tx, fields, key)
	}
	if err != nil {
		return err
	}
	for _, c := range changes {
		if _, err := b.tx.Exec(ctx, c.sql); err != nil {
			return c.failed(err)
		}
		if c.did != "" {
			b.event(c.level, fault.TableChanged, "%s", c.did)
		}
	}
	if err := t.checkKey(ctx, b, key); err != nil {
		return err
	}
	if len(t.Fields) == 0 && t.XID == 0 && t.layout == nil && t.scratch == nil {
		if t.Exact, err = isEmpty(ctx, b.tx, t.Target); err != nil {
			return err
		}
	}
	t.Fields, t.Key = names, key
	return t.bind(ctx, b.tx, b.since)
}

func isEmpty(ctx context.Context, tx pgx.Tx, t loadspec.Table) (empty bool, err error) {
	err = tx.QueryRow(ctx, "SELECT NOT EXISTS (SELECT FROM "+sqlName(t)+")").Scan(&empty)
	return empty, err
}

const selectFamily = `
SELECT nspname::text, relname::text FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE c.oid <> $1::text::regclass AND c.oid IN (SELECT relid FROM pg_partition_tree($1::text::regclass) UNION SELECT pg_partition_ancestors($1::text::regclass))`

// checkKey refuses what a table cannot do without a key: keep its history, or take each row once as a partition's and once as its parent's.
func (t *target) checkKey(ctx context.Context, b *batch, key []string) error {
	if len(key) > 0 {
		return nil
	}
	if len(t.Key) > 0 && b.options.Spec.Write.History {
		return cannotFollow("its source no longer has a key, so its history cannot go on; turn that off with: %s", b.options.command("--history false"))
	}
	rows, _ := b.tx.Query(ctx, selectFamily, sqlName(t.Target))
	family, err := pgx.CollectRows(rows, pgx.RowToStructByPos[loadspec.Table])
	for _, other := range b.targets {
		if slices.Contains(family, other.Target) && b.options.Config.includes(other.Name()) {
			return cannotFollow("it has no key, and shares its rows with table %s, which is mirrored too; leave the partitions out with --exclude-tables", other.Target)
		}
	}
	return err
}

// inspect returns the fields in an event's schema, of which there are none without one, and those of its key.
func (t *target) inspect(ctx context.Context, tx pgx.Tx, e *entry) (fields []field, key []string, _ error) {
	whole, row := []record.Field{{Whole: true}}, record.Row{Values: make([]record.Value, 1)}
	decoder, err := t.stream.rows.Bind(whole)
	if err == nil {
		err = begin(ctx, decoder, e.message.Value, e.run, e.message)
	}
	if err != nil {
		return nil, nil, err
	}
	if !decoder.Next(&row) || row.Err != nil {
		return nil, nil, cmp.Or(row.Err, errNoEvent)
	}
	if declaredBy(decoder) != nil {
		extensions, err := sink.ExtensionTypes(ctx, tx)
		if err != nil {
			return nil, nil, err
		}
		fields = declaredFields(decoder.(record.Declarer), infer.Options{Exact: true, Extensions: extensions})
	}
	if e.message.Key != nil {
		key, err = t.keyOf(ctx, e)
	}
	return fields, key, err
}

func declaredFields(declarer record.Declarer, options infer.Options) (fields []field) {
	var evidence infer.Field
	for d := range declarer.Declared() {
		if len(fields) == 0 || fields[len(fields)-1].Name != d.Name { // or else it is another branch of a union
			evidence = infer.Field{Name: d.Name, Options: options}
			fields = append(fields, field{MirrorField: schema.MirrorField{Name: d.Name}})
		}
		evidence.Declare(d.Type)
		f := &fields[len(fields)-1]
		if f.typ, f.Required = evidence.Type(), d.Required; d.Default.Kind != record.Absent {
			f.fallback = d.Default
		}
		f.Type = f.typ.String()
	}
	return fields
}

// keyOf returns the names in a message's key, which are the source's key.
func (t *target) keyOf(ctx context.Context, e *entry) (names []string, _ error) {
	// A single field would take the key as text.
	row := record.Row{Values: make([]record.Value, 2)}
	decoder, err := t.stream.rows.BindKey([]record.Field{{Whole: true}, {Whole: true}})
	if err == nil {
		err = begin(ctx, decoder, e.message.Key, e.run, e.message)
	}
	if err != nil {
		return nil, err
	}
	if decoder.Next(&row); row.Err != nil {
		return nil, fault.InvalidKey.Errorf("its key: %w", row.Err)
	}
	if declaredBy(decoder) != nil {
		for d := range decoder.(record.Declarer).Declared() {
			names = append(names, d.Name)
		}
		return slices.Compact(names), nil
	}
	var key map[string]json.RawMessage
	if json.Unmarshal(row.Values[0].Bytes, &key) != nil || len(key) == 0 {
		return nil, fault.InvalidKey.New("its key is not a record; give the connector a key.converter like its value.converter")
	}
	return slices.Sorted(maps.Keys(key)), nil
}

// change is a statement, and what an event says of it.
type change struct {
	sql, did string
	level    slog.Level
}

func (c *change) failed(err error) error {
	if fault.Of(pg.Classify(err)) == fault.Transient {
		return err
	}
	return fault.SchemaChanged.Wrap(fmt.Errorf("%w; to follow its source, have this run: %s", err, c.sql))
}

func (t *target) creation(ctx context.Context, tx pgx.Tx, fields []field, key []string) (changes []change, _ error) {
	var schemaExists bool
	if err := tx.QueryRow(ctx, "SELECT to_regnamespace($1) IS NOT NULL", pg.Name(t.Target.Schema)).Scan(&schemaExists); err != nil {
		return nil, err
	}
	if !schemaExists {
		changes = append(changes, change{sql: "CREATE SCHEMA " + pg.Name(t.Target.Schema)})
	}
	var definitions, keyColumns []string
	for _, f := range fields {
		definitions = append(definitions, pg.Name(f.Name)+" "+f.Type)
	}
	for _, name := range key {
		keyColumns = append(keyColumns, pg.Name(name))
	}
	if len(key) > 0 {
		definitions = append(definitions, "PRIMARY KEY ("+strings.Join(keyColumns, ", ")+")")
	}
	sql := fmt.Sprintf("CREATE TABLE %s (%s)", sqlName(t.Target), strings.Join(definitions, ", "))
	if len(key) == 0 { // or it could not be changed under a publication FOR ALL TABLES
		sql += "; ALTER TABLE " + sqlName(t.Target) + " REPLICA IDENTITY FULL"
	}
	return append(changes, change{sql: sql, did: "created table " + t.Target.String()}), nil
}
