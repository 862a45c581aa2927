package sink

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
)

// session undoes what the user's SQL does to a connection's state, whether in a
// transform, a trigger, a default or an expression. It works inside the
// transaction, since a pooler gives the connection to another client after it.
type session struct {
	conn *pgx.Conn
	// shared is true if the connection serves other loads, and holds nothing else of its caller's.
	shared bool
	// lasting are the settings that outlive the transaction, and local those that override them within it.
	lasting, local settings
	// before are the values that loadSettings replaced.
	before              settings
	role, authorization string
	// custom are the names such as app.tenant, which pg_settings does not list.
	custom []string
	// callers are the objects and locks that the caller had, as the queries below give them.
	callers map[sessionItem]bool
}

// sessionItem is a setting with its value, or an object with the statement that removes it.
type sessionItem struct{ kind, name, text string }

const (
	listSettings = `
SELECT 'setting' AS vkconf_kind, lower(name), current_setting(name) FROM pg_catalog.pg_settings
WHERE source = 'session' AND name NOT IN ('transaction_isolation', 'transaction_read_only', 'transaction_deferrable')`

	// Custom settings can only be found where the user's SQL spells their names.
	findCustom = `
SELECT DISTINCT 'custom' AS vkconf_kind, lower(found[1]), '' FROM (
    SELECT coalesce(pg_get_function_sqlbody(oid), prosrc) FROM pg_catalog.pg_proc WHERE oid >= 16384 UNION ALL
    SELECT %s) AS sql (text),
regexp_matches(text, $$(?:set_config\s*\(\s*'+|\m(?:set|reset|local|session)\s+"?)([a-z_]\w*(?:\.[a-z_]\w*)+)$$, 'gi') AS found
WHERE strpos(lower(text), 'set') > 0`

	// A rollback does not remove a prepared statement.
	listPrepared = `SELECT 'prepared' AS vkconf_kind, name, format('DEALLOCATE %I', name) FROM pg_catalog.pg_prepared_statements WHERE from_sql`

	listObjects = listPrepared + `
UNION ALL SELECT 'cursor', name, format('CLOSE %I', name) FROM pg_catalog.pg_cursors WHERE name <> ''
UNION ALL SELECT 'temporary', objid::text,
    CASE WHEN relkind IN ('r', 'p') AND pg_has_role(relowner, 'USAGE') THEN format('DROP TABLE IF EXISTS pg_temp.%I CASCADE', relname) ELSE '' END
FROM pg_catalog.pg_depend
LEFT JOIN pg_catalog.pg_class c ON classid = 'pg_catalog.pg_class'::regclass AND c.oid = objid
LEFT JOIN pg_catalog.pg_proc p ON classid = 'pg_catalog.pg_proc'::regclass AND p.oid = objid
WHERE refclassid = 'pg_catalog.pg_namespace'::regclass AND refobjid = pg_my_temp_schema()
  AND coalesce(relname, proname, '') !~ ` + temporaryPattern

	// SET CONSTRAINTS takes a name for all of a schema's constraints that have it. Another session may be dropping one.
	listDeferred = `
SELECT 'deferred' AS vkconf_kind, '', format('DO %L', format(
    'BEGIN SET CONSTRAINTS %I.%I DEFERRED; EXCEPTION WHEN undefined_object OR invalid_schema_name THEN NULL; END', nspname, conname))
FROM pg_catalog.pg_constraint JOIN pg_catalog.pg_namespace n ON n.oid = connamespace
WHERE conname IN (SELECT conname FROM pg_catalog.pg_constraint WHERE condeferred)
AND has_schema_privilege(connamespace, 'USAGE') AND NOT pg_is_other_temp_schema(connamespace)
GROUP BY nspname, conname HAVING bool_and(condeferred)`

	listLocks = `
SELECT CASE locktype WHEN 'advisory' THEN locktype ELSE 'written' END AS vkconf_kind, coalesce(relation::text, ''),
       CASE locktype WHEN 'advisory' THEN format('pg_advisory_unlock%s(%s)', CASE mode WHEN 'ShareLock' THEN '_shared' END,
            CASE objsubid WHEN 1 THEN format('%L::bigint', (classid::bigint << 32) | objid::bigint)
                          ELSE format('%L::int, %L::int', classid::int, objid::int) END) ELSE '' END
FROM pg_catalog.pg_locks WHERE pid = pg_backend_pid() AND (locktype = 'advisory' OR locktype = 'relation' AND ` + isWriteLock + `)`
)

// openSession notes a connection's state, and applies the load's settings.
func (l *Layout) openSession(ctx context.Context, conn *pgx.Conn, callersLocal []string) (*session, error) {
	pinned := loadSettings(conn)
	s := &session{conn: conn, shared: callersLocal != nil, lasting: settings{}, local: maps.Clone(pinned), before: settings{}, callers: map[sessionItem]bool{}}
	queries := []string{listSettings, listValues("before", append(slices.Collect(maps.Keys(pinned)), "role", "session_authorization")), listObjects}
	if !s.shared {
		queries = append(queries, listLocks, fmt.Sprintf(findCustom, pg.Literal(l.usersSQL())))
	}
	items, err := s.run(ctx, append(queries, pinned.sql(true))...)
	for _, item := range items {
		switch {
		case item.kind == "setting" && slices.Contains(callersLocal, item.name):
			s.local[item.name] = item.text
		case item.kind == "setting":
			s.lasting[item.name] = item.text
		case item.kind == "before" && item.name == "role":
			s.role = item.text
		case item.kind == "before" && item.name == "session_authorization":
			s.authorization = item.text
		case item.kind == "before":
			s.before[item.name] = item.text
		case item.kind == "custom":
			s.custom = append(s.custom, item.name)
		default:
			s.callers[item] = true
		}
	}
	if err == nil && len(s.custom) > 0 {
		items, err = s.run(ctx, listValues("setting", s.custom))
		for _, item := range items {
			s.lasting[item.name] = item.text
		}
	}
	return s, err
}

// listValues returns a query for those of some settings that have a value.
func listValues(kind string, names []string) string {
	literals := make([]string, len(names))
	for i, name := range names {
		literals[i] = pg.Literal(name)
	}
	return fmt.Sprintf("SELECT '%s' AS vkconf_kind, name, value FROM unnest(ARRAY[%s]::text[]) AS name, current_setting(name, true) AS value WHERE value <> ''",
		kind, commaList(literals))
}

// run sends statements in one round trip, and returns the items that they list.
func (s *session) run(ctx context.Context, statements ...string) (items []sessionItem, err error) {
	if len(statements) == 0 {
		return nil, nil
	}
	results, err := s.conn.PgConn().Exec(ctx, strings.Join(statements, ";\n")).ReadAll()
	for _, result := range results {
		if len(result.FieldDescriptions) > 0 && result.FieldDescriptions[0].Name == "vkconf_kind" {
			for _, row := range result.Rows {
				items = append(items, sessionItem{string(row[0]), string(row[1]), string(row[2])})
			}
		}
	}
	return items, err
}

// restoreRole returns the rest of the SELECT or PERFORM statements that bring the caller's role back.
func (s *session) restoreRole() [2]string {
	const restore = "pg_catalog.set_config('%s', %s, false) WHERE pg_catalog.current_setting('%[1]s') <> %[2]s"
	return [2]string{fmt.Sprintf(restore, "session_authorization", pg.Literal(s.authorization)), fmt.Sprintf(restore, "role", pg.Literal(s.role))}
}

const unlockAll = "SELECT pg_catalog.pg_advisory_unlock_all()"

// reset follows statements that keep the user's work, and undoes its effects on the session.
func (s *session) reset(ctx context.Context, statements ...string) error {
	items, err := s.resetSettings(ctx, statements, listObjects)
	if err == nil {
		_, err = s.run(ctx, s.removals(items)...)
	}
	return err
}

// resetSettings brings back the role and the settings between two sets of statements.
func (s *session) resetSettings(ctx context.Context, before []string, after ...string) ([]sessionItem, error) {
	role := s.restoreRole()
	statements := []string{"SELECT " + role[0], "SELECT " + role[1]}
	if s.shared {
		statements = append(statements, "RESET ALL", s.lasting.sql(false), s.local.sql(true), "UNLISTEN *", unlockAll)
	} else {
		statements = append(statements, listSettings, listValues("setting", s.custom))
	}
	items, err := s.run(ctx, slices.Concat(before, statements, after)...)
	if err == nil && !s.shared {
		_, err = s.run(ctx, s.restoreChanged(items)...)
	}
	return items, err
}

// resetUndone is reset for statements that roll the user's work back.
func (s *session) resetUndone(ctx context.Context, statements ...string) error {
	if s.shared {
		statements = append(statements, unlockAll)
	}
	items, err := s.run(ctx, append(statements, listPrepared)...)
	if err == nil {
		_, err = s.run(ctx, s.removals(items)...)
	}
	return err
}

// restoreChanged touches only the settings that have changed, because the server
// does not say which of the caller's own are local to the transaction.
func (s *session) restoreChanged(items []sessionItem) (statements []string) {
	now, wanted := settings{}, maps.Clone(s.lasting)
	maps.Copy(wanted, s.local)
	for _, item := range items {
		if item.kind == "setting" {
			now[item.name] = item.text
			if _, known := wanted[item.name]; !known {
				statements = append(statements, "RESET "+pg.Name(item.name))
			}
		}
	}
	for name, value := range wanted {
		if current, set := now[name]; set && current == value {
			continue
		}
		if lasting, set := s.lasting[name]; set {
			statements = append(statements, settings{name: lasting}.sql(false))
		} else {
			statements = append(statements, "RESET "+pg.Name(name))
		}
		if local, set := s.local[name]; set {
			statements = append(statements, settings{name: local}.sql(true))
		}
	}
	return statements
}

// removals returns the statements that remove the objects that were not the caller's.
func (s *session) removals(items []sessionItem) (statements []string) {
	discard := false
	for _, item := range items {
		switch {
		case item.kind == "setting" || s.callers[item]:
		case item.text == "":
			discard = true // not a table, or one that only its owner may drop
		default:
			statements = append(statements, item.text)
		}
	}
	if discard && len(s.callersOf("temporary")) == 0 {
		statements = append(statements, "DISCARD TEMP")
	}
	return statements
}

// callersOf returns the names of the caller's items of a kind.
func (s *session) callersOf(kind string) []string {
	names := []string{}
	for item := range s.callers {
		if item.kind == kind {
			names = append(names, item.name)
		}
	}
	return names
}

// close gives the caller's settings back. Since a caller that owns the session may go on
// in its transaction, it also defers again the constraints that are initially deferred.
func (s *session) close(ctx context.Context) error {
	statements := []string{s.before.sql(true)}
	if !s.shared {
		items, err := s.run(ctx, listDeferred, listLocks)
		if err != nil {
			return err
		}
		statements = append(statements, s.unlocks(items)...)
		for _, item := range items {
			if item.kind == "deferred" {
				statements = append(statements, item.text)
			}
		}
	}
	_, err := s.run(ctx, statements...)
	return err
}

// unlocks returns the statements that release the advisory locks that were not the caller's.
func (s *session) unlocks(items []sessionItem) []string {
	if len(s.callersOf("advisory")) == 0 {
		return []string{unlockAll}
	}
	// A lock may be held several times, and the release that fails raises a warning.
	statements := []string{"SAVEPOINT vkconf; SET LOCAL client_min_messages = error"}
	for _, item := range items {
		if item.kind == "advisory" && !s.callers[item] {
			statements = append(statements, "DO $$ BEGIN WHILE "+item.text+" LOOP END LOOP; END $$")
		}
	}
	return append(statements, undo)
}
