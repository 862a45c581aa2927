package doctor

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// checkMirror checks the tables that a mirror has loaded, and whether readers see whole transactions.
func (db *database) checkMirror(ctx context.Context, m *microbatch, p *pipeline.Pipeline) (found []Finding) {
	subject := m.user.Subject
	var state *schema.Mirror
	err := db.withRollback(ctx, func(ctx context.Context, tx pgx.Tx) (err error) {
		state, err = db.Schema.ReadMirror(ctx, tx, m.ID)
		return err
	})
	if err != nil {
		return []Finding{failed(subject, err.Error())}
	}
	usable := !db.ReadOnly
	for _, t := range state.Tables {
		if p.Input.Matches(p.Columns["topic_prefix"] + "." + t.Name()) {
			findings, writable := db.checkTarget(ctx, subject, t.Target, []string{"SELECT", "INSERT", "UPDATE", "DELETE"})
			found, usable = append(found, findings...), usable && writable
		}
	}
	if state.Doubt() != "" && len(state.Tables) > 0 {
		found = append(found, warned(subject, "readers may see a state that the source never had: "+state.Doubt()))
	}
	if !usable {
		return append(found, skipped(subject, "its tables are not tried until they can be written"))
	}
	return append(found, db.rehearse(ctx, m, p, fmt.Sprintf("the role may write its %d tables, which have the source's keys", len(state.Tables))))
}
