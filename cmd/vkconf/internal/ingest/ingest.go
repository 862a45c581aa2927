// Package ingest goes from a topic to a running pipeline. It samples the topic,
// works out its format and a table for it, and plans the very commands that a
// user could have typed, so that a dry run and a real one cannot differ.
package ingest

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/loadspec"
)

// Options say what to ingest. One of Topic and Pattern is given.
type Options struct {
	Brokers, Topic, Pattern string
	// Table takes all the topics. Without it each has its own, which TableFormat may name.
	Table, TableFormat string
	RegistryURL        string
	// Microbatch and LoadSpec are those tools' flags, by name. The flag load-spec is among the first.
	Microbatch, LoadSpec map[string]string
	// Registries are the process's client settings for each schema registry.
	Registries []map[string]string
}

// Step is a statement, or else a tool's --create.
type Step struct {
	SQL    string
	Object *admin.Object
	Flags  map[string]string
}

// Plan is what is missing for the topics to be loaded.
type Plan struct {
	Steps []Step
	// Microbatches names those that load the topics, new or not.
	Microbatches []string
	// Skipped is set if a topic of the pattern has messages, and could be given no pipeline.
	Skipped error

	created     []string // the new ones among Microbatches
	made, notes []string
}

// DryRun returns the plan, and changes nothing.
func DryRun(ctx context.Context, a *admin.Admin, o Options) (*Plan, error) {
	plan, err := newPlan(ctx, a, o)
	if err == nil {
		plan.tell(a)
	}
	return plan, err
}

// SetUp carries the plan out in one transaction, and prints what it made.
func SetUp(ctx context.Context, a *admin.Admin, o Options) (*Plan, error) {
	plan, err := newPlan(ctx, a, o)
	for err == nil {
		failure := plan.apply(ctx, a)
		if failure == nil {
			_, err = fmt.Fprint(a.Out, strings.Join(plan.made, ""))
			plan.tell(a)
			return plan, err
		}
		// Another ingest may have made some of it meanwhile.
		steps := len(plan.Steps)
		if plan, err = newPlan(ctx, a, o); err != nil || len(plan.Steps) >= steps {
			err = failure
		}
	}
	return nil, err
}

func (p *Plan) tell(a *admin.Admin) {
	for _, note := range p.notes {
		a.Note(note)
	}
}

func (p *Plan) apply(ctx context.Context, a *admin.Admin) error {
	if len(p.Steps) == 0 {
		return nil
	}
	return a.Atomically(ctx, func(a *admin.Admin, tx pgx.Tx) error {
		// Two set-ups that took their locks in different orders could deadlock.
		if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock(hashtextextended('vkconf ingest', 0))"); err != nil {
			return err
		}
		for _, step := range p.Steps {
			if step.Object != nil {
				if err := a.Do(ctx, step.Object, admin.Request{Action: admin.Create, Flags: step.Flags, Validation: "ERROR"}); err != nil {
					return err
				}
			} else if _, err := tx.Exec(ctx, step.SQL); err != nil {
				statement, _, _ := strings.Cut(step.SQL, " (")
				return fmt.Errorf("%s: %w\nnothing was changed; --dry-run prints the statement, for whoever may run it", statement, err)
			}
		}
		return nil
	})
}

// draft is one microbatch that is asked for.
type draft struct {
	name string
	// source is the topic or, if isPattern, the pattern that topics match.
	source    string
	isPattern bool
	topics    []string
	// table has no schema until it is placed. tableGiven is false if it is only named after the topic.
	table      loadspec.Table
	tableGiven bool
}

// unreadable is a topic's own fault, which need not stop the others of a pattern.
type unreadable struct{ error }

func (u unreadable) Unwrap() error { return u.error }

func newPlan(ctx context.Context, a *admin.Admin, o Options) (*Plan, error) {
	p := &planner{Admin: a, Options: o}
	if err := p.readFlags(); err != nil {
		return nil, err
	}
	if err := p.readConfig(ctx); err != nil {
		return nil, err
	}
	if err := p.connect(); err != nil {
		return nil, err
	}
	defer p.cluster.Close()
	if err := a.DB.QueryRow(ctx, "SELECT current_setting('TimeZone')").Scan(&p.zone); err != nil {
		return nil, err
	}
	pipelines, err := p.pipelines(ctx)
	if err != nil {
		return nil, err
	}
	for _, wanted := range pipelines {
		err := p.add(ctx, wanted)
		if _, own := errors.AsType[unreadable](err); own && len(pipelines) > 1 {
			p.plan.notes = append(p.plan.notes, fmt.Sprintf("warning: topic %s is left out: %v", wanted.source, err))
			if !errors.Is(err, errEmpty) {
				p.plan.Skipped = fmt.Errorf("topic %s was left out", wanted.source)
			}
		} else if err != nil {
			return nil, fmt.Errorf("topic %s: %w", wanted.source, err)
		}
	}
	if len(p.plan.Microbatches) == 0 {
		p.plan.tell(a)
		return nil, errors.New("no topic of the pattern can be loaded")
	}
	if others := len(p.config.microbatches) + len(p.plan.created) - len(p.plan.Microbatches); others > 0 {
		p.plan.notes = append(p.plan.notes, fmt.Sprintf("The scheduler also runs the other microbatches of schema %s (%d).", a.Schema, others))
	}
	return &p.plan, nil
}
