package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/sandbox/orders"
	"github.com/vkconf/vkconf/schema"
)

// table is a target, and what it must hold after a run.
type table struct {
	// columns are those of orders when empty.
	columns string
	// indexes are the columns to index.
	indexes []string
	// daily gives it a partition for each day that it will hold a ts of.
	daily bool
	// before and after are queries: the rows it starts with, if any, and ends with.
	before, after string
	// define makes the tables that those queries read. It is nil if they read only reference.
	define func(context.Context, *bench) error
}

// create returns the statements that make the table.
func (t table) create(name string) []string {
	statements := []string{fmt.Sprintf("CREATE TABLE %s (%s)", name, cmp.Or(t.columns, orders.Columns))}
	if t.daily {
		statements[0] += " PARTITION BY RANGE (ts)"
		statements = append(statements, fmt.Sprintf(`DO $$DECLARE day date; BEGIN FOR day IN SELECT DISTINCT ts::date FROM (%[2]s) AS stored LOOP
			EXECUTE format('CREATE TABLE %%I PARTITION OF %[1]s FOR VALUES FROM (%%L) TO (%%L)', '%[1]s_' || day, day, day + 1);
		END LOOP; END$$`, name, t.after))
	}
	for _, column := range t.indexes {
		statements = append(statements, fmt.Sprintf("CREATE INDEX ON %s (%s)", name, column))
	}
	return statements
}

// way is one way to fill a table.
type way struct {
	name string
	table
	records int64
	// base is the way that its time is compared with.
	base *way
	// ready prepares for runs that fill the table of that name.
	ready func(ctx context.Context, name string) (runner, error)

	tableName, contents string
	run                 runner
	runs                []usage
}

type runner func(context.Context) (usage, error)

const allOrders = "TABLE reference"

func (b *bench) ordersIn(format orders.Format) topic {
	return topic{name: format.Name, format: format, messages: b.rows, message: func(id int64) []byte { return format.Encode(orders.Numbered(id)) }}
}

// pipeline makes a scheduler that loads a topic, with every setting at its default but for those given as SQL.
func (b *bench) pipeline(ctx context.Context, t topic, table string, settings ...string) (configSchema string, err error) {
	if err := b.produce(ctx, t); err != nil {
		return "", err
	}
	configSchema = b.newName("config")
	arguments := strings.Join(append([]string{"'bench', $1, $2, $3::text::regclass, $4, $5"}, settings...), ", ")
	return configSchema, schema.Schema(configSchema).Create(ctx, b.conn, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "SELECT create_pipeline("+arguments+")",
			strings.Join(b.brokers, ","), t.name, "public."+table, t.format.Parser, t.format.ParserParameters)
		return err
	})
}

// byVkconf is the way of launch --stop-on-eof, which must reject just so many records.
func (b *bench) byVkconf(name string, from topic, into table, rejects int64, settings ...string) *way {
	return &way{name: name, table: into, records: from.messages, ready: func(ctx context.Context, table string) (runner, error) {
		config, err := b.pipeline(ctx, from, table, settings...)
		return func(ctx context.Context) (usage, error) {
			u, err := measure(ctx, b.env(), []string{b.vkconf, "launch", "--stop-on-eof", "--config-schema", config})
			if err != nil {
				return u, err
			}
			var kept int64
			if err = b.conn.QueryRow(ctx, "SELECT count(*) FROM "+config+".stream_rejects").Scan(&kept); err == nil && kept != rejects {
				err = fmt.Errorf("%d records were rejected, and %d should be", kept, rejects)
			}
			return u, errors.Join(err, b.exec(ctx, "DELETE FROM "+config+".stream_offsets", "TRUNCATE "+config+".stream_rejects, "+config+".stream_deletions",
				"TRUNCATE "+config+".stream_dedupe_ids, "+config+".stream_dedupe_batches"))
		}, err
	}}
}

// floor is two psql sessions, each with a ready-made binary half of a table's rows.
func (b *bench) floor(name string, into table, records int64) *way {
	return &way{name: name, table: into, records: records, ready: func(ctx context.Context, table string) (runner, error) {
		var sessions [][]string
		for half := range 2 {
			file, err := b.dump(ctx, fmt.Sprintf("SELECT * FROM (%s) AS r (first) WHERE first %% 2 = %d", into.after, half))
			if err != nil {
				return nil, err
			}
			sessions = append(sessions, b.psql(fmt.Sprintf(`\copy %s FROM '%s' (FORMAT binary)`, table, file)))
		}
		return b.running(sessions...), nil
	}}
}

func (b *bench) running(commands ...[]string) runner {
	return func(ctx context.Context) (usage, error) { return measure(ctx, b.env(), commands...) }
}

// against returns base and the ways that are compared with it.
func against(base *way, others ...*way) []*way {
	for _, w := range others {
		w.base = base
	}
	return append([]*way{base}, others...)
}

// comparing makes a suite of some ways.
func comparing(list func(*bench) []*way) suite {
	return func(b *bench, ctx context.Context) (err error) {
		defer func() { err = errors.Join(err, b.cleanUp()) }()
		ways := list(b)
		for _, w := range ways {
			if err := b.prepare(ctx, w); err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
		}
		// The ways take turns, so that a machine that slows down slows them all.
		for round := range b.rounds {
			fmt.Fprintf(os.Stderr, "round %d of %d\n", round+1, b.rounds)
			for _, w := range ways {
				if err := b.runOnce(ctx, w); err != nil {
					return fmt.Errorf("%s: %w", w.name, err)
				}
			}
		}
		return errors.Join(printWays(ways), b.draw(ways))
	}
}

func (b *bench) prepare(ctx context.Context, w *way) (err error) {
	w.tableName = b.newName("orders")
	if err := b.exec(ctx, w.create(w.tableName)...); err != nil {
		return err
	}
	if w.define != nil {
		if err := w.define(ctx, b); err != nil {
			return err
		}
	}
	if w.contents, err = b.digest(ctx, w.after); err != nil {
		return err
	}
	w.run, err = w.ready(ctx, w.tableName)
	return err
}

func (b *bench) runOnce(ctx context.Context, w *way) error {
	if w.before != "" {
		if err := b.exec(ctx, fmt.Sprintf("INSERT INTO %s %s", w.tableName, w.before), "VACUUM (FREEZE, ANALYZE) "+w.tableName); err != nil {
			return err
		}
	}
	if err := b.exec(ctx, "CHECKPOINT"); err != nil {
		return err
	}
	u, err := w.run(ctx)
	if err != nil {
		return err
	}
	w.runs = append(w.runs, u)
	contents, err := b.digest(ctx, "TABLE "+w.tableName)
	if err == nil && contents != w.contents {
		return fmt.Errorf("the table holds %s, and should hold %s", contents, w.contents)
	}
	return errors.Join(err, b.exec(ctx, "TRUNCATE "+w.tableName))
}
