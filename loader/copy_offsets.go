package loader

import (
	"context"
	"encoding/hex"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/source"
)

const offsetsName = "vkconf_copy_offsets"

// A regclass follows a rename, and is dumped by name. The primary key is also
// the replica identity, which a publication of all tables needs.
const createOffsets = `
SELECT pg_advisory_xact_lock(hashtextextended(%[2]s, 0)); -- IF NOT EXISTS alone fails for two loads at once
CREATE TABLE IF NOT EXISTS %[1]s (
    target regclass,
    group_id text,
    cluster_id text,
    topic text,
    partition integer,
    next_offset bigint,
    leader_epoch integer,
    topic_id uuid,
    target_name text,
    unmoved_group_offset bigint,
    PRIMARY KEY (target, group_id, cluster_id, topic, partition)
)`

const offsetsComment = "Where each COPY ... SOURCE KafkaSource from offset -3 resumes. Written by vkconf, in the load's transaction."

// offsetsTable holds the positions of the one-off loads into a schema. Its
// methods work on those of one table, or of one named group, in one cluster.
type offsetsTable struct {
	tx   pgx.Tx
	name string // as SQL
	// target is zero for a group's positions, and group is empty for a table's.
	target           uint32
	group, clusterID string
}

// position is where a load has left a partition.
type position struct {
	source.Partition
	next    int64
	epoch   int32
	topicID [16]byte
	// unmoved is the group's offset, or noOffset, until the group has been moved to next. Then it is nil.
	unmoved *int64
}

const noOffset = -1

// open reports whether the table in the target's home schema can be used. If it
// is needed, it is created, or else the error says what the role lacks.
func (o *offsetsTable) open(ctx context.Context, d *copyTarget, needed bool) (bool, error) {
	o.name = pg.Name(d.home, offsetsName)
	var exists, permitted bool
	var role string
	err := o.tx.QueryRow(ctx, `
		SELECT c.oid IS NOT NULL, quote_ident(current_user),
		       coalesce(CASE WHEN c.oid IS NULL THEN has_schema_privilege(n.oid, 'CREATE') ELSE `+mayUseOffsets+` END, false)
		FROM (SELECT) AS one
		LEFT JOIN pg_catalog.pg_namespace n ON nspname = $1
		LEFT JOIN pg_catalog.pg_class c ON (relnamespace, relname) = (n.oid, $2)`, d.home, offsetsName).Scan(&exists, &role, &permitted)
	const problem = "a COPY from -3 keeps its position in %s, which this role may not "
	switch {
	case err != nil || !needed && (!exists || !permitted):
		return false, err
	case !permitted && exists:
		return false, fault.PermissionDenied.Wrap(fmt.Errorf(problem+"write; run GRANT SELECT, INSERT, UPDATE, DELETE ON %[1]s TO %s", o.name, role))
	case !permitted:
		return false, fault.PermissionDenied.Wrap(fmt.Errorf(problem+"create; run GRANT CREATE ON SCHEMA %s TO %s, or have the schema's owner run the first such COPY", o.name, pg.Name(d.home), role))
	case !exists:
		if err := o.create(ctx); err != nil {
			return false, fmt.Errorf("creating %s: %w", o.name, err)
		}
	}
	return true, o.checkRunsNoCode(ctx, o.name, d)
}

const mayUseOffsets = `has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
	AND has_table_privilege(c.oid, 'INSERT') AND has_table_privilege(c.oid, 'UPDATE') AND has_table_privilege(c.oid, 'DELETE')`

func (o *offsetsTable) create(ctx context.Context) error {
	if _, err := o.tx.Exec(ctx, fmt.Sprintf(createOffsets, o.name, pg.Literal(o.name))); err != nil {
		return err
	}
	var ours bool // not if another role's load came first
	err := o.tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_catalog.pg_class WHERE oid = $1::text::regclass AND pg_has_role(relowner, 'USAGE'))", o.name).Scan(&ours)
	if err == nil && ours {
		_, err = o.tx.Exec(ctx, "COMMENT ON TABLE "+o.name+" IS "+pg.Literal(offsetsComment))
	}
	return err
}

// checkRunsNoCode refuses a table through which another role could run code with this
// role's rights. The target's owner could do that anyway.
func (o *offsetsTable) checkRunsNoCode(ctx context.Context, name string, d *copyTarget) error {
	if _, err := o.tx.Exec(ctx, "LOCK TABLE "+name+" IN ROW EXCLUSIVE MODE"); err != nil {
		return err
	}
	var safe bool
	err := o.tx.QueryRow(ctx, `
		SELECT NOT EXISTS (
		    SELECT FROM pg_catalog.pg_class c
		    WHERE oid = $1::text::regclass AND pg_get_userbyid(relowner) <> current_user
		      AND relowner <> (SELECT relowner FROM pg_catalog.pg_class WHERE oid = $2)
		      AND (relkind <> 'r' OR relhasrules OR relhassubclass OR relchecks > 0 OR row_security_active(oid)
		           OR EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = c.oid)
		           OR EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = c.oid AND (atthasdef OR atttypid >= 16384))
		           OR EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid = c.oid AND (indexprs IS NOT NULL OR indpred IS NOT NULL))))`,
		name, d.oid).Scan(&safe)
	if err == nil && !safe {
		err = fmt.Errorf("%s belongs to another role, and has a trigger, rule, policy or expression that would run with your rights; remove that", name)
	}
	return err
}

// moveFromOldSchema fetches a table's positions from the schema that the table was moved out of.
func (o *offsetsTable) moveFromOldSchema(ctx context.Context, d *copyTarget) error {
	rows, _ := o.tx.Query(ctx, `
		SELECT format('%I.%I', nspname, relname) FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
		WHERE relname = $1 AND nspname <> $2 AND relpersistence = 'p' AND has_table_privilege(relowner, $3::oid, 'INSERT') AND `+mayUseOffsets,
		offsetsName, d.home, d.oid)
	others, err := pgx.CollectRows(rows, pgx.RowTo[string])
	for _, other := range others {
		if err == nil {
			err = o.checkRunsNoCode(ctx, other, d)
		}
		if err == nil {
			_, err = o.tx.Exec(ctx, "WITH moved AS (DELETE FROM "+other+" WHERE target = $1::oid RETURNING *) INSERT INTO "+o.name+" TABLE moved ON CONFLICT DO NOTHING", d.oid)
		}
	}
	return err
}

// hasAny reports whether there is a position in any topic.
func (o *offsetsTable) hasAny(ctx context.Context) (found bool, err error) {
	err = o.tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+o.name+" WHERE target = $1::oid AND next_offset IS NOT NULL)", o.target).Scan(&found)
	return found, err
}

// droppedGroup, followed by a table's name, is the group_id of the positions of a dropped table.
const droppedGroup = "dropped table "

// ofReplacedTables returns the positions of the tables that had this one's name before it.
func (o *offsetsTable) ofReplacedTables(ctx context.Context, name loadspec.Table) (map[source.Partition]position, error) {
	return o.query(ctx, "SELECT "+positionColumns+" FROM "+o.name+` WHERE (target NOT IN (0, $1::oid) OR group_id = $4 || target_name)
		AND target_name = $2 AND cluster_id = $3 ORDER BY next_offset`, o.target, name.Name, o.clusterID, droppedGroup)
}

// detachDropped files the positions of dropped tables under their names, since a restored database could reuse their OIDs.
func (o *offsetsTable) detachDropped(ctx context.Context) error {
	_, err := o.tx.Exec(ctx, fmt.Sprintf(`
		WITH dropped AS (
		    DELETE FROM %[1]s WHERE ctid IN (
		        SELECT ctid FROM %[1]s WHERE target <> 0 AND NOT EXISTS (SELECT FROM pg_catalog.pg_class WHERE oid = target) FOR UPDATE SKIP LOCKED)
		    RETURNING *)
		INSERT INTO %[1]s (target, group_id, cluster_id, target_name, %[2]s)
		SELECT DISTINCT ON (cluster_id, target_name, topic, partition) 0::oid, $1 || target_name, cluster_id, target_name, %[2]s
		FROM dropped WHERE next_offset IS NOT NULL ORDER BY cluster_id, target_name, topic, partition, next_offset DESC
		ON CONFLICT (target, group_id, cluster_id, topic, partition) DO UPDATE SET next_offset = excluded.next_offset`, o.name, positionColumns), droppedGroup)
	return err
}

// claim locks the partitions' rows until the transaction ends, waiting for any
// other load of them, and returns the positions that they then hold.
func (o *offsetsTable) claim(ctx context.Context, partitions []source.Partition) (map[source.Partition]position, error) {
	topics, numbers := columnsOf(partitions)
	return o.query(ctx, `
		WITH claimed AS (
		    INSERT INTO `+o.name+` AS o (target, group_id, cluster_id, topic, partition)
		    SELECT $1::oid, $2, $3, * FROM unnest($4::text[], $5::integer[]) ORDER BY 4, 5
		    ON CONFLICT (target, group_id, cluster_id, topic, partition) DO UPDATE SET next_offset = o.next_offset RETURNING *)
		SELECT `+positionColumns+` FROM claimed WHERE next_offset IS NOT NULL`, o.target, o.group, o.clusterID, topics, numbers)
}

// save stores positions. With forwardOnly, it keeps any that is further on in the same topic.
func (o *offsetsTable) save(ctx context.Context, name loadspec.Table, positions []position, forwardOnly bool) error {
	n := len(positions)
	topics, numbers, ids := make([]string, n), make([]int32, n), make([]string, n)
	nexts, epochs, unmoved := make([]int64, n), make([]int32, n), make([]*int64, n)
	for i, p := range positions {
		topics[i], numbers[i], ids[i] = p.Topic, p.Number, hex.EncodeToString(p.topicID[:])
		nexts[i], epochs[i], unmoved[i] = p.next, p.epoch, p.unmoved
	}
	_, err := o.tx.Exec(ctx, `
		INSERT INTO `+o.name+` AS o (target, group_id, cluster_id, target_name, `+positionColumns+`)
		SELECT $1::oid, $2, $3, $4, *
		FROM unnest($5::text[], $6::integer[], $7::bigint[], $8::integer[], $9::uuid[], $10::bigint[]) ORDER BY 5, 6
		ON CONFLICT (target, group_id, cluster_id, topic, partition) DO UPDATE
		SET target_name = excluded.target_name, next_offset = excluded.next_offset, leader_epoch = excluded.leader_epoch, topic_id = excluded.topic_id,
		    unmoved_group_offset = excluded.unmoved_group_offset
		WHERE NOT ($11 AND o.topic_id = excluded.topic_id AND o.next_offset > excluded.next_offset) OR o.next_offset IS NULL`,
		o.target, o.group, o.clusterID, name.Name, topics, numbers, nexts, epochs, ids, unmoved, forwardOnly)
	return err
}

// takeUnmoved marks a group as moved, and returns where to. It skips what
// another load has claimed: that load moves the group further.
func (o *offsetsTable) takeUnmoved(ctx context.Context, partitions []source.Partition) (map[source.Partition]position, error) {
	topics, numbers := columnsOf(partitions)
	return o.query(ctx, fmt.Sprintf(`
		UPDATE %[1]s SET unmoved_group_offset = NULL WHERE target = 0 AND group_id = $1 AND cluster_id = $2 AND (topic, partition) IN (
		    SELECT topic, partition FROM %[1]s WHERE target = 0 AND group_id = $1 AND cluster_id = $2 AND unmoved_group_offset IS NOT NULL
		    AND (topic, partition) IN (SELECT * FROM unnest($3::text[], $4::integer[])) FOR UPDATE SKIP LOCKED)
		RETURNING %[2]s`, o.name, positionColumns), o.group, o.clusterID, topics, numbers)
}

const positionColumns = "topic, partition, next_offset, leader_epoch, topic_id, unmoved_group_offset"

func (o *offsetsTable) query(ctx context.Context, sql string, args ...any) (map[source.Partition]position, error) {
	positions := map[source.Partition]position{}
	var p position
	rows, _ := o.tx.Query(ctx, sql, args...)
	_, err := pgx.ForEachRow(rows, []any{&p.Topic, &p.Number, &p.next, &p.epoch, &p.topicID, &p.unmoved}, func() error {
		positions[p.Partition] = p
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", o.name, err)
	}
	return positions, nil
}

func columnsOf(partitions []source.Partition) (topics []string, numbers []int32) {
	for _, p := range partitions {
		topics, numbers = append(topics, p.Topic), append(numbers, p.Number)
	}
	return topics, numbers
}
