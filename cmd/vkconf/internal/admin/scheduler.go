package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/flagvalue"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// Scheduler is the config schema itself, with its one row of settings.
func Scheduler() *Object {
	return &Object{
		Tool:    "scheduler",
		Summary: "Create, set up, upgrade or drop a config schema",
		Example: `vkconf scheduler --create --conf kafka.props --frame-duration 00:00:30 --operator loader
vkconf scheduler --update --conf kafka.props --history-retention '30 days'`,
		table: schema.Settings,
		Fields: []Field{
			{Flag: "frame-duration", Help: "the maximum `TIME` that a batch lasts, and the span of a history row (default 00:00:10)",
				On: write, column: "frame_duration", parse: flagvalue.Interval, allowed: "from 100 milliseconds to 24 hours"},
			{Flag: "auto-sync", Help: "`TRUE|FALSE`: load new partitions as they appear (default TRUE)",
				On: write, column: "auto_sync", parse: flagvalue.Boolean},
			{Flag: "pushback-policy", Help: "`FLAT|LINEAR|EXPONENTIAL`: how the delay between retries grows (default LINEAR)",
				On: write, column: "pushback_policy", parse: flagvalue.OneOf("FLAT", "LINEAR", "EXPONENTIAL")},
			{Flag: "pushback-max-count", Help: "the delay stops growing after `N` failures; retries never stop (default 5)",
				On: write, column: "pushback_max_count", parse: flagvalue.Integer(32), allowed: "0 or more"},
			{Flag: "consumer-group-id", Help: "the Kafka consumer `GROUP` that offsets are copied to; '' is none (default: one for each microbatch)",
				On: write, column: "consumer_group_id"},
			{Flag: "message-max-bytes", Help: "reject a message of more than `N` bytes (default 25165824)",
				On: write, column: "message_max_bytes", parse: flagvalue.Integer(32), allowed: pipeline.MessageSizeRange},
			{Flag: "history-retention", Help: "keep history and events for this `TIME` (default 7 days)",
				On: write, column: "history_retention", parse: flagvalue.Interval, allowed: "more than 0"},
			{Flag: "history-merge-after", Help: "merge history that is older than this `TIME` into one row for each partition and hour (default 1 hour)",
				On: write, column: "history_merge_after", parse: flagvalue.Interval, allowed: "10 minutes or more"},
			{Flag: "scale-out", Help: "`TRUE|FALSE`: whether all instances load, each its own partitions (default FALSE: only the leader loads)",
				On: write, column: "scale_out", parse: flagvalue.Boolean},
			{Flag: "operator", Help: "the same as --add-operator `ROLES`", On: write, List: true},
			{Flag: "add-operator", Help: "let these `ROLES` configure and launch the scheduler; they get no rights on targets", On: write, List: true},
			{Flag: "remove-operator", Help: "revoke that from these `ROLES`", On: Update, List: true},
			{Flag: "add-reader", Help: "let these `ROLES` read the status, events and history, but no load spec or reject", On: write, List: true},
			{Flag: "remove-reader", Help: "revoke that from these `ROLES`", On: Update, List: true},
			{Flag: "config-refresh", Help: "`TIME`; stored, with no effect: changes apply within a second",
				On: write, column: "config_refresh", parse: flagvalue.Interval},
			{Flag: "new-source-policy", Help: "`FAIR|START|END`; stored, with no effect",
				On: write, column: "new_source_policy", parse: flagvalue.OneOf("FAIR", "START", "END")},
			{Flag: "resource-pool", Help: "`NAME`; stored, with no effect", On: write, column: "resource_pool", optional: true},
			{Flag: "eof-timeout-ms", Help: "`N`; stored, with no effect", On: write, column: "eof_timeout_ms", parse: flagvalue.Integer(32), optional: true},
		},
		listing: listing{
			columns: `version, frame_duration, resource_pool, config_refresh, new_source_policy, pushback_policy,
       pushback_max_count, auto_sync, consumer_group_id, eof_timeout_ms, message_max_bytes, history_retention, scale_out,
       history_merge_after`,
			from:  "stream_scheduler",
			order: "version",
		},
	}
}

func (e *edit) runOnScheduler(ctx context.Context) error {
	configure := func(tx pgx.Tx) error {
		if err := schema.Settings.Update(ctx, tx, 0, e.columns); err != nil {
			return err
		}
		return e.changeOperators(ctx, tx)
	}
	switch e.action {
	case Create:
		return e.Schema.Create(ctx, e.DB, configure)
	case Delete:
		return e.dropScheduler(ctx)
	default:
		return e.transact(ctx, configure)
	}
}

func (e *edit) dropScheduler(ctx context.Context) error {
	kept, err := e.Schema.Drop(ctx, e.DB)
	if errors.Is(err, schema.ErrRunning) {
		e.Note("Stopping the scheduler first.")
		if err := e.Shutdown(ctx, ""); err != nil {
			return err
		}
		kept, err = e.Schema.Drop(ctx, e.DB)
	}
	for _, table := range kept {
		e.Note(fmt.Sprintf("Rejected records are kept in table %s. Drop it once you no longer need them.", table))
	}
	return err
}

func (e *edit) changeOperators(ctx context.Context, tx pgx.Tx) error {
	for _, change := range []struct{ flag, function string }{
		{"remove-operator", "remove_operator"}, {"operator", "add_operator"}, {"add-operator", "add_operator"},
		{"remove-reader", "remove_reader"}, {"add-reader", "add_reader"},
	} {
		for _, text := range flagvalue.Split(e.values[change.flag]) {
			role, err := loadspec.ParseName(text)
			if err != nil {
				return output.Usagef("--%s: %w", change.flag, err)
			}
			if err := e.callForRole(ctx, tx, change.function, role); err != nil {
				return fmt.Errorf("--%s: %w", change.flag, err)
			}
		}
	}
	return nil
}

func (e *edit) callForRole(ctx context.Context, tx pgx.Tx, function, role string) error {
	// To anyone else, GRANT and REVOKE give only a warning, and do nothing.
	var owns bool
	err := tx.QueryRow(ctx, "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = 'stream_scheduler'::regclass").Scan(&owns)
	if err != nil {
		return err
	}
	if !owns {
		return fmt.Errorf("only the owner of the tables in schema %s can change its operators and readers", e.Schema)
	}
	_, err = tx.Exec(ctx, "SELECT "+function+"($1::text::regrole)", pg.Name(role))
	if pg.Code(err) == pgerrcode.UndefinedObject {
		return fmt.Errorf("there is no role %s; make it with CREATE ROLE first", role)
	}
	if err != nil || function != "remove_operator" {
		return err
	}
	var warning *string
	if err = tx.QueryRow(ctx, "SELECT _still_readable($1::text::regrole)", pg.Name(role)).Scan(&warning); warning != nil {
		e.Warn(*warning)
	}
	return err
}
