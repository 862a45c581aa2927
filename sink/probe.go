package sink

import (
	"context"
	"fmt"
	"maps"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vkconf/vkconf/internal/pg"
)

// probeLoop raises VK000 to undo whatever a statement that succeeded has done.
const probeLoop = `
#variable_conflict use_column
DECLARE
	vkconf_case record;
	vkconf_detail text; vkconf_schema text; vkconf_table text; vkconf_constraint text; vkconf_column text;
BEGIN
	FOR vkconf_case IN %s LOOP
		BEGIN
			%s;
			RAISE SQLSTATE 'VK000';
		EXCEPTION
			WHEN SQLSTATE 'VK000' THEN NULL;
			WHEN OTHERS OR assert_failure THEN
				GET STACKED DIAGNOSTICS vkconf_detail = pg_exception_detail, vkconf_schema = schema_name,
					vkconf_table = table_name, vkconf_constraint = constraint_name, vkconf_column = column_name;
				INSERT INTO %s VALUES (vkconf_case.numbers, SQLSTATE, SQLERRM, vkconf_detail,
					ARRAY[vkconf_schema, vkconf_table, vkconf_constraint, vkconf_column]);
		END;
	END LOOP;
END`

// probe tries a statement for each row of the query cases, which it sees as
// vkconf_case, and returns the errors by the chunk rows in the case's numbers.
// Looping in the server saves three round trips and a line in its log for each.
func (w *Writer) probe(ctx context.Context, cases, statement string) (map[int]*pgconn.PgError, error) {
	if _, err := w.execOne(ctx, "DO "+pg.Literal(fmt.Sprintf(probeLoop, cases, statement, findings.name))); err != nil {
		return nil, err
	}
	refused := map[int]*pgconn.PgError{}
	var numbers []int
	var code, message, detail string
	var names [4]string
	rows, _ := w.tx.Query(ctx, "DELETE FROM "+findings.name+" RETURNING *")
	_, err := pgx.ForEachRow(rows, []any{&numbers, &code, &message, &detail, &names}, func() error {
		refusal := &pgconn.PgError{Severity: "ERROR", Code: code, Message: message, Detail: detail,
			SchemaName: names[0], TableName: names[1], ConstraintName: names[2], ColumnName: names[3]}
		switch {
		case code == pgerrcode.InsufficientPrivilege:
			return nil // only sending the row alone shows whether it is the cause
		case rowError(refusal) == nil:
			return refusal
		}
		for _, row := range numbers {
			refused[row] = refusal
		}
		return nil
	})
	return refused, err
}

// probedRow is the condition that picks the row that a loop is at.
const probedRow = "ctid = vkconf_case.place"

// probeRows tries a statement for each of some staged rows.
func (w *Writer) probeRows(ctx context.Context, rows []int, statement string) (map[int]*pgconn.PgError, error) {
	refused, err := w.probe(ctx, "SELECT ARRAY[n] AS numbers, ctid AS place FROM "+w.stage.name+" WHERE "+among("n", rows), statement)
	// Only sending the row alone shows whether it is the cause of these.
	maps.DeleteFunc(refused, func(_ int, refusal *pgconn.PgError) bool { return hasConfigState(refusal) })
	return refused, err
}
