package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/internal/registry"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/sink"
)

const scratchDeletions = "pg_temp.vkconf_deletions"

// createScratch makes a table that takes values as the target does. It has no trigger, foreign key or partition,
// and runs no default or expression that varies, so nothing outside it changes: not even a sequence.
func (a *audit) createScratch(ctx context.Context, tx pgx.Tx, t *table) error {
	target, err := sink.Describe(ctx, tx, t.name)
	if err != nil {
		return err
	}
	for _, c := range target.Columns {
		t.column(c.Name).defaultVaries = c.DefaultVaries()
	}
	if err := t.chooseKey(target); err != nil {
		return err
	}
	statements := []string{fmt.Sprintf("CREATE TEMPORARY TABLE %s (LIKE %s INCLUDING DEFAULTS INCLUDING GENERATED INCLUDING COMMENTS)", t.scratchSQL(), t.sql())}
	if target.HoldsEveryField {
		statements = append(statements, "COMMENT ON TABLE "+t.scratchSQL()+" IS "+pg.Literal(sink.TableMark))
	}
	if i := slices.IndexFunc(t.UniqueKeys, func(k constraint) bool { return isSameSet(k.Columns, t.key) }); i >= 0 {
		statements = append(statements, "CREATE UNIQUE INDEX ON "+t.scratchSQL()+t.UniqueKeys[i].SQL)
	}
	if t.mirrored == nil {
		more, err := a.adaptLoad(ctx, tx, t)
		if err != nil {
			return err
		}
		statements = append(statements, more...)
	}
	if _, err := tx.Exec(ctx, strings.Join(append(statements, t.loosenColumns()...), ";\n")); err != nil || t.mirrored != nil || t.unchecked != nil {
		return err
	}
	return a.findPosition(ctx, tx, t)
}

func (t *table) chooseKey(target *sink.Table) (err error) {
	switch {
	case t.mirrored != nil && len(t.mirrored.Key) > 0:
		t.key, err = target.KeyOf(t.mirrored.Key)
	case t.mirrored == nil && !t.appends():
		t.key, err = target.KeyOf(t.write.Key)
	}
	return err
}

func isSameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

func (c *column) varies() bool { return c.defaultVaries || c.expressionVaries }

func (t *table) alterScratch(format string, args ...any) string {
	return "ALTER TABLE " + t.scratchSQL() + " " + fmt.Sprintf(format, args...)
}

// loosenColumns keeps a default where the target has one, since that decides which fields a column takes.
// A mirror rejects nothing, so its scratch table need refuse nothing.
func (t *table) loosenColumns() (statements []string) {
	for _, c := range t.columns {
		if c.isLeftOut {
			statements = append(statements, t.alterScratch("DROP %s CASCADE", pg.Name(c.Name)))
			continue
		}
		if c.defaultVaries {
			statements = append(statements, t.alterScratch("ALTER %s SET DEFAULT CASE WHEN false THEN NULL::%s END", pg.Name(c.Name), c.Type))
		}
		if c.varies() || c.Generated || t.mirrored != nil || t.mayBeSetByTrigger() {
			statements = append(statements, t.alterScratch("ALTER %s DROP NOT NULL", pg.Name(c.Name)))
		}
	}
	return statements
}

func (t *table) mayBeSetByTrigger() bool { return len(t.BeforeTriggers) > 0 || t.HasRules }

// adaptLoad points the pipeline at the scratch table, and returns the statements that make what else it needs.
func (a *audit) adaptLoad(ctx context.Context, tx pgx.Tx, t *table) (statements []string, err error) {
	t.load = a.pipeline.Into(t.scratch.Table, loadspec.Table{})
	spec := t.load.Spec
	spec.Columns, spec.AbortOnError, spec.RejectMax, spec.Write.Key = slices.Clone(spec.Columns), false, 0, t.key
	spec.Write.MaxColumns = min(t.write.MaxColumns, 1) // it matches fields as --evolve does, and adds no column
	if err := t.muteVaryingSQL(ctx, tx); err != nil {
		return nil, err
	}
	format, err := parser.New(spec.Parser, registry.Opener(a.Registries))
	if err != nil {
		return nil, err
	}
	for _, c := range t.columns {
		c.isLeftOut = c.AlwaysIdentity && format.Positional() && len(spec.Columns) == 0 // it would take a field's place
	}
	for _, check := range t.Checks {
		unsteady, err := varies(ctx, tx, check.SQL)
		if err != nil {
			return nil, err
		}
		if !unsteady && !t.mayBeSetByTrigger() && !slices.ContainsFunc(check.Columns, func(name string) bool { return t.column(name) == nil || t.column(name).varies() }) {
			statements = append(statements, t.alterScratch("ADD CHECK (%s)", check.SQL))
		}
	}
	if t.dedupes() {
		statements = append(statements, createScratchIDs)
	}
	if t.appends() {
		return statements, nil
	}
	return append(statements, fmt.Sprintf("CREATE TEMPORARY TABLE %s (LIKE %s INCLUDING ALL)", scratchDeletions, pg.Name(string(a.Schema), "stream_deletions"))), nil
}

// muteVaryingSQL keeps the text, from which the load learns which fields to read, and has the server skip it.
func (t *table) muteVaryingSQL(ctx context.Context, tx pgx.Tx) (err error) {
	spec := t.load.Spec
	for i, item := range spec.Columns {
		c := t.column(item.Name)
		if c == nil || item.Expression == "" {
			continue
		}
		if c.expressionVaries, err = varies(ctx, tx, item.Expression); err != nil {
			return err
		}
		if !c.expressionVaries {
			continue
		}
		spec.Columns[i].Expression = "CASE WHEN false THEN (" + item.Expression + "\n) END"
		if slices.Contains(t.key, c.Name) || c == t.column(t.write.Version) {
			t.unchecked = fmt.Errorf("they are matched by column %s, whose expression may give another value each time", c.Name)
		}
	}
	if t.whereVaries, err = varies(ctx, tx, spec.Write.Where); t.whereVaries {
		spec.Write.Where = "true OR (" + spec.Write.Where + "\n)"
	}
	return err
}

// findPosition adds what the target lacks of the columns that name a missing append, or that date a keyed row.
func (a *audit) findPosition(ctx context.Context, tx pgx.Tx, t *table) error {
	plan, err := a.compile(ctx, tx, t)
	if err != nil {
		return err
	}
	spec := t.load.Spec
	find := func(name string, wanted bool) string {
		isTaken := t.column(name) != nil || slices.ContainsFunc(spec.Columns, func(c loadspec.Column) bool { return strings.EqualFold(c.Name, name) })
		if found := plan.ColumnHolding(name); found != "" || isTaken || !wanted || err != nil {
			return found
		}
		if _, err = tx.Exec(ctx, t.alterScratch("ADD %s %s", name, loader.FilledType(name))); len(spec.Columns) > 0 {
			spec.Columns = append(spec.Columns, loadspec.Column{Name: name})
		}
		return name
	}
	t.position = [3]string{find("kafka_topic", t.appends() && len(a.topics()) > 1), find("kafka_partition", t.appends()), find("kafka_offset", t.appends())}
	t.element = plan.ColumnHolding("kafka_element")
	if t.timestamp = find("kafka_timestamp", a.mayCrossPartitions(t)); t.column(t.timestamp) != nil && t.column(t.timestamp).Type != "timestamp with time zone" {
		t.timestamp = ""
	}
	return err
}
