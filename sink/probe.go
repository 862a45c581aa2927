package sink

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vkconf/vkconf/internal/pg"
)

// A DO block takes no parameters and returns nothing, so it reads one cursor and opens another.
const loopBlock = `
#variable_conflict use_column
DECLARE
	vkconf_cases refcursor := 'vkconf_cases';
	vkconf_result refcursor := 'vkconf_result';
	vkconf_findings json[] := '{}';
	vkconf_detail text; vkconf_schema text; vkconf_table text; vkconf_constraint text; vkconf_column text;
BEGIN
	%s;
	OPEN vkconf_result FOR SELECT unnest(vkconf_findings);
END`

// undoTrial ends a statement that has succeeded in a block of its own, and undoes what it did.
const undoTrial = `RAISE SQLSTATE 'VK000';
		EXCEPTION WHEN SQLSTATE 'VK000' THEN NULL;
		WHEN OTHERS OR assert_failure THEN`

// finding is what a loop says of some rows: a server's error, or a code of the loop's own.
type finding struct {
	Rows []int
	pgconn.PgError
}

// noteCode returns the statement of a loop that adds a finding.
func noteCode(rows, code string) string {
	return fmt.Sprintf("vkconf_findings[cardinality(vkconf_findings) + 1] := json_build_object('Rows', %s, 'Code', %s)", rows, code)
}

// noteError is noteCode for the error that is being handled.
func noteError(rows string) string {
	return `GET STACKED DIAGNOSTICS vkconf_detail = pg_exception_detail, vkconf_schema = schema_name,
				vkconf_table = table_name, vkconf_constraint = constraint_name, vkconf_column = column_name;
			` + noteCode(rows, `SQLSTATE, 'Message', SQLERRM, 'Detail', vkconf_detail,
				'SchemaName', vkconf_schema, 'TableName', vkconf_table, 'ConstraintName', vkconf_constraint, 'ColumnName', vkconf_column`)
}

// loop runs PL/pgSQL that fetches the rows of a query from vkconf_cases, and returns its findings.
// Looping in the server saves round trips, and a line in its log for each error.
func (w *Writer) loop(ctx context.Context, cases relation, body string) ([]finding, error) {
	if _, err := w.run(ctx, "DECLARE vkconf_cases SCROLL CURSOR FOR "+cases.sql, cases, nil); err != nil {
		return nil, err
	}
	if err := w.exec(ctx, "DO "+pg.Literal(fmt.Sprintf(loopBlock, body))); err != nil {
		return nil, err
	}
	results, err := w.tx.Conn().PgConn().Exec(ctx, "FETCH ALL vkconf_result; CLOSE vkconf_result; CLOSE vkconf_cases").ReadAll()
	if err != nil {
		return nil, err
	}
	findings := make([]finding, len(results[0].Rows))
	for i, row := range results[0].Rows {
		findings[i].Severity = "ERROR"
		if err := json.Unmarshal(row[0], &findings[i]); err != nil {
			return nil, err
		}
	}
	return findings, nil
}

const probeLoop = `DECLARE vkconf_case record; BEGIN LOOP
		FETCH vkconf_cases INTO vkconf_case;
		EXIT WHEN NOT FOUND;
		BEGIN
			%s;
			%s
			%s;
		END;
	END LOOP; END`

// probe tries and undoes a statement for each row of a query, which it sees
// as vkconf_case. It returns the errors by the numbers in the case's vkconf_rows.
func (w *Writer) probe(ctx context.Context, cases relation, statement string) (map[int]*pgconn.PgError, error) {
	findings, err := w.loop(ctx, cases, fmt.Sprintf(probeLoop, statement, undoTrial, noteError("vkconf_case.vkconf_rows")))
	refused := map[int]*pgconn.PgError{}
	for i := range findings {
		switch refusal := &findings[i].PgError; {
		case refusal.Code == pgerrcode.InsufficientPrivilege: // only sending the row alone shows whether it is the cause
		case rowError(refusal) == nil:
			return nil, refusal
		default:
			for _, row := range findings[i].Rows {
				refused[row] = refusal
			}
		}
	}
	return refused, err
}
