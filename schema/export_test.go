package schema

import (
	"fmt"
	"slices"
)

// LaterMigrations returns the SQL with which a program that has these further migrations would set the version.
func LaterMigrations(scripts ...string) string {
	applied := slices.Concat(migrations(), scripts)
	return fmt.Sprintf("CREATE OR REPLACE FUNCTION schema_version() RETURNS integer LANGUAGE sql AS 'SELECT %d';", len(applied)) + setOldestProgram(applied)
}
