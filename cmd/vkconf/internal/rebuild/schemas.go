package rebuild

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/schema"
)

// The shadow schema's own tables, beside the shadow table.
const (
	partsTable     = "vkconf_parts"
	rejectsTable   = "vkconf_rejects"
	deletionsTable = "vkconf_deletions"
)

// schemaComment marks the schemas that a rebuild may load and drop. A row of config would not do, since an operator could make it name any.
func (r *rebuild) schemaComment() string {
	return fmt.Sprintf("Made by vkconf rebuild, for the microbatch with id %d in config schema %s.", r.config.ID, r.Schema)
}

const selectFreeSchema = `
SELECT name, (SELECT pg_get_userbyid(relowner) FROM pg_catalog.pg_class WHERE oid = $2::text::regclass)
FROM generate_series(1, 1000) AS n, concat($1::text::name::text, '_' || nullif(n, 1)) AS name
WHERE NOT EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = name) ORDER BY n LIMIT 1`

// createSchema makes one that only the target's owner can use.
func (r *rebuild) createSchema(ctx context.Context, tx pgx.Tx, prefix string) (name string, _ error) {
	const longestName = 58 // in bytes, with room for a number
	wanted := []rune(prefix + r.tables[0].Name)
	for len(string(wanted)) > longestName {
		wanted = wanted[:len(wanted)-1]
	}
	var owner string
	if err := tx.QueryRow(ctx, selectFreeSchema, string(wanted), sqlName(r.tables[0])).Scan(&name, &owner); err != nil {
		return "", err
	}
	_, err := tx.Exec(ctx, fmt.Sprintf("CREATE SCHEMA %[1]s AUTHORIZATION %s; COMMENT ON SCHEMA %[1]s IS %[3]s",
		pg.Name(name), pg.Name(owner), pg.Literal(r.schemaComment())))
	if code := pg.Code(err); code == pgerrcode.DuplicateSchema || code == pgerrcode.UniqueViolation {
		return "", schema.ErrStale // another rebuild has just taken the name
	} else if err != nil {
		return "", err
	}
	var revoke string
	err = tx.QueryRow(ctx, `
		SELECT coalesce(string_agg(format('REVOKE ALL ON SCHEMA %I FROM %s', nspname, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END), '; '), '')
		FROM pg_catalog.pg_namespace, aclexplode(nspacl) WHERE nspname = $1::text AND grantee <> nspowner`, name).Scan(&revoke)
	if err == nil {
		_, err = tx.Exec(ctx, revoke)
	}
	return name, err
}

// findSchema reports whether one of the rebuild's schemas is still there, and lists its tables as SQL.
func (r *rebuild) findSchema(ctx context.Context, db schema.Querier, name string) (exists bool, tables string, _ error) {
	var marked bool
	err := db.QueryRow(ctx, `
		SELECT obj_description(n.oid, 'pg_namespace') = $2 IS TRUE, (
		    SELECT coalesce(string_agg(format('%I.%I', nspname, relname), ', '), '') FROM pg_catalog.pg_class WHERE relnamespace = n.oid AND relkind IN ('r', 'p'))
		FROM pg_catalog.pg_namespace n WHERE nspname = $1::text`, name, r.schemaComment()).Scan(&marked, &tables)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return false, "", nil
	case err == nil && !marked:
		return false, "", fmt.Errorf("schema %s lacks the comment that a rebuild gives its own; if it is no longer needed, drop it yourself, and run this again", name)
	}
	return true, tables, err
}

// dropSchema does not cascade, so it fails if something of the user's depends on a table there.
func (r *rebuild) dropSchema(ctx context.Context, tx pgx.Tx, name string) error {
	exists, tables, err := r.findSchema(ctx, tx, name)
	if err != nil || !exists {
		return err
	}
	sql := "DROP SCHEMA " + pg.Name(name)
	if tables != "" {
		sql = fmt.Sprintf("LOCK TABLE %s; %s; DROP TABLE %[1]s; %[3]s", tables, waitBriefly, sql)
	}
	if _, err := tx.Exec(ctx, sql); err != nil {
		return fmt.Errorf("dropping schema %s: %w", name, err)
	}
	return nil
}

// takeOver makes a stored rebuild this process's.
func (r *rebuild) takeOver(ctx context.Context) error {
	if r.owns {
		return nil
	}
	state := r.stored.State
	if err := r.exec(ctx, "SELECT "+r.inConfig("_take_over_rebuild")+"($1, $2)", r.config.ID, r.runner); err != nil {
		return err
	}
	// The last runner may have committed more meanwhile.
	revision := r.config.Revision
	r.owns = true
	if err := r.read(ctx); err != nil || r.stored.State == state && r.config.Revision == revision {
		return err
	}
	return schema.ErrStale
}

// takeUp leaves the rebuild this process's, with a shadow schema that fits today's settings.
func (r *rebuild) takeUp(ctx context.Context) error {
	if r.stored != nil {
		if err := r.takeOver(ctx); err != nil || r.restart == nil {
			return err
		}
		r.progress.say("Starting again, since %s.", r.restart.why)
	}
	builtFirst, err := r.chooseBuiltFirst(ctx)
	if err != nil {
		return err
	}
	err = r.transact(ctx, func(tx pgx.Tx) error {
		if r.stored != nil {
			if err := r.remove(ctx, tx, r.stored.ShadowSchema); err != nil {
				return err
			}
		}
		name, err := r.createSchema(ctx, tx, "vkconf_new_")
		if err != nil {
			return err
		}
		tag, err := tx.Exec(ctx, "INSERT INTO "+r.inConfig("stream_rebuilds")+
			" (microbatch, shadow_schema, runner, settings_hash, built_first) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
			r.config.ID, name, r.runner, r.settingsHash, builtFirst)
		if err == nil && tag.RowsAffected() == 0 {
			return schema.ErrStale
		} else if err != nil {
			return err
		}
		_, err = tx.Exec(ctx, fmt.Sprintf("CREATE TABLE %s (digest text PRIMARY KEY, kind text, relation text, depth integer, name text); "+
			"CREATE TABLE %s (LIKE %s INCLUDING ALL)", pg.Name(name, partsTable), pg.Name(name, deletionsTable), r.inConfig("stream_deletions")))
		return err
	})
	if err != nil {
		return err
	}
	r.owns, r.restart = true, nil
	return r.reread(ctx)
}

// remove drops the rebuild's row, and the schema that it still has.
func (r *rebuild) remove(ctx context.Context, tx pgx.Tx, schemaName string) error {
	if _, err := tx.Exec(ctx, "DELETE FROM "+r.inConfig("stream_rebuilds")+" WHERE microbatch = $1", r.config.ID); err != nil {
		return err
	}
	return r.dropSchema(ctx, tx, schemaName)
}

// Cancel ends a rebuild that has not swapped, and drops its shadow table, whose name it returns.
func Cancel(ctx context.Context, options Options) (string, error) {
	return discard(ctx, options, func(s *storedRebuild) (string, error) {
		switch {
		case s == nil:
			return "", errors.New("it is not being rebuilt")
		case s.isSwapped():
			return "", errors.New("its tables have been swapped already; --drop-old drops the old one")
		}
		return s.ShadowSchema, nil
	})
}

// DropOld drops the table that a rebuild replaced, and returns its name.
func DropOld(ctx context.Context, options Options) (string, error) {
	return discard(ctx, options, func(s *storedRebuild) (string, error) {
		switch {
		case s == nil:
			return "", errors.New("it has no old table")
		case s.State != done:
			return "", errors.New("its rebuild is not done; run this without --drop-old to finish it")
		}
		return s.OldSchema, nil
	})
}

func discard(ctx context.Context, options Options, choose func(*storedRebuild) (string, error)) (string, error) {
	r, err := open(ctx, options)
	if err != nil {
		return "", err
	}
	var name string
	err = r.retry(ctx, func(ctx context.Context) (err error) {
		if err := r.read(ctx); err != nil {
			return err
		}
		if name, err = choose(r.stored); err != nil {
			return err
		}
		if err := r.takeOver(ctx); err != nil {
			return err
		}
		return r.transact(ctx, func(tx pgx.Tx) error { return r.remove(ctx, tx, name) })
	})
	if err != nil {
		return "", fmt.Errorf("microbatch %s: %w", options.Microbatch, err)
	}
	return inSchema(r.config.Stored.Table, name).String(), nil
}
