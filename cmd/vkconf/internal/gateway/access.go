package gateway

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/source"
)

// The session is the client's, so no name may be looked up on its search path.
// An operator counts only in the gateway's own database, and in a config schema
// that the client cannot have made for the purpose.
const selectAccess = `
SAVEPOINT vkconf_access;
SET LOCAL search_path = pg_catalog, pg_temp;
WITH kafka_role AS (SELECT oid FROM pg_roles WHERE rolname = %s)
SELECT current_user,
       EXISTS (SELECT FROM pg_roles WHERE rolname = current_user AND rolsuper)
    OR EXISTS (SELECT FROM kafka_role WHERE pg_has_role(oid, 'MEMBER'))
    OR EXISTS (
        SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_roles owner ON owner.oid = relowner
        WHERE current_database() = %s AND nspname = %s AND relname = 'stream_microbatches'
          AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'UPDATE')
          AND (%t OR rolsuper OR rolname = %s OR EXISTS (SELECT FROM kafka_role k WHERE pg_has_role(relowner, k.oid, 'MEMBER'))));
ROLLBACK TO vkconf_access;
RELEASE vkconf_access`

func accessQuery(config Config, role, database string) string {
	// In hexadecimal, a name is the same under any client_encoding.
	name := func(text string) string { return fmt.Sprintf("convert_from(decode('%x', 'hex'), 'UTF8')", text) }
	return fmt.Sprintf(selectAccess, name(config.KafkaRole), name(database), name(string(config.Schema)), config.TrustSchema, name(role))
}

// authorize asks anew for each statement, so that a REVOKE needs no new login. A transaction is open.
func (c *client) authorize(ctx context.Context) error {
	results, err := c.db.PgConn().Exec(ctx, c.gateway.accessQuery).ReadAll()
	if err != nil {
		return err
	}
	row := results[slices.IndexFunc(results, func(r *pgconn.Result) bool { return len(r.Rows) > 0 })].Rows[0]
	if string(row[1]) == "t" {
		return nil
	}
	config, role := c.gateway.config, string(row[0])
	fix := "start the gateway with --kafka-role " + role
	if config.KafkaRole != "" {
		fix = fmt.Sprintf("run GRANT %s TO %s", pg.Name(config.KafkaRole), pg.Name(role))
	}
	return fault.PermissionDenied.Wrap(fmt.Errorf("role %s may not reach Kafka through the gateway, which is for superusers, "+
		"operators of the scheduler that its --config-schema names, and members of its --kafka-role; %s", role, fix))
}

// connect opens a cluster for one of the client's statements.
func (c *client) connect(brokers []string, conf map[string]string) (*source.Cluster, error) {
	return c.gateway.config.Kafka.ConnectForClient(brokers, conf, c.warn)
}
