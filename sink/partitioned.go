package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
)

// partitioned is a table that is partitioned by ranges of a date or a time.
type partitioned struct {
	name loadspec.Table
	oid  uint32
	// key is the column, and keyType is date, timestamp or timestamptz.
	key, keyType string
}

const describePartitioning = `
SELECT c.oid, coalesce(attname::text, ''), coalesce(base.typname::text, ''), coalesce(nullif(partdefid, 0)::regclass::text, ''),
       pg_has_role(relowner, 'USAGE'), pg_get_userbyid(relowner)::text, relnamespace::regnamespace::text,
       has_schema_privilege(relowner, relnamespace, 'CREATE') OR (SELECT rolsuper FROM pg_catalog.pg_roles WHERE rolname = current_user)
FROM pg_catalog.pg_class c
LEFT JOIN pg_catalog.pg_partitioned_table ON partrelid = c.oid AND partstrat = 'r' AND partnatts = 1
LEFT JOIN pg_catalog.pg_attribute ON (attrelid, attnum) = (c.oid, partattrs[0])
LEFT JOIN pg_catalog.pg_type t ON t.oid = atttypid
LEFT JOIN pg_catalog.pg_type base ON base.oid IN (t.oid, t.typbasetype) AND base.oid IN ('date'::regtype, 'timestamp'::regtype, 'timestamptz'::regtype)
WHERE c.oid = $1::text::regclass`

// describePartitioned refuses a table whose partitions this role cannot manage.
func describePartitioned(ctx context.Context, tx pgx.Tx, name loadspec.Table) (*partitioned, error) {
	p := &partitioned{name: name}
	var fallback, owner, schema string
	var owns, mayCreate bool
	err := tx.QueryRow(ctx, describePartitioning, p.sqlName()).Scan(&p.oid, &p.key, &p.keyType, &fallback, &owns, &owner, &schema, &mayCreate)
	switch {
	case err != nil:
		return nil, err
	case p.keyType == "":
		return nil, fmt.Errorf("--create-partitions needs a table that is partitioned by the range of one date, timestamp or timestamptz column, "+
			"and %s is not; create it with PARTITION BY RANGE (column)", name)
	case fallback != "":
		return nil, p.errDefaultPartition(fallback)
	case !owns:
		return nil, fault.PermissionDenied.Errorf("only the owner of table %s can give it partitions; run vkconf as %s, or as a member of that role",
			fault.Public(name.String()), fault.Public(owner))
	case !mayCreate:
		return nil, fault.PermissionDenied.Errorf("the owner of table %s may not create its partitions; run: GRANT CREATE ON SCHEMA %s TO %s",
			fault.Public(name.String()), fault.Public(schema), fault.Public(pg.Name(owner)))
	}
	return p, nil
}

func (p *partitioned) sqlName() string { return pg.Name(p.name.Schema, p.name.Name) }

func (p *partitioned) errDefaultPartition(name string) error {
	return fmt.Errorf("--create-partitions cannot work beside the DEFAULT partition %s: it would take the rows, and each new partition would lock out its readers; "+
		"run ALTER TABLE %s DETACH PARTITION %[1]s, and move any rows that it has", name, p.sqlName())
}

// checkNoDefault fails if a DEFAULT partition has been added since.
func (p *partitioned) checkNoDefault(ctx context.Context, tx pgx.Tx) error {
	var name string
	err := tx.QueryRow(ctx, "SELECT partdefid::regclass::text FROM pg_catalog.pg_partitioned_table WHERE partrelid = $1 AND partdefid <> 0", p.oid).Scan(&name)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	} else if err != nil {
		return err
	}
	return p.errDefaultPartition(name)
}

// moment is a value of the key, in microseconds since 1970. One with no zone is taken to be in UTC.
type moment int64

// infinity leaves room for MAXVALUE above it.
const infinity moment = 9e18

// momentOf returns SQL for the moment of a value that is not NULL.
func momentOf(value string) string {
	return fmt.Sprintf("greatest(least(extract(epoch FROM %s) * 1000000, %d), -%[2]d)::bigint", value, infinity)
}

// String is read the same under any setting, and by each of the three types.
func (m moment) String() string {
	switch m {
	case infinity:
		return "infinity"
	case -infinity:
		return "-infinity"
	}
	return time.UnixMicro(int64(m)).UTC().Format("2006-01-02 15:04:05.999999") + "+00"
}

// partitionRange is a partition, which takes the moments from From up to, but not including, To.
type partitionRange struct {
	From, To moment
	// Name is qualified, as SQL.
	Name, Comment string
	// Detaching is true once DETACH CONCURRENTLY has begun, after which it takes no rows.
	Detaching bool
}

// The catalog gives bounds only as text. With no table named, pg_get_expr locks no partition.
var selectRanges = `
SELECT CASE bound[1] WHEN 'MINVALUE' THEN ` + fmt.Sprint(int64(-infinity)) + ` ELSE ` + momentOf("bound[1]::timestamptz") + ` END,
       CASE bound[2] WHEN 'MAXVALUE' THEN ` + fmt.Sprint(int64(infinity+1)) + ` ELSE ` + momentOf("bound[2]::timestamptz") + ` END,
       format('%s.%I', relnamespace::regnamespace, relname), coalesce(obj_description(c.oid, 'pg_class'), ''), inhdetachpending
FROM pg_catalog.pg_inherits JOIN pg_catalog.pg_class c ON c.oid = inhrelid,
     regexp_match(replace(pg_get_expr(relpartbound, 0), '''', ''), '^FOR VALUES FROM [(](.*)[)] TO [(](.*)[)]$') AS bound
WHERE inhparent = $1 AND bound IS NOT NULL ORDER BY 1`

// ranges are a table's partitions, in order.
type ranges []partitionRange

func (p *partitioned) readRanges(ctx context.Context, tx pgx.Tx) (found ranges, err error) {
	err = readUnder(ctx, tx, portableOutput, func(batch *pgx.Batch) {
		batch.Queue(selectRanges, p.oid).Query(func(rows pgx.Rows) (err error) {
			found, err = pgx.CollectRows(rows, pgx.RowToStructByPos[partitionRange])
			return err
		})
	})
	return found, err
}

// find returns the place of the range that has a moment, or else where such a range belongs.
func (r ranges) find(m moment) (place int, found bool) {
	return slices.BinarySearchFunc(r, m, func(each partitionRange, m moment) int {
		switch {
		case each.To <= m:
			return -1
		case each.From > m:
			return 1
		}
		return 0
	})
}

// keptSince evaluates SQL for the time before which partitions are dropped. If that is empty or gives NULL, none are.
func (p *partitioned) keptSince(ctx context.Context, tx pgx.Tx, sql string) (since moment, err error) {
	if sql == "" {
		return -infinity, nil
	}
	err = tx.QueryRow(ctx, fmt.Sprintf("SELECT %s FROM coalesce(%s, '-infinity') AS since", momentOf("since::"+p.keyType), sql)).Scan(&since)
	return since, err
}
