package sink

import (
	"context"
	"fmt"
	"sync"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
)

// charWidths has a digit for each code point: its bytes in the server's
// encoding, or 0 if that lacks it. It is empty where UTF-8 is stored as it is.
type charWidths string

// knownWidths holds them by encoding, since the server takes a moment to try every character.
var knownWidths sync.Map

// No single-byte encoding has a character past U+27FF.
const measureWidths = `
DECLARE
	widths text[] := '{0}';
BEGIN
	FOR code IN 1..CASE pg_encoding_max_length(pg_char_to_encoding(getdatabaseencoding())) WHEN 1 THEN 10239 ELSE 65535 END LOOP
		BEGIN
			widths[code + 1] := octet_length(unistr(chr(92) || lpad(to_hex(code), 4, '0')));
		EXCEPTION WHEN data_exception OR syntax_error OR feature_not_supported THEN
			widths[code + 1] := 0;
		END;
	END LOOP;
	PERFORM set_config('vkconf.widths', array_to_string(widths, ''), true);
END`

// LearnEncoding lets [Table.CanAdd] tell which names the database's encoding can hold.
func (t *Table) LearnEncoding(ctx context.Context, tx pgx.Tx) error {
	encoding := tx.Conn().PgConn().ParameterStatus("server_encoding")
	if encoding == "UTF8" || encoding == "SQL_ASCII" {
		return nil
	}
	if known, ok := knownWidths.Load(encoding); ok {
		t.widths = known.(charWidths)
		return nil
	}
	err := readUnder(ctx, tx, settings{"vkconf.widths": ""}, func(batch *pgx.Batch) {
		batch.Queue("DO " + pg.Literal(measureWidths))
		batch.Queue("SELECT current_setting('vkconf.widths')").QueryRow(func(row pgx.Row) error { return row.Scan(&t.widths) })
	})
	if err != nil {
		return fmt.Errorf("finding the characters of the encoding %s: %w", encoding, err)
	}
	knownWidths.Store(encoding, t.widths)
	return nil
}

// size returns how many bytes text takes in the server, if it can be stored there.
func (w charWidths) size(text string) (size int, storable bool) {
	if w == "" || !utf8.ValidString(text) {
		return len(text), utf8.ValidString(text)
	}
	for _, char := range text {
		if int(char) >= len(w) || w[char] == '0' {
			return 0, false
		}
		size += int(w[char] - '0')
	}
	return size, true
}
