package fault

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

func TestCodesAndClasses(t *testing.T) {
	server := func(state string) error { return fmt.Errorf("loading: %w", &pgconn.PgError{Code: state}) }
	for _, c := range []struct {
		name  string
		err   error
		code  Code
		class Class
	}{
		{"nil", nil, "", Config},
		{"unmarked", io.EOF, ConfigError, Config},
		{"only a class", Mark(Transient, io.EOF), TransientError, Transient},
		{"wrapped", Errorf("key: %w", InvalidJSON.New("cut off")), InvalidJSON, Record},
		{"the outer code wins", InvalidKey.Errorf("key: %w", InvalidJSON.New("cut off")), InvalidKey, Record},
		{"the same class keeps the code", Mark(Record, InvalidJSON.New("cut off")), InvalidJSON, Record},
		{"another class drops it", Mark(Config, InvalidJSON.New("cut off")), ConfigError, Config},
		{"a default fills in", InvalidAvro.Default(Mark(Record, io.EOF)), InvalidAvro, Record},
		{"a default keeps a code", InvalidAvro.Default(TooLarge.New("deep")), TooLarge, Record},
		{"a default keeps a class", InvalidAvro.Default(Mark(Transient, io.EOF)), TransientError, Transient},
		{"a whole SQLSTATE", Mark(Record, server("22001")), ValueTooLong, Record},
		{"a class of SQLSTATEs", Mark(Record, server("22P02")), InvalidValue, Record},
		{"a SQLSTATE gives no class", server("22P02"), ConfigError, Config},
		{"a missing table", server("42P01"), MissingTable, Config},
		{"a deadlock", Mark(Transient, server("40P01")), TransactionConflict, Transient},
	} {
		if code, class := CodeOf(c.err), Of(c.err); code != c.code || class != c.class {
			t.Errorf("%s: code %q and class %d, want %q and %d", c.name, code, class, c.code, c.class)
		}
	}
}

func TestACodeAndAColumnLeaveTheTextAlone(t *testing.T) {
	err := InColumn("qty", OutOfRange.Errorf("%s is too large: %w", "secret", io.EOF))
	if err.Error() != "secret is too large: EOF" || Redacted(err) != "<redacted> is too large: <redacted>" || !errors.Is(err, io.EOF) {
		t.Errorf("the error is %q, or %q when redacted", err, Redacted(err))
	}
	if got := ColumnOf(Errorf("row: %w", err)); got != "qty" || CodeOf(err) != OutOfRange {
		t.Errorf("the column is %q, and the code %q", got, CodeOf(err))
	}
}
