package doctor

import (
	"context"
	"fmt"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vkconf/vkconf/internal/pg"
)

const (
	oldestVersion = 140000
	// The minimum that launch accepts, and its default.
	minConnections, defaultConnections = 3, 10

	asAdministrator = "as an administrator, run"
	asOwner         = "as its owner, run"
)

// database checks what is in PostgreSQL, on one connection.
type database struct {
	*doctor
	pool *pgxpool.Pool
	server
}

// server is what the server says of itself, and of the role.
type server struct {
	Name, Role, Version, Encoding                                         string
	VersionNumber                                                         int
	Standby, ReadOnly, Fsync, Synchronous, CanCreateTemp, CanCreateSchema bool
	ForServer, ForRole, ForDatabase                                       limit
}

// limit is how many connections are allowed, or -1 for any number, and how many others use.
type limit struct{ Most, Used int }

// The role's vkconf connections count as free, since they are the ones in question.
const selectServer = `
WITH others AS (
    SELECT datname, usename FROM pg_stat_activity
    WHERE datname IS NOT NULL AND usename IS NOT NULL AND pid <> pg_backend_pid() AND coalesce(backend_type, 'client backend') = 'client backend'
      AND (usename, application_name) IS DISTINCT FROM (session_user, current_setting('application_name')))
SELECT current_database(), current_user, split_part(current_setting('server_version'), ' ', 1), current_setting('server_encoding'),
       current_setting('server_version_num')::int, pg_is_in_recovery(), current_setting('transaction_read_only')::bool,
       current_setting('fsync')::bool, current_setting('synchronous_commit') <> 'off',
       has_database_privilege(d.oid, 'TEMPORARY'), has_database_privilege(d.oid, 'CREATE'),
       json_build_object('Used', (SELECT count(*) FROM others), 'Most', current_setting('max_connections')::int - CASE WHEN rolsuper THEN 0
           ELSE current_setting('superuser_reserved_connections')::int + coalesce(current_setting('reserved_connections', true)::int, 0) END),
       json_build_object('Used', (SELECT count(*) FROM others WHERE usename = rolname), 'Most', CASE WHEN rolsuper THEN -1 ELSE rolconnlimit END),
       json_build_object('Used', (SELECT count(*) FROM others WHERE datname = d.datname), 'Most', CASE WHEN rolsuper THEN -1 ELSE datconnlimit END)
FROM pg_database d, pg_roles WHERE d.datname = current_database() AND rolname = session_user`

func (db *database) check(ctx context.Context) (found []Finding, reached bool) {
	err := db.withTimeout(ctx, func(ctx context.Context) (err error) {
		rows, _ := db.pool.Query(ctx, selectServer)
		db.server, err = pgx.CollectOneRow(rows, pgx.RowToStructByPos[server])
		return err
	})
	if err != nil {
		return []Finding{db.unreachable(err)}, false
	}
	return db.findings(), true
}

func (db *database) unreachable(err error) Finding {
	config := db.pool.Config().ConnConfig
	f := failed("database", err.Error())
	name, role := config.Database, pg.Name(config.User)
	if name == "" {
		name = config.User
	}
	switch pg.Code(err) {
	case pgerrcode.InvalidCatalogName:
		return f.withSQL("name another with --dbname or, "+asAdministrator, "CREATE DATABASE %s OWNER %s;", pg.Name(name), role)
	case pgerrcode.InsufficientPrivilege:
		return f.withSQL(asOwner, "GRANT CONNECT ON DATABASE %s TO %s;", pg.Name(name), role)
	case pgerrcode.InvalidPassword:
		return f.advise("check --username, and its password in --password, PGPASSWORD or .pgpass")
	case pgerrcode.InvalidAuthorizationSpecification:
		return f.advise("check that the role exists and has LOGIN, and that pg_hba.conf admits it from this host")
	case pgerrcode.TooManyConnections:
		return f.advise("close other sessions, or raise the limit that is named")
	}
	return f.advise(fmt.Sprintf("check that PostgreSQL runs at %s, port %d, and that no firewall is between; --db-url or --dbhost names another", config.Host, config.Port))
}

func (s *server) findings() []Finding {
	name, role := pg.Name(s.Name), pg.Name(s.Role)
	found := []Finding{passed("database", fmt.Sprintf("connected to %s as %s", s.Name, s.Role))}
	// add records the fault, or a passed check if there is none.
	add := func(healthy string, isHealthy bool, fault Finding) {
		if isHealthy {
			fault = passed(fault.Subject, healthy)
		}
		found = append(found, fault)
	}
	add("PostgreSQL "+s.Version, s.VersionNumber >= oldestVersion,
		failed("version", "PostgreSQL "+s.Version+" is too old").advise("upgrade the server to 14 or newer"))
	unwritable := failed("primary", "default_transaction_read_only is on").
		withSQL("unless the server was demoted on purpose, run", "BEGIN READ WRITE; ALTER ROLE %s IN DATABASE %s SET default_transaction_read_only = off; COMMIT;", role, name)
	if s.Standby {
		unwritable = failed("primary", "the server is a standby").advise("name the primary or, to follow a failover, list all hosts in --dbhost")
	}
	add("the server takes writes", !s.ReadOnly, unwritable)
	add("UTF8", s.Encoding == "UTF8",
		warned("encoding", s.Encoding+", so a record with a character that it lacks may be rejected").advise("load into a database created with ENCODING 'UTF8'"))
	add("on", s.Fsync, warned("fsync", "off, so a crash of the machine can corrupt rows and offsets").
		withSQL(asAdministrator, "ALTER SYSTEM SET fsync = on; SELECT pg_reload_conf();"))
	add("commits wait for the disk", s.Synchronous,
		warned("synchronous_commit", "off, so after a crash the last batches are loaded again, and an at-least-once export sends rows again").
			withSQL("run", "ALTER ROLE %s IN DATABASE %s SET synchronous_commit = on;", role, name))
	add("the role may create them", s.CanCreateTemp, failed("temporary tables", "role "+s.Role+" lacks TEMPORARY, without which rows cannot be staged").
		withSQL("as the database's owner, run", "GRANT TEMPORARY ON DATABASE %s TO %s;", name, role))
	return append(found, s.checkConnections()...)
}

func (s *server) checkConnections() (found []Finding) {
	least := s.ForServer.Most
	for _, l := range []struct {
		limit
		name, object string
	}{
		{s.ForServer, "max_connections", ""},
		{s.ForRole, "the role's limit", "ROLE " + pg.Name(s.Role)},
		{s.ForDatabase, "the database's limit", "DATABASE " + pg.Name(s.Name)},
	} {
		if l.Most < 0 {
			continue
		}
		free := max(0, l.Most-l.Used)
		if least = min(least, free); free >= defaultConnections {
			continue
		}
		f := warned("connections", fmt.Sprintf("%s leaves %d; launch needs %d, and by default may open %d", l.name, free, minConnections, defaultConnections)).
			advise("close other sessions, raise max_connections, or lower launch --max-connections")
		if free < minConnections {
			f.Status = Failure
		}
		if l.object != "" {
			f = f.withSQL(asAdministrator, "ALTER %s CONNECTION LIMIT %d;", l.object, l.Used+defaultConnections)
		}
		found = append(found, f)
	}
	if found == nil {
		found = append(found, passed("connections", fmt.Sprint(least, " are free")))
	}
	return found
}
