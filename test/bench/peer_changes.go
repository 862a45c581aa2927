package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// The schemas of the accounts' messages, which the sink cannot do without.
const (
	accountKeySchema = `{"type":"struct","fields":[{"field":"id","type":"int64"}]}`
	accountSchema    = `"type":"struct","optional":true,"name":"accounts.Value","fields":[{"field":"id","type":"int64"},
		{"field":"login","type":"string"},{"field":"status","type":"string"},
		{"field":"balance","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}},
		{"field":"touched","type":"string","name":"io.debezium.time.ZonedTimestamp"},{"field":"note","type":"string"}]`
	accountEventSchema = `{"type":"struct","name":"accounts.Envelope","fields":[{"field":"op","type":"string"},
		{"field":"before",` + accountSchema + `},{"field":"after",` + accountSchema + `},{"field":"source","type":"struct","optional":true,"fields":[]}]}`
)

func (b *bench) peerChangesWays() []*way {
	w, p := b.plainAccounts(), &peer{bench: b}
	return against(b.capturing("vkconf", w), &way{name: "Kafka Connect", table: w.table(), records: b.changes, ready: func(ctx context.Context, table string) (runner, error) {
		if err := errors.Join(b.produce(ctx, w.topic()), p.start(ctx), b.exec(ctx, "INSERT INTO "+table+" TABLE "+w.before())); err != nil {
			return nil, err
		}
		run := func(ctx context.Context) (usage, error) { return p.capture(ctx, w, table) }
		_, err := run(ctx) // so that the JVM has compiled this path
		return run, errors.Join(err, b.exec(ctx, "TRUNCATE "+table))
	}})
}

// capture runs a connector until the table is as the workload leaves it. The time counts from its first rows.
func (p *peer) capture(ctx context.Context, w workload, table string) (u usage, err error) {
	want, err := p.digest(ctx, "TABLE "+w.after())
	if err != nil {
		return u, err
	}
	// Reading the whole table would take CPU from the peer, so the last rows changed stand in until the very end.
	var newest string
	err = p.conn.QueryRow(ctx, "SELECT string_agg(format('(%s, %L)', id, touched), ', ') FROM (TABLE "+w.after()+" ORDER BY touched DESC LIMIT 40) r").Scan(&newest)
	if err != nil {
		return u, err
	}
	const converter = "org.apache.kafka.connect.json.JsonConverter"
	stop, err := p.connect(ctx, w.name, table, map[string]string{
		"insert.mode": "upsert", "delete.enabled": "true", "primary.key.mode": "record_key", "use.reduction.buffer": "true",
		"key.converter": converter, "key.converter.schema.content": accountKeySchema,
		"value.converter": converter, "value.converter.schema.content": accountEventSchema,
	})
	if err != nil {
		return u, err
	}
	defer func() { err = errors.Join(err, stop()) }()

	if err := until(ctx, 10*time.Millisecond, p.holds(ctx, fmt.Sprintf("SELECT max(touched) > '%s' FROM %s", touchedBy(-1), table))); err != nil {
		return u, err
	}
	began := time.Now()
	before, err := usageSoFar(p.worker.Pid())
	err = cmp.Or(err, until(ctx, 50*time.Millisecond, p.holds(ctx, fmt.Sprintf("SELECT count(*) = 40 FROM %s WHERE (id, touched) IN (%s)", table, newest))))
	if err != nil {
		return u, err
	}
	err = until(ctx, 50*time.Millisecond, func() (bool, error) {
		now, usageErr := usageSoFar(p.worker.Pid())
		u = usage{Wall: time.Since(began), CPU: now.CPU - before.CPU, PeakBytes: now.PeakBytes}
		got, err := p.digest(ctx, "TABLE "+table)
		return got == want, errors.Join(usageErr, err)
	})
	return u, err
}
