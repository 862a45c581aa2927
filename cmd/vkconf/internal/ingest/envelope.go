package ingest

import (
	"context"
	"fmt"
	"slices"

	"github.com/vkconf/vkconf/parser/record"
)

// chooseEnvelope takes the first of the format's envelopes that nearly all records are in.
func (g *guess) chooseEnvelope(ctx context.Context) error {
	envelopes := g.traits().Envelopes
	if len(envelopes) == 0 || g.has("envelope") || g.has("start_point") {
		return nil
	}
	bare, _, err := g.recordKeys(ctx)
	// Only the parser can tell a wrapper, and the other envelopes may be inside it.
	var unwrapped [][]string
	var tombstones int
	for _, e := range envelopes {
		if e.Wrapper && err == nil {
			unwrapped, tombstones, err = g.recordKeys(ctx, "envelope="+quote(e.Name))
		}
	}
	if err != nil {
		return err
	}
	for _, e := range envelopes {
		found, others := len(unwrapped), len(bare)-len(unwrapped)
		if !e.Wrapper {
			found = len(slices.DeleteFunc(slices.Concat(bare, unwrapped), func(keys []string) bool { return !e.Matches(keys) }))
			others = len(bare) - found - tombstones
		}
		switch param := "envelope=" + quote(e.Name); {
		case found > 0 && few(others, len(bare)):
			g.params = append(g.params, param)
			return nil
		case !few(found, len(bare)):
			return fmt.Errorf(`%d of %d sampled records are in %s; choose with --parser-parameters "%s" or 'none'`, found, len(bare), e.Title, param)
		}
	}
	return nil
}

// recordKeys returns the outermost keys of each record that can be read, and counts the wrapped nulls among them.
func (g *guess) recordKeys(ctx context.Context, more ...string) (keys [][]string, tombstones int, err error) {
	err = g.each(ctx, wholeRecord, func(d *decoded) {
		if d.Err != nil {
			return
		}
		if keys = append(keys, keysOf(d.Values[0].Bytes)); d.Op == record.Delete {
			tombstones++
		}
	}, more...)
	return keys, tombstones, err
}
