// Package ingest goes from a topic to a running pipeline. It samples the topic,
// infers its format and a table for it, and makes a pipeline's definition.
// A dry run prints the same plan that a real run saves.
package ingest

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/setup"
	"github.com/vkconf/vkconf/pipeline"
)

// Env is where ingest works.
type Env = setup.Env

// Options say what to ingest. One of Topic and Pattern is given.
type Options struct {
	Brokers, Topic, Pattern string
	// Table takes all the topics. Without it each has its own, which TableFormat may name.
	Table, TableFormat string
	RegistryURL        string
	// PartitionBy is the partition key of a new table.
	PartitionBy string
	// Microbatch, LoadSpec and Cluster are names, which have defaults.
	Microbatch, LoadSpec, Cluster string
	Values                        pipeline.Values
	// Registries are the process's client settings for each schema registry.
	Registries []map[string]string
}

// Step is a statement, or else a new pipeline.
type Step struct {
	SQL    string
	Change pipeline.Change
	// Table is the pipeline's target, quoted for SQL.
	Table string
}

// Plan is what is missing for the topics to be loaded.
type Plan struct {
	Steps []Step
	setup.Pipelines

	made, notes []string
}

// DryRun returns the plan, and changes nothing.
func DryRun(ctx context.Context, env *Env, o Options) (*Plan, error) {
	plan, err := newPlan(ctx, env, o)
	if err == nil {
		plan.printNotes(env)
	}
	return plan, err
}

// SetUp carries the plan out in one transaction, and prints what it made.
func SetUp(ctx context.Context, env *Env, o Options) (*Plan, error) {
	plan, err := newPlan(ctx, env, o)
	for err == nil {
		failure := plan.apply(ctx, env)
		if failure == nil {
			_, err = fmt.Fprint(env.Out, strings.Join(plan.made, ""))
			plan.printNotes(env)
			return plan, err
		}
		// Another ingest may have made some of it meanwhile.
		steps := len(plan.Steps)
		if plan, err = newPlan(ctx, env, o); err != nil || len(plan.Steps) >= steps {
			err = failure
		}
	}
	return nil, err
}

func (p *Plan) printNotes(env *Env) {
	for _, note := range p.notes {
		env.Note(note)
	}
}

func (p *Plan) apply(ctx context.Context, env *Env) error {
	if len(p.Steps) == 0 {
		return nil
	}
	return env.Transact(ctx, func(tx pgx.Tx, editor pipeline.Editor) error {
		for _, step := range p.Steps {
			if step.SQL == "" {
				if err := editor.Save(ctx, tx, step.Change); err != nil {
					return fmt.Errorf("%w\nnothing was changed", err)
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
	// Its Table has no schema until it is placed.
	pipeline.Definition
	// topics are those that its source stands for now.
	topics []string
	// tableGiven is false if the table is only named after the topic.
	tableGiven bool
}

// unreadable is an error of one topic, which need not stop the others of a pattern.
type unreadable struct{ error }

func (u unreadable) Unwrap() error { return u.error }

func newPlan(ctx context.Context, env *Env, o Options) (*Plan, error) {
	p := &planner{Env: env, Options: o}
	if err := p.readFlags(); err != nil {
		return nil, err
	}
	var err error
	if p.catalog, err = pipeline.ReadCatalog(ctx, env.DB, env.Schema); err != nil {
		return nil, err
	}
	if err := p.connect(); err != nil {
		return nil, err
	}
	defer p.cluster.Close()
	if err := env.DB.QueryRow(ctx, "SELECT current_setting('TimeZone')").Scan(&p.zone); err != nil {
		return nil, err
	}
	pipelines, err := p.pipelines(ctx)
	if err != nil {
		return nil, err
	}
	for _, wanted := range pipelines {
		err := p.add(ctx, wanted)
		if _, own := errors.AsType[unreadable](err); own && len(pipelines) > 1 {
			p.plan.notes = append(p.plan.notes, fmt.Sprintf("warning: topic %s is left out: %v", wanted.Source, err))
			if !errors.Is(err, errEmpty) {
				p.plan.Skipped = fmt.Errorf("topic %s was left out", wanted.Source)
			}
		} else if err != nil {
			return nil, fmt.Errorf("topic %s: %w", wanted.Source, err)
		}
	}
	if len(p.plan.Microbatches) == 0 {
		p.plan.printNotes(env)
		return nil, errors.New("none of the topics can be loaded")
	}
	if others := len(p.catalog.Microbatches) + len(p.plan.Created) - len(p.plan.Microbatches); others > 0 {
		p.plan.notes = append(p.plan.notes, fmt.Sprintf("The scheduler also runs the other microbatches of schema %s (%d).", env.Schema, others))
	}
	return &p.plan, nil
}
