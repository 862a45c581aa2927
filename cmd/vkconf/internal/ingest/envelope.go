package ingest

import (
	"context"
	"fmt"
	"slices"

	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/record"
)

// chooseEnvelope works out what the rows, and their values, come wrapped in.
func (g *guess) chooseEnvelope(ctx context.Context) error {
	if slices.ContainsFunc(g.sample, func(m message) bool { return m.metadata.Headers.Last("ce_specversion") != nil }) && !slices.Contains(g.columns, "kafka_headers") {
		g.note("The messages are CloudEvents in binary mode, whose attributes are in headers such as ce_id and ce_type. To load those, give the table a column kafka_headers jsonb.")
	}
	if len(g.traits().Envelopes) == 0 {
		return nil
	}
	if !g.has("envelope") && !g.has("start_point") {
		if err := g.recognizeEnvelope(ctx); err != nil {
			return err
		}
	}
	if err := g.chooseSourceTable(); err != nil {
		return err
	}
	return g.chooseUnwrap(ctx)
}

// recognizeEnvelope takes the first of the format's envelopes that nearly all records are in.
func (g *guess) recognizeEnvelope(ctx context.Context) error {
	trial := *g
	if _, err := g.newParser(); err != nil && !g.traits().NeedsSchema() { // some of the user's parameters may need the envelope
		trial.given.ParserParameters = ""
	}
	bare, err := trial.countEnvelopes(ctx)
	// Only the parser can tell a wrapper, and the other envelopes may be inside it.
	var unwrapped envelopeCounts
	for _, e := range g.traits().Envelopes {
		if e.Wrapper && err == nil {
			unwrapped, err = trial.countEnvelopes(ctx, "envelope="+quote(e.Name))
		}
	}
	if err != nil {
		return err
	}
	for _, e := range g.traits().Envelopes {
		found, others := unwrapped.records, bare.records-unwrapped.records
		if !e.Wrapper {
			found = bare.byName[e.Name] + unwrapped.byName[e.Name]
			others = bare.records - found - unwrapped.tombstones
		}
		switch param := "envelope=" + quote(e.Name); {
		case found > 0 && few(others, bare.records):
			g.params = append(g.params, param)
			return nil
		case !few(found, bare.records):
			return fmt.Errorf(`%d of %d sampled records are in %s; choose with --parser-parameters "%s" or 'none'`, found, bare.records, e.Title, param)
		}
	}
	return nil
}

// envelopeCounts counts the records that can be read, the wrapped nulls among them, and those in each envelope.
type envelopeCounts struct {
	records, tombstones int
	byName              map[string]int
}

func (g *guess) countEnvelopes(ctx context.Context, more ...string) (envelopeCounts, error) {
	counts := envelopeCounts{byName: map[string]int{}}
	err := g.each(ctx, wholeRecord, func(d *decoded) {
		if d.Err != nil {
			return
		}
		if counts.records++; d.Op == record.Delete {
			counts.tombstones++
		}
		counts.byName[parser.EnvelopeOf(d.Values[0].Bytes, g.traits())]++
	}, more...)
	return counts, err
}

// chooseUnwrap finds values that are wrapped in the names of their types. Any object
// may happen to look like one of Avro's unions, so all of some field's values must.
func (g *guess) chooseUnwrap(ctx context.Context) error {
	if _, err := g.newParser("unwrap='none'"); g.has("unwrap") || err != nil {
		return nil //nolint:nilerr // the format has no such parameter
	}
	var extended bool
	unions, others := map[string]bool{}, map[string]bool{}
	err := g.each(ctx, wholeRecord, func(d *decoded) {
		if d.Err != nil || d.Op != record.Insert {
			return
		}
		for key, unwrap := range parser.Wrappings(d.Values[0].Bytes) {
			extended = extended || unwrap == "mongodb"
			unions[key], others[key] = unions[key] || unwrap == "avro", others[key] || unwrap != "avro"
		}
	})
	unwrap := ""
	for key, union := range unions {
		if union && !others[key] {
			unwrap = "avro"
		}
	}
	if extended {
		unwrap = "mongodb"
	}
	if unwrap != "" {
		g.params = append(g.params, "unwrap="+quote(unwrap))
	}
	return err
}
