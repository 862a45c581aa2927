package ingest

import (
	"context"
	"fmt"
	"slices"

	"github.com/vkconf/vkconf/parser/record"
)

// chooseEnvelope looks for change events and, in JSON, for Kafka Connect's wrapper.
func (g *guess) chooseEnvelope(ctx context.Context, isJSON bool) error {
	if g.has("envelope") || g.has("start_point") {
		return nil
	}
	const connect = "envelope='connect'"
	records, bare, _, err := g.countEvents(ctx)
	var wrapped, inWrapper, tombstones int
	if err == nil && isJSON {
		wrapped, inWrapper, tombstones, err = g.countEvents(ctx, connect)
	}
	switch events := bare + inWrapper; {
	case err != nil:
		return err
	case events > 0 && few(records-events-tombstones, records):
		g.params = append(g.params, "envelope='debezium'")
	case !few(events, records):
		return fmt.Errorf(`%d of %d sampled records are Debezium's change events; choose with --parser-parameters "envelope='debezium'" or 'none'`, events, records)
	case wrapped > 0 && few(records-wrapped, records):
		g.params = append(g.params, connect)
	case !few(wrapped, records):
		return fmt.Errorf(`%d of %d sampled records are in Kafka Connect's envelope; choose with --parser-parameters "%s" or 'none'`, wrapped, records, connect)
	}
	return nil
}

// countEvents counts the records that can be read, and among them the change events and the wrapped nulls.
func (g *guess) countEvents(ctx context.Context, more ...string) (records, events, tombstones int, err error) {
	err = g.each(ctx, wholeRecord, func(d *decoded) {
		if d.Err != nil {
			return
		}
		keys := keysOf(d.Values[0].Bytes)
		has := func(key string) bool { return slices.Contains(keys, key) }
		records++
		if has("op") && (has("before") && has("after") || has("source") && (has("before") || has("after"))) || has("__deleted") {
			events++
		} else if d.Op == record.Delete {
			tombstones++
		}
	}, more...)
	return records, events, tombstones, err
}
