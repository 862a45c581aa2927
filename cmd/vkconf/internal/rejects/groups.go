package rejects

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/schema"
)

// Groups groups the selected records by cause.
func (r *Rejects) Groups(ctx context.Context) (groups []schema.RejectGroup, err error) {
	err = r.each(ctx, func(o *owner) error {
		return pg.Transact(ctx, r.DB, pgx.ReadCommitted, func(tx pgx.Tx) error {
			found, err := o.table.Groups(ctx, tx)
			groups = append(groups, found...)
			return err
		})
	})
	return groups, err
}

// PrintGroups writes groups for people, or as JSON lines.
func PrintGroups(out io.Writer, groups []schema.RejectGroup, asJSON bool) error {
	if asJSON {
		return output.JSONLines(out, groups...)
	}
	var text strings.Builder
	line := func(format string, args ...any) { text.WriteString(output.Escape(fmt.Sprintf(format, args...)) + "\n") }
	for _, g := range groups {
		if g.Code != "" {
			g.Reason += " (" + string(g.Code) + ")"
		}
		line("%s: %d rejected, last at %s: %s", g.Microbatch, g.Count, g.Last.UTC().Format(time.RFC3339), g.Reason)
		for _, e := range g.Examples {
			line("    %s|%d, offset %d: %s", e.Topic, e.Partition, e.Offset, e.Reason)
			if e.Data != nil {
				line("        %s", *e.Data)
			}
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}
