package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/record"
)

// addKey gives the table its primary key, and the columns that a keyed load fills from the message.
func (d *design) addKey(ctx context.Context, g *guess) (err error) {
	key := g.spec.Write.Key
	if len(key) == 0 {
		if key, err = g.keyFields(ctx); err != nil {
			return err
		}
		if g.format.Exploded() != "" {
			key = append(key, positionColumn.name)
		}
	}
	if err := d.addShard(ctx, g, key); err != nil {
		return err
	}
	d.addFilled(key...)
	d.addPosition(g)
	d.addFilled(g.spec.Write.Version)
	for _, name := range key {
		i := d.find(name)
		if i < 0 {
			return fmt.Errorf("the key has %.64q, which is not a field of the rows; name the primary key with --key-columns", name)
		}
		d.key = append(d.key, d.columns[i].name)
	}
	return nil
}

// addPosition adds the columns by which a replay tells whether a reject is newer than
// the stored row, unless a version column does. Offsets compare only within a partition of a topic.
func (d *design) addPosition(g *guess) {
	write := g.spec.Write
	if write.Mode == loadspec.Ignore || write.Version != "" && !strings.EqualFold(write.Version, "kafka_offset") {
		return
	}
	position := []string{"kafka_topic", "kafka_partition", "kafka_offset"}
	if len(g.spec.Columns) == 0 {
		d.addFilled(position...)
	} else if slices.ContainsFunc(position, func(name string) bool { return d.find(name) < 0 }) {
		g.note("To replay rejects safely, the table needs %s. Add them to --target-columns at the first run.", strings.Join(position, ", "))
	}
}

// addFilled adds those of the named columns that a load fills from the message, unless the table has them.
func (d *design) addFilled(names ...string) {
	for _, name := range names {
		if filled := loader.FilledType(name); filled != "" && d.find(name) < 0 {
			d.columns = append(d.columns, newColumn{name: name, sqlType: filled})
		}
	}
}

// addShard adds the column that tells apart the tables that Debezium has routed to the topic, if it has.
func (d *design) addShard(ctx context.Context, g *guess, key []string) error {
	if loader.KeySeparatesShards(key) {
		return nil
	}
	name, err := g.shardField(ctx)
	listed := len(g.spec.Columns) > 0
	switch {
	case name == "":
		return err
	case !slices.ContainsFunc(key, func(column string) bool { return strings.EqualFold(column, name) }):
		return fmt.Errorf("its keys have the field %s, so its rows come from several tables; add that to --key-columns", name)
	case d.find(name) < 0 && listed:
		return fmt.Errorf("its keys have the field %s, so its rows come from several tables; add that to --target-columns", name)
	case d.find(name) < 0:
		d.columns = append(d.columns, newColumn{strings.ToLower(name), "text", "the source table, from the message's key"})
	}
	return nil
}

// shardField returns the one of [parser.ShardFields] that a sampled key has, or "".
func (g *guess) shardField(ctx context.Context) (string, error) {
	reader := g.format.BindShards()
	for _, m := range g.sample {
		values, err := reader.Read(ctx, m.key, m.metadata)
		if err != nil && fault.Of(err) != fault.Record {
			return "", err
		}
		if i := slices.IndexFunc(values, func(v record.Value) bool { return v.Kind != record.Absent }); i >= 0 {
			return parser.ShardFields()[i], nil
		}
	}
	return "", nil
}

// keyFields returns the key that the change events name, or else the fields of the newest message key that is a record.
func (g *guess) keyFields(ctx context.Context) ([]string, error) {
	if sources := g.sources(); len(sources) > 0 {
		return sourceKey(sources)
	}
	// A lone field would take any key as text.
	decoder, err := g.format.BindKey(slices.Concat(wholeRecord, wholeRecord))
	if err != nil {
		return nil, err
	}
	row := record.Row{Values: make([]record.Value, 2)}
	for _, m := range slices.Backward(g.sample) {
		if err := record.Begin(ctx, decoder, m.key, m.metadata); err != nil {
			return nil, err
		}
		if decoder.Next(&row); row.Err == nil && len(keysOf(row.Values[0].Bytes)) > 0 {
			return keysOf(row.Values[0].Bytes), nil
		}
	}
	return nil, errors.New("the table needs a primary key, and the messages' keys name no fields; " +
		"name it with --key-columns, or keep every row with --write-mode append")
}
