package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// config is what the config schema holds.
type config struct {
	running      bool
	hosts        map[string]string // by cluster
	microbatches []*microbatch
	exports      []*outbox
}

// user is a microbatch or an export, as the scheduler last saw it.
type user struct {
	ID                        int64
	Subject, State, LastError string
}

type microbatch struct {
	*schema.Microbatch
	user      *user
	positions []schema.Position
	input     *pipeline.Input // nil if it does not parse
}

func usersOf(microbatches []*microbatch) (users []*user) {
	for _, m := range microbatches {
		users = append(users, m.user)
	}
	return users
}

type outbox struct {
	user
	Name, Cluster, Schema, Table, Delivery, TransactionalID string
}

const selectSchemaPrivileges = `
SELECT has_schema_privilege(n.oid, 'USAGE'),
       ARRAY(SELECT relname::text FROM pg_class c WHERE relnamespace = n.oid AND relkind IN ('r', 'v') AND relname LIKE 'stream\_%'
             AND NOT (SELECT bool_and(has_table_privilege(c.oid, wanted)) FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) AS wanted
                      WHERE relkind = 'r' OR wanted = 'SELECT')
             ORDER BY 1)
FROM pg_namespace n WHERE nspname = $1::text
  AND EXISTS (SELECT FROM pg_proc WHERE pronamespace = n.oid AND proname = 'schema_version')`

// readConfig returns no config if it cannot be read.
func (db *database) readConfig(ctx context.Context) (found []Finding, c *config) {
	subject := "schema " + string(db.Schema)
	if db.VersionNumber < oldestVersion {
		return []Finding{configSkipped("the server is too old")}, nil
	}
	var usable bool
	var denied []string
	err := db.withTimeout(ctx, func(ctx context.Context) error {
		return db.pool.QueryRow(ctx, selectSchemaPrivileges, db.Schema).Scan(&usable, &denied)
	})
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return db.noScheduler(ctx, subject), nil
	case err != nil:
		return []Finding{failed(subject, err.Error()), configSkipped("it cannot be read")}, nil
	case !usable || len(denied) > 0:
		missing := "USAGE on it"
		if usable {
			missing = "privileges on " + listFirst(denied)
		}
		found = append(found, failed(subject, fmt.Sprintf("role %s lacks %s", db.Role, missing)).
			withSQL(asOwner, "SELECT %s(%s);", pg.Name(string(db.Schema), "add_operator"), pg.Literal(pg.Name(db.Role))))
	}

	c = &config{}
	switch err := c.read(ctx, db); {
	case err == nil && found == nil:
		return []Finding{passed(subject, "it is of this version, and the role is an operator")}, c
	case err == nil:
		return found, c
	case errors.Is(err, schema.ErrOutdated):
		found = append(found, failed(subject, err.Error()).withCommand(asOwner, db.tool("scheduler", "--upgrade")))
	case found == nil || pg.Code(err) != pgerrcode.InsufficientPrivilege:
		found = append(found, failed(subject, err.Error()))
	}
	return append(found, configSkipped("it cannot be read")), nil
}

func (db *database) noScheduler(ctx context.Context, subject string) []Finding {
	absent := failed(subject, "no scheduler is configured there").withCommand("name another with --config-schema, or run", db.tool("scheduler", "--create"))
	var canCreate bool
	err := db.withTimeout(ctx, func(ctx context.Context) error {
		return db.pool.QueryRow(ctx, "SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1::text", db.Schema).Scan(&canCreate)
	})
	if len(db.Brokers) > 0 { // the user is checking before setting up
		absent.Status = Warning
	}
	denied, name, role := failed(subject, "role "+db.Role+" may not create a scheduler there"), pg.Name(string(db.Schema)), pg.Name(db.Role)
	switch exists := !errors.Is(err, pgx.ErrNoRows); {
	case exists && err != nil:
		return []Finding{failed(subject, err.Error())}
	case exists && !canCreate:
		return []Finding{denied.withSQL(asOwner, "GRANT USAGE, CREATE ON SCHEMA %s TO %s;", name, role), absent}
	case !exists && !db.CanCreateSchema:
		return []Finding{denied.withSQL(asAdministrator, "CREATE SCHEMA %s AUTHORIZATION %s;", name, role), absent}
	}
	return []Finding{absent}
}

const selectUsers = `
SELECT EXISTS (SELECT FROM _lock_holders('leader')),
       (SELECT json_object_agg(cluster, hosts) FROM stream_clusters),
       (SELECT json_agg(json_build_object('ID', id, 'Subject', 'microbatch ' || microbatch, 'State', state, 'LastError', last_error) ORDER BY microbatch)
        FROM stream_status JOIN stream_microbatches USING (microbatch)),
       (SELECT json_agg(json_build_object('Subject', 'export ' || export, 'State', state, 'LastError', last_error,
                                          'Name', export, 'Cluster', s.cluster, 'Schema', s.table_schema, 'Table', s.table_name,
                                          'Delivery', delivery, 'TransactionalID', transactional_id) ORDER BY export)
        FROM stream_export_status s JOIN stream_exports USING (export))`

func (c *config) read(ctx context.Context, db *database) error {
	var users []*user
	err := db.withTimeout(ctx, func(ctx context.Context) error {
		return db.Schema.Transact(ctx, db.pool, func(tx pgx.Tx) error {
			return tx.QueryRow(ctx, selectUsers).Scan(&c.running, &c.hosts, &users, &c.exports)
		})
	})
	if err != nil {
		return err
	}
	for _, u := range users {
		m := &microbatch{user: u}
		err := db.withTimeout(ctx, func(ctx context.Context) (err error) {
			m.Microbatch, m.positions, err = db.Schema.Snapshot(ctx, db.pool, u.ID)
			return err
		})
		if err == nil {
			c.microbatches = append(c.microbatches, m)
		} else if !errors.Is(err, schema.ErrStale) { // else it has just been deleted
			return err
		}
	}
	return nil
}

// checkRunning adds the scheduler's errors that no earlier finding explains.
func (d *doctor) checkRunning(c *config, earlier []Finding) []Finding {
	if !c.running {
		return []Finding{warned("scheduler", "none is running").withCommand("run", d.tool("launch"))}
	}
	users := usersOf(c.microbatches)
	for _, e := range c.exports {
		users = append(users, &e.user)
	}
	found := []Finding{passed("scheduler", "one is running")}
	for _, u := range users {
		explains := func(f Finding) bool { return f.Status == Failure && slices.Contains(f.users, u) }
		if u.LastError == "" || u.State == "paused" || slices.ContainsFunc(earlier, explains) {
			continue
		}
		f := warned(u.Subject, u.State+": "+u.LastError)
		if u.State == "halted" {
			f.Status = Failure
		}
		found = append(found, f)
	}
	return found
}

// listFirst lists the first few.
func listFirst[T any](items []T) string {
	const most = 8
	var words []string
	for _, item := range items[:min(len(items), most)] {
		words = append(words, fmt.Sprint(item))
	}
	if len(items) > most {
		words = append(words, fmt.Sprintf("and %d more", len(items)-most))
	}
	return strings.Join(words, ", ")
}
