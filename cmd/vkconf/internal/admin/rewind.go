package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// RewindRequest asks for a microbatch to read its topics again from a time on.
type RewindRequest struct {
	Microbatch    string
	To            time.Time
	Allow         []string
	Execute, JSON bool
}

// Rewind prints what would be loaded twice and, if asked to, rewinds.
func (a *Admin) Rewind(ctx context.Context, r RewindRequest) error {
	rewind, err := a.lookUpRewind(ctx, r)
	if err != nil {
		return schema.Explain(err)
	}
	var plan []schema.RewoundPartition
	failure := a.transact(ctx, func(tx pgx.Tx) (err error) {
		if r.Execute {
			plan, err = rewind.CarryOut(ctx, tx, r.Allow)
		} else {
			plan, err = rewind.Plan(ctx, tx)
		}
		return err
	})
	if err := a.printRewind(plan, r.JSON); err != nil {
		return err
	}

	var risks []string
	var offsets int64
	for _, p := range plan {
		risks, offsets = append(risks, p.Risks...), offsets+p.LoadedTwice
	}
	flags := "--execute"
	if len(risks) > 0 {
		flags += " --allow " + strings.Join(slices.Compact(slices.Sorted(slices.Values(risks))), ",")
	}
	switch to := r.To.UTC().Format(time.RFC3339); {
	case failure != nil && slices.ContainsFunc(risks, func(risk string) bool { return !slices.Contains(r.Allow, risk) }):
		return fmt.Errorf("microbatch %s was not rewound; if you accept that effect, give %s", r.Microbatch, flags)
	case failure != nil:
		return schema.Explain(failure)
	case offsets == 0:
		a.Note(fmt.Sprintf("There is nothing to read again from %s on.", to))
	case r.Execute:
		a.Note(fmt.Sprintf("Rewound %s to %s.", r.Microbatch, to))
	default:
		a.Note(fmt.Sprintf("Nothing was changed. To rewind to %s, add %s", to, flags))
	}
	return nil
}

func (a *Admin) lookUpRewind(ctx context.Context, r RewindRequest) (rewind schema.Rewind, err error) {
	m, _, err := a.Schema.SnapshotByName(ctx, a.DB, r.Microbatch)
	if err != nil {
		return rewind, err
	}
	rewind = schema.Rewind{Microbatch: m.ID, To: r.To}
	if err := a.transact(ctx, func(tx pgx.Tx) error { return rewind.Check(ctx, tx) }); err != nil {
		return rewind, err
	}
	input, err := pipeline.ParseInput(m)
	if err != nil {
		return rewind, err
	}
	cluster, err := input.Connect(a.Kafka.Connect)
	if err != nil {
		return rewind, err
	}
	defer cluster.Close()
	rewind.Found, err = input.LookUpTime(ctx, cluster, r.To)
	return rewind, err
}

func (a *Admin) printRewind(plan []schema.RewoundPartition, asJSON bool) error {
	if asJSON || len(plan) == 0 {
		return output.JSONLines(a.Out, plan...)
	}
	rows := [][]string{{"TOPIC", "PARTITION", "NEXT OFFSET", "REWIND TO", "LOADED TWICE", "EFFECT"}}
	for _, p := range plan {
		rows = append(rows, []string{p.Topic, fmt.Sprint(p.Partition), fmt.Sprint(p.Next), fmt.Sprint(p.To), fmt.Sprint(p.LoadedTwice), p.Effect})
	}
	return output.Table(a.Out, rows)
}
