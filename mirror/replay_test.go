package mirror_test

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/mirror"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// replayer follows the model's mirror into temporary tables.
type replayer struct {
	*rig
	conn    *pgx.Conn
	cluster *source.Cluster
	replay  mirror.Replay
	reached map[source.Partition]int64
}

func (r *rig) newReplayer() *replayer {
	cluster, err := source.Connect(source.Config{Brokers: sandboxtest.Brokers(r.t)})
	must(r.t, err)
	r.t.Cleanup(cluster.Close)
	p := &replayer{rig: r, conn: r.Connect(), cluster: cluster, reached: map[source.Partition]int64{}}
	p.replay.Tables = map[string]*mirror.Scratch{
		users.name:  {Table: loadspec.Table{Schema: "pg_temp", Name: "users_again"}},
		visits.name: {Table: loadspec.Table{Schema: "pg_temp", Name: "visits_again"}},
	}
	_, err = p.conn.Exec(r.t.Context(), "CREATE TEMP TABLE users_again (LIKE users, PRIMARY KEY (id)); CREATE TEMP TABLE visits_again (LIKE visits)")
	must(r.t, err)
	return p
}

// check replays up to the offsets of a snapshot, and expects that snapshot's rows, whatever else Kafka has by then.
func (p *replayer) check() {
	ctx := p.t.Context()
	must(p.t, pgx.BeginTxFunc(ctx, p.conn, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
		m, positions, err := schema.Default.SnapshotByName(ctx, schema.Nested(tx), "m")
		if err != nil || len(positions) == 0 {
			return err
		}
		parsed, err := pipeline.Parse(m)
		must(p.t, err)
		o := parsed.MirrorOptions(loader.Options{})
		o.Cluster, o.Replay, o.Writer.AllowUnlogged, o.Spec.Write.History = p.cluster, &p.replay, true, false
		o.Confirm, o.KafkaFailed = func(context.Context) error { return nil }, func(err error) error { return err }
		for _, position := range positions {
			key := pipeline.PartitionOf(position)
			o.Ranges = append(o.Ranges, source.Range{Partition: key, Start: p.reached[key], End: max(0, position.Next)})
		}
		stream, err := mirror.Open(ctx, tx, o)
		must(p.t, err)
		stream.Start(ctx)
		defer stream.Close()
		for err = stream.Wait(ctx); err == nil; err = stream.Wait(ctx) {
			result, err := stream.Write(ctx, tx, loader.Limits{Stop: ctx})
			must(p.t, err)
			for _, moved := range result.Partitions {
				p.reached[source.Partition{Topic: moved.Topic, Number: moved.Partition}] = moved.Next
			}
		}
		if !loader.Ended(err) {
			return err
		}
		for _, table := range []string{"users", "visits"} {
			var stored, replayed string
			const list = "(SELECT ARRAY(SELECT t::text FROM %s AS t ORDER BY 1)::text)"
			must(p.t, tx.QueryRow(ctx, fmt.Sprintf("SELECT "+list+", "+list, table, table+"_again")).Scan(&stored, &replayed))
			if stored != replayed {
				return fmt.Errorf("table %s has %s, and the replay gives %s", table, stored, replayed)
			}
		}
		return nil
	}))
}
