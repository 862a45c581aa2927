package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
)

// Repairs counts the rows that a repair has written.
type Repairs struct {
	Inserted int64 `json:"inserted"`
	Updated  int64 `json:"updated"`
	Deleted  int64 `json:"deleted"`
}

// whyNotRepaired says why the rows of a group that nothing explains must be left, or returns "".
func (a *audit) whyNotRepaired(t *table, g *group) string {
	switch deletes := g.Problem == doubled || g.Problem == extra; {
	case t.otherWriter != "":
		return t.otherWriter + " writes the table too"
	case t.mirrored != nil && a.mayCrossPartitions(t):
		return "a later change may have been in another partition, and be gone"
	case deletes && t.CascadesOut != "" && t.mirrored == nil:
		return "foreign key " + t.CascadesOut + " would delete or change the rows that refer to them"
	case g.Problem == extra && !g.Deleted && !a.DeleteExtra:
		return "something else may have written them; if nothing does, add --delete-extra"
	case g.Problem == changed && !t.positioned && len(t.identity) == 0 && a.lacksPast(t):
		return "the table has no key or offsets to tell them from older rows"
	case g.Problem == missing:
		return a.whyNotInserted(t)
	}
	return ""
}

func (a *audit) whyNotInserted(t *table) string {
	for _, c := range t.columns {
		if c.expressionVaries {
			return "the expression of column " + c.Name + " may give another value now"
		}
		if len(t.key) > 0 && a.lacksPast(t) && !c.Generated && !c.defaultVaries && !t.isAlwaysGiven(c) {
			return "column " + c.Name + " may have had its value from a message that is gone"
		}
	}
	for i := range t.groups {
		g := &t.groups[i]
		stays := g.Explanation != "" && !t.positioned || g.Explanation == "" && g.Problem == extra && a.whyNotRepaired(t, g) != ""
		if len(t.identity) == 0 && g.Problem == extra && stays {
			return "they may be among the extra rows, with other values"
		}
	}
	return ""
}

// repair mends the rows that the report has shown, if they still differ once the replay is at the load's offsets.
//
// Unless the load only appends, the lock holds it up meanwhile: a row must not get an older value than the load has just given it.
// The weaker lock still keeps out a second repair. One table at a time is locked, so no mirror's batch can deadlock with it.
func (a *audit) repair(ctx context.Context, t *table) error {
	shown := []string{"false"}
	for _, f := range a.tableReport(t).Findings {
		if f.Repair != "" {
			shown = append(shown, fmt.Sprintf("problem = '%s' AND deleted = %t", f.group.Problem, f.group.Deleted))
		}
	}
	if len(shown) == 1 {
		return nil
	}
	if err := a.catchUp(ctx); err != nil {
		return err
	}
	mode := "SHARE ROW EXCLUSIVE"
	if t.appends() {
		mode = "SHARE UPDATE EXCLUSIVE"
	}
	lock := fmt.Sprintf("SET LOCAL lock_timeout = '10s'; LOCK TABLE %s IN %s MODE", t.rows(), mode)
	return a.inStep(ctx, lock, []*table{t}, func(tx pgx.Tx) error {
		if t.unchecked != nil {
			return t.unchecked
		}
		isShown := "explanation = '' AND (" + strings.Join(shown, " OR ") + ")"
		left := t.scratchSQL() + "_left"
		if _, err := tx.Exec(ctx, compareSettings); err != nil {
			return err
		}
		if err := a.findDifferences(ctx, tx, t, left, t.isAmong(t.differences()+" WHERE "+isShown)); err != nil {
			return err
		}
		return t.mend(ctx, tx, "(SELECT * FROM "+left+" WHERE "+isShown+") AS difference")
	})
}

// isAmong is true of the rows that some differences are about. A keyed row may have other values by now.
func (t *table) isAmong(differences string) string {
	if len(t.key) == 0 {
		return fmt.Sprintf("%s IN (SELECT unnest(ARRAY[stored_digest, expected_digest]) FROM %s)", digest(t.checked...), differences)
	}
	var aliases []string
	for i := range t.key {
		aliases = append(aliases, keyAlias(i))
	}
	return fmt.Sprintf("(%s) IN (SELECT %s FROM %s)", list(qualified(t.name.Name, t.key)), list(aliases), differences)
}

func (t *table) mend(ctx context.Context, tx pgx.Tx, differences string) error {
	if t.mirrored != nil && (t.HasTriggers || t.HasRules) { // as in the mirror's own batches
		if _, err := tx.Exec(ctx, "SET LOCAL session_replication_role = replica"); err != nil {
			return err
		}
	}
	var problems, columns []string
	err := tx.QueryRow(ctx, "SELECT array_agg(DISTINCT problem), array_agg(DISTINCT name) FILTER (WHERE name IS NOT NULL) FROM "+
		differences+" LEFT JOIN unnest(columns) AS name ON true").Scan(&problems, &columns)
	if err != nil {
		return err
	}
	const isStored = "stored.tableoid = difference.relation AND stored.ctid = difference.stored_place"
	withExpected := fmt.Sprintf("%s JOIN %s AS expected ON expected.ctid = difference.expected_place", differences, t.scratchSQL())
	for _, step := range []struct {
		needed bool
		sql    string
		count  *int64
	}{
		{
			slices.Contains(problems, string(doubled)) || slices.Contains(problems, string(extra)),
			fmt.Sprintf("DELETE FROM %s AS stored USING %s WHERE difference.problem IN ('doubled', 'extra') AND %s", t.rows(), differences, isStored), &t.repaired.Deleted,
		},
		{len(columns) > 0, fmt.Sprintf("UPDATE %s AS stored SET %s FROM %s WHERE %s", t.rows(), assignments(columns), withExpected, isStored), &t.repaired.Updated},
		{slices.Contains(problems, string(missing)), t.insert(withExpected + " WHERE difference.problem = 'missing' ORDER BY expected.ctid"), &t.repaired.Inserted},
	} {
		if !step.needed {
			continue
		}
		tag, err := tx.Exec(ctx, step.sql)
		if err != nil {
			return err
		}
		*step.count = tag.RowsAffected()
	}
	return nil
}

// assignments set only the columns that differ in each row.
func assignments(columns []string) string {
	var set []string
	for _, name := range columns {
		set = append(set, fmt.Sprintf("%[1]s = CASE WHEN %[2]s = ANY (difference.columns) THEN expected.%[1]s ELSE stored.%[1]s END", pg.Name(name), pg.Literal(name)))
	}
	return list(set)
}

// insert gives a default that varies to the rows that have no value of their own.
func (t *table) insert(from string) string {
	var names, values []string
	for _, c := range t.columns {
		value := pg.Name("expected", c.Name)
		switch defaults := c.defaultVaries && !t.isAlwaysGiven(c); {
		case c.Generated || c.isLeftOut || defaults && c.filled == 0:
			continue
		case defaults:
			value = fmt.Sprintf("coalesce(%s, (%s)::%s)", value, c.Default, c.Type)
		}
		names, values = append(names, pg.Name(c.Name)), append(values, value)
	}
	return fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s", t.sql(), list(names), list(values), from)
}
