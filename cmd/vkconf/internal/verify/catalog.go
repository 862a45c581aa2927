package verify

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/sqlscan"
	"github.com/vkconf/vkconf/loadspec"
)

// relation is a table as the catalog has it. Its OID is 0 if there is none.
type relation struct {
	OID                             uint32
	Ordinary, Readable, RowSecurity bool
	// HasChildren is true of inheritance, and not of partitions or a hypertable's chunks.
	HasChildren           bool
	PartitionKey          string
	HasRules, HasTriggers bool
	BeforeTriggers        []trigger
	// CascadesIn names a foreign key by which another table changes its rows, and CascadesOut one by which its deletions change another's.
	CascadesIn, CascadesOut string

	Columns            []catalogColumn
	Checks, UniqueKeys []constraint
}

type trigger struct {
	Name                string
	OnInsert, OnReplica bool
}

type catalogColumn struct {
	Name, Type, Default                  string
	Generated, AlwaysIdentity, HasBinary bool
}

type constraint struct {
	SQL     string
	Columns []string
	Primary bool
}

//go:embed describe.sql
var describeSQL string

func describe(ctx context.Context, tx pgx.Tx, name loadspec.Table) (r relation, err error) {
	if err = tx.QueryRow(ctx, describeSQL, name.Schema, name.Name).Scan(&r); errors.Is(err, pgx.ErrNoRows) {
		return r, nil
	}
	return r, err
}

// obstacle says why not all of a table's rows can be seen, if so.
func (r *relation) obstacle() error {
	switch {
	case r.OID == 0:
		return errors.New("the table does not exist")
	case !r.Ordinary:
		return errors.New("it is not an ordinary table")
	case !r.Readable:
		return errors.New("this role may not SELECT from the table")
	case r.RowSecurity:
		return errors.New("row-level security may hide some; run this as the table's owner, or as a role with BYPASSRLS")
	}
	return nil
}

func (t *table) checkUnaltered(ctx context.Context, tx pgx.Tx) error {
	now, err := describe(ctx, tx, t.name)
	if err == nil && !reflect.DeepEqual(now, t.relation) {
		return fmt.Errorf("table %s: %w", t.name, errChanged)
	}
	return err
}

// varyingWords read a table, the clock or the session, and are not found as volatile functions.
var varyingWords = []string{
	"select", "table", "current_date", "current_time", "current_timestamp", "localtime", "localtimestamp",
	"current_user", "session_user", "current_role", "current_catalog", "current_schema",
}

// Of the built-in functions that are only stable, the others depend on settings that the load had too.
const selectVaryingFunction = `
SELECT EXISTS (SELECT FROM pg_proc WHERE proname = ANY ($1::text[]) AND (provolatile = 'v' OR provolatile = 's' AND (
    oid >= 16384 OR pronargs = 0 OR proname IN ('age', 'current_setting'))))`

// varies reports whether some SQL may give another value than it gave the load.
func varies(ctx context.Context, tx pgx.Tx, sql string) (found bool, err error) {
	var functions []string
	tokens := sqlscan.All(sql)
	for i, token := range tokens {
		switch {
		case token.Kind == sqlscan.Word && slices.Contains(varyingWords, token.Value):
			return true, nil
		case (token.Kind == sqlscan.Word || token.Kind == sqlscan.Name) && tokens[i+1].Is("("):
			functions = append(functions, token.Value)
		}
	}
	if len(functions) > 0 {
		err = tx.QueryRow(ctx, selectVaryingFunction, functions).Scan(&found)
	}
	return found, err
}
