package loader

import (
	"context"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/record"
)

// shards keeps apart the rows of several tables that Debezium has routed to one
// topic. Only a field of the message's key says which table a row is from.
type shards struct {
	reader *parser.ShardReader
	fields []shardField // one for each of [parser.ShardFields]
	// wanted is true if a column takes one of the fields, or rows could collide without it.
	wanted bool
	// inKey is true if rows are matched by one of the fields.
	inKey  bool
	values []record.Value // of the current message, or nil
}

type shardField struct {
	name string
	slot int // or -1
	// collides is true if rows are matched by a key that lacks the field.
	collides bool
}

var errTruncateOfShard = fault.InvalidKey.New("a truncate does not say which shard it is from, and would delete the rows of all; " +
	"delete that shard's older rows yourself, and then this reject")

func newShards(format *parser.Parser, list *columnList) *shards {
	s := &shards{reader: format.BindShards()}
	for _, name := range parser.ShardFields() {
		slot := slices.IndexFunc(list.fields, func(f record.Field) bool { return strings.EqualFold(f.Name, name) })
		s.fields, s.wanted = append(s.fields, shardField{name: name, slot: slot}), s.wanted || slot >= 0
	}
	return s
}

// KeySeparatesShards reports whether a table's key needs no shard field, since it has the message's whole key or its offset.
func KeySeparatesShards(key []string) bool {
	return slices.Contains(key, keyColumn) || slices.Contains(key, offsetColumn)
}

func (s *shards) matchBy(key []string, list *columnList) {
	if len(key) == 0 || KeySeparatesShards(key) {
		return
	}
	for i, f := range s.fields {
		inKey := f.slot >= 0 && slices.ContainsFunc(list.items, func(item loadspec.Column) bool {
			return slices.Contains(key, item.Name) && (strings.EqualFold(item.Name, f.name) || mentions(item.Expression, f.name))
		})
		s.fields[i].collides, s.inKey, s.wanted = !inKey, s.inKey || inKey, true
	}
}

// read starts on a message. An error of class Record means that its key cannot be read.
func (s *shards) read(ctx context.Context, key []byte, of record.Metadata) (err error) {
	if !s.wanted {
		return nil
	}
	s.values, err = s.reader.Read(ctx, key, of)
	for i := range s.values {
		if f := s.fields[i]; f.collides && s.values[i].Kind != record.Absent {
			return fault.ConfigError.Errorf("the messages' keys have the field %s, so they come from several tables, whose rows would replace each other; "+
				"add a text column of that name to the table and its key, and to --key-columns and --target-columns if they are set", fault.Public(f.name))
		}
	}
	return err
}

// fill gives a record its message's shard.
func (s *shards) fill(values []record.Value) {
	for i := range s.values {
		if slot := s.fields[i].slot; slot >= 0 && s.values[i].Kind != record.Absent {
			values[slot] = s.values[i]
		}
	}
}
