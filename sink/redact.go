package sink

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// conditions put the usual causes of a refusal into words, by SQLSTATE or by its class.
var conditions = map[string]string{
	pgerrcode.NotNullViolation:                       "a value is missing",
	pgerrcode.ForeignKeyViolation:                    "a foreign key is violated",
	pgerrcode.UniqueViolation:                        "a key is a duplicate",
	pgerrcode.CheckViolation:                         "a check fails, or no partition takes the row",
	pgerrcode.StringDataRightTruncationDataException: "a value is too long",
	pgerrcode.NumericValueOutOfRange:                 "a number is out of range",
	pgerrcode.DivisionByZero:                         "division by zero",
	pgerrcode.UntranslatableCharacter:                "the database's encoding lacks a character",
	pgerrcode.InsufficientPrivilege:                  "permission denied",
	pgerrcode.UndefinedTable:                         "a table does not exist",
	pgerrcode.SyntaxError:                            "syntax error",
	"22":                                             "a value is invalid",
	"23":                                             "a constraint is violated",
	"P0":                                             "a function raised an error",
}

// describeRefusal uses only those fields of a server's error that cannot hold a value.
func describeRefusal(err *pgconn.PgError) string {
	return fmt.Sprintf("%s (SQLSTATE %s)", conditionOf(err), err.Code)
}

func conditionOf(err *pgconn.PgError) string {
	text := "the server refused a row"
	if condition, known := conditions[err.Code]; known {
		text = condition
	} else if condition, known := conditions[err.Code[:2]]; known {
		text = condition
	}
	for _, part := range [][2]string{{"table", err.TableName}, {"column", err.ColumnName}, {"constraint", err.ConstraintName}} {
		if part[1] != "" {
			text += fmt.Sprintf(", %s %s", part[0], part[1])
		}
	}
	return text
}

// withoutRows is an error of a statement that had no rows, and so cannot quote one.
type withoutRows struct{ error }

func (r withoutRows) Unwrap() error { return r.error }

// The server names a missing object only in its message, so the functions below must read that.

// quotedText matches what a message quotes, in any language of the server's.
var quotedText = regexp.MustCompile(`["«»„“”「][^"«»„“”」]*["«»“”」]`)

// redact removes what may be a row's data from a server's error, unless values may be shown.
func (w *Writer) redact(ctx context.Context, err error) error {
	server, fromServer := errors.AsType[*pgconn.PgError](err)
	if _, safe := errors.AsType[withoutRows](err); safe || !fromServer || w.options.ShowValues {
		return err
	}
	server.Detail, server.Hint, server.Where, server.InternalQuery = "", "", "", ""
	message := server.Message
	switch raised := strings.HasPrefix(server.File, "pl") && !hasConfigState(server) || isRaised(server); {
	case raised || server.Code == pgerrcode.SyntaxError:
		message = conditionOf(server)
	case hasConfigState(server):
		for _, name := range w.unknownNames(ctx, message) {
			message = strings.ReplaceAll(message, name, "<redacted>")
		}
	case rowError(server) != nil:
		message = conditionOf(server)
	}
	if message == server.Message {
		return err
	}
	server.Message = message
	return server
}

const findUnknownWords = `
SELECT word FROM unnest($1::text[]) AS word
WHERE NOT EXISTS (SELECT FROM pg_catalog.pg_class WHERE relname = word)
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = word)
  AND NOT EXISTS (SELECT FROM (SELECT $2::text UNION ALL SELECT prosrc FROM pg_catalog.pg_proc WHERE oid >= 16384) AS sql (text)
                  WHERE text ~* ($$\m$$ || word || $$\M$$))`

var word = regexp.MustCompile(`[\pL\pN_]+`)

// unknownNames returns what a message quotes that is neither in the catalog nor in
// the user's SQL, and so may have come from a row.
func (w *Writer) unknownNames(ctx context.Context, message string) []string {
	var names []string
	for _, quoted := range quotedText.FindAllString(message, -1) {
		if name := strings.Trim(quoted, "\"«»„“”「」 \u00a0"); name != "" {
			names = append(names, name)
		}
	}
	if len(names) == 0 || w.tx.Conn().PgConn().TxStatus() != 'T' {
		return names
	}
	rows, _ := w.tx.Query(ctx, findUnknownWords, word.FindAllString(strings.Join(names, " "), -1), w.usersSQL())
	unknown, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return names
	}
	return slices.DeleteFunc(names, func(name string) bool {
		return !slices.ContainsFunc(word.FindAllString(name, -1), func(part string) bool { return slices.Contains(unknown, part) })
	})
}

// usersSQL returns the SQL that the load's spec and the table's defaults hold.
func (l *Layout) usersSQL() string {
	parts := []string{l.method.Where, l.method.Transform}
	for _, c := range l.computed {
		parts = append(parts, c.sql)
	}
	for _, c := range l.table.Columns {
		parts = append(parts, c.Name, c.defaultSQL)
	}
	return strings.Join(parts, "\n")
}
