// Package apply keeps a config schema and a YAML file alike: it dumps the one as the other, and applies the other to the one.
//
// Both are read into the same model, which has an object for each row of the config tables. The file's
// objects are matched with the stored ones, and compared key by key. The differences are then written,
// checked and committed in one transaction; a dry run does the same, and rolls back.
package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/setup"
	"github.com/vkconf/vkconf/internal/flagvalue"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// Options say how to apply a file.
type Options struct {
	DryRun, Prune, JSON bool
	// Force names the pipelines for which a change is made although it could load messages twice, or skip some.
	Force []string
	// Validation is ERROR, WARN or SKIP.
	Validation string
}

// ErrPending is the outcome of a dry run that found something to change.
var ErrPending = errors.New("the database differs from the file; this was a dry run, so nothing was changed")

// run is one application of a file.
type run struct {
	Options
	env    *setup.Env
	tx     pgx.Tx
	editor pipeline.Editor

	file     *File
	stored   *stored
	progress []*schema.Progress
	// removed and outside are the stored objects that the file lacks: those that go, and those that stay.
	removed, outside []*object
	connections      map[*object]connection

	createsSchema, autoSync, compared, failedValidation bool
}

// Apply makes a config schema what a file says, or changes nothing. A file can be applied only once.
func Apply(ctx context.Context, env *setup.Env, file *File, options Options) (err error) {
	if options.Validation, err = flagvalue.OneOf("ERROR", warn, skip)(options.Validation); err != nil {
		return output.Usagef("--validation-type: %w", err)
	}
	r := &run{Options: options, env: env, file: file, connections: map[*object]connection{}}
	defer func() {
		for _, c := range r.connections {
			if c.Env != nil {
				c.Close()
			}
		}
	}()
	var plan []change
	// The lock that this takes comes before the config is read, so a second apply sees all of the first.
	err = env.Transact(ctx, func(tx pgx.Tx, editor pipeline.Editor) error {
		if r.tx, r.editor = tx, editor; r.Validation == skip {
			r.editor.Connect = nil
		}
		failure := r.apply(ctx)
		if r.compared {
			plan = r.plan()
		}
		switch err := errors.Join(failure, printPlan(env.Out, plan, r.JSON)); {
		case err != nil && r.failedValidation:
			return fmt.Errorf("%w\nNothing was changed. To save what fails validation anyway, add --validation-type WARN", err)
		case err != nil:
			return fmt.Errorf("%w\nNothing was changed", err)
		case r.DryRun && len(plan) > 0:
			return ErrPending
		default:
			return nil
		}
	})
	if err == nil || errors.Is(err, ErrPending) {
		r.noteOutside()
	}
	if err == nil && len(plan) == 0 {
		env.Note("Nothing to change.")
	} else if err == nil {
		env.Note("Applied.")
	}
	return err
}

func (r *run) noteOutside() {
	var list []string
	for _, old := range slices.Backward(r.outside) {
		list = append(list, old.String())
	}
	if len(list) > 0 {
		r.env.Note("Not in the file, and deleted only with --prune: " + strings.Join(list, ", ") + ".")
	}
}

func (r *run) inSchema(ctx context.Context, work func(pgx.Tx) error) error {
	return r.env.Schema.Transact(ctx, schema.Nested(r.tx), work)
}

func (r *run) apply(ctx context.Context) error {
	if err := r.read(ctx); err != nil {
		return err
	}
	if r.match(); r.file.err() != nil {
		return r.file.err()
	}
	r.compare()
	if r.compared = true; len(r.plan()) == 0 {
		return nil
	}

	err := r.inSchema(ctx, func(tx pgx.Tx) (err error) {
		r.progress, err = schema.ReadProgress(ctx, tx)
		return err
	})
	if err = errors.Join(err, r.guardRemovals()); err != nil {
		return err
	}
	var busyGroups []func()
	if r.Validation != skip {
		r.checkKafka(ctx)
		busyGroups = r.checkGroups(ctx)
	}
	if r.guardClusters(ctx); r.file.err() != nil {
		return r.file.err()
	}

	if err := r.inSchema(ctx, func(tx pgx.Tx) error { return r.write(ctx, tx) }); err != nil {
		return err
	}
	if r.Validation != skip {
		err = r.checkTables(ctx)
	}
	// These come last, so that a dry run before a cut-over shows all other mistakes too.
	for _, report := range busyGroups {
		report()
	}
	return errors.Join(err, r.file.err())
}

func (r *run) read(ctx context.Context) error {
	if err := r.placeTables(ctx); err != nil {
		return err
	}
	read := func(tx pgx.Tx) (err error) {
		r.stored, err = readStored(ctx, tx, r.file.format)
		return err
	}
	err := r.inSchema(ctx, read)
	if r.createsSchema = errors.Is(err, schema.ErrNotFound); r.createsSchema {
		return r.env.Schema.Create(ctx, schema.Nested(r.tx), read)
	}
	return err
}
