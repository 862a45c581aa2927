package sink

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
)

// settings are values of the server's settings, by name.
type settings map[string]string

// sql returns a statement that applies the settings to the session, or only to the transaction.
func (s settings) sql(local bool) string {
	var calls []string
	for _, name := range slices.Sorted(maps.Keys(s)) {
		calls = append(calls, fmt.Sprintf("pg_catalog.set_config(%s, %s, %t)", pg.Literal(name), pg.Literal(s[name]), local))
	}
	return "SELECT " + commaList(calls)
}

// loadSettings are all that a load changes. Defaults, triggers and the user's SQL
// see the database's own zone and styles, as they would in psql.
func loadSettings(conn *pgx.Conn) settings {
	s := settings{
		"array_nulls": "on",  // an array literal has no other way to say NULL
		"jit":         "off", // compiling takes longer than running a chunk's statements
	}
	if own := pg.OwnDateStyle(conn); own != "" {
		s["datestyle"] = own
	}
	return s
}

// portableOutput makes the server print a constant so that any session reads it back the same.
var portableOutput = settings{"timezone": "UTC", "datestyle": "ISO, MDY", "intervalstyle": "postgres", "extra_float_digits": "3"}

// readUnder runs the queries that queue adds under other settings, in one round trip.
func readUnder(ctx context.Context, tx pgx.Tx, s settings, queue func(*pgx.Batch)) error {
	batch := new(pgx.Batch)
	batch.Queue("SAVEPOINT vkconf_settings")
	batch.Queue(s.sql(true))
	queue(batch)
	batch.Queue("ROLLBACK TO vkconf_settings")
	batch.Queue("RELEASE vkconf_settings")
	return tx.SendBatch(ctx, batch).Close()
}
