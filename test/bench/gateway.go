package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vkconf/vkconf/internal/sandbox"
	"github.com/vkconf/vkconf/internal/sandbox/orders"
	"github.com/vkconf/vkconf/test/servers"
)

const (
	idleClients    = 500
	pgbenchSeconds = 2
)

// gateway measures a Kafka COPY through it, and then what it costs other clients.
func (b *bench) gateway(ctx context.Context) (err error) {
	if err := comparing((*bench).gatewayWays)(b, ctx); err != nil {
		return err
	}
	server, err := sandbox.StartPostgres(ctx, fmt.Sprint("max_connections=", idleClients+50), "autovacuum=off")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.cleanUp(), server.Stop()) }()
	url, pid, err := b.startGateway(ctx, server)
	if err != nil {
		return err
	}
	if err := measureIdleClients(ctx, url, pid); err != nil {
		return err
	}
	return b.compareWithPgBouncer(ctx, server, url)
}

// startGateway returns a URL that leads through a gateway, which runs until the suite's clean-up.
func (b *bench) startGateway(ctx context.Context, server *sandbox.Postgres) (url string, pid int, _ error) {
	port, err := sandbox.FreePort(ctx)
	if err != nil {
		return "", 0, err
	}
	address := fmt.Sprint("127.0.0.1:", port)
	gateway := exec.CommandContext(ctx, b.vkconf, "gateway", "--listen", address, "--log-level", "warn")
	gateway.Env, gateway.Stderr = append(os.Environ(), "DATABASE_URL="+server.URL("postgres")), os.Stderr
	if err := gateway.Start(); err != nil {
		return "", 0, err
	}
	b.cleanUps = append(b.cleanUps, func() error { return errors.Join(gateway.Process.Signal(os.Interrupt), gateway.Wait()) })
	url = strings.Replace(server.URL("postgres"), server.Address(), address, 1)
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		if conn, err := pgx.Connect(ctx, url); err == nil {
			return url, gateway.Process.Pid, conn.Close(ctx)
		} else if time.Since(began) > 10*time.Second {
			return "", 0, err
		}
	}
}

func (b *bench) gatewayWays() []*way {
	from := b.ordersIn(orders.JSON)
	statement := func(table string) string {
		return fmt.Sprintf("COPY %s SOURCE KafkaSource(stream='%s|*|-2', brokers='%s', stop_on_eof=true) PARSER KafkaJSONParser()",
			table, from.name, strings.Join(b.brokers, ","))
	}
	bySQL := &way{name: "vkconf sql", table: plain, records: b.rows, ready: func(ctx context.Context, table string) (runner, error) {
		return b.running([]string{b.vkconf, "sql", "-c", statement(table)}), b.produce(ctx, from)
	}}
	byGateway := &way{name: "vkconf gateway, from psql", table: plain, records: b.rows, ready: func(ctx context.Context, table string) (runner, error) {
		url, pid, err := b.startGateway(ctx, b.server)
		return func(ctx context.Context) (usage, error) {
			before, beforeErr := usageSoFar(pid)
			u, err := measure(ctx, b.env(), []string{filepath.Join(b.server.Bin, "psql"), "--no-psqlrc", "--dbname", url, "--command", statement(table)})
			after, afterErr := usageSoFar(pid)
			u.CPU, u.PeakBytes = u.CPU+after.CPU-before.CPU, after.PeakBytes
			return u, errors.Join(err, beforeErr, afterErr)
		}, err
	}}
	return against(bySQL, byGateway)
}

func measureIdleClients(ctx context.Context, url string, pid int) error {
	before, err := usageSoFar(pid)
	if err != nil {
		return err
	}
	for range idleClients {
		conn, err := pgconn.Connect(ctx, url)
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		if _, err := conn.Exec(ctx, "SELECT repeat('x', 100000)").ReadAll(); err != nil {
			return err
		}
	}
	after, err := usageSoFar(pid)
	fmt.Printf("\n%d idle clients, each after a large result, take the gateway's peak from %.0f to %.0f MiB.\n\n", idleClients, peakMiB(before), peakMiB(after))
	return err
}

var pgbenchRate = regexp.MustCompile(`tps = ([\d.]+)`)

func (b *bench) compareWithPgBouncer(ctx context.Context, server *sandbox.Postgres, gateway string) error {
	// Session mode is its fastest, and like the gateway gives each client its own connection.
	bouncer, err := servers.StartPgBouncer(ctx, server.URL("postgres"), "pool_mode = session", "server_reset_query_always = 0")
	if err != nil {
		return err
	}
	b.cleanUps = append(b.cleanUps, bouncer.Stop)
	pgbench := func(args ...string) ([]byte, error) {
		output, err := exec.CommandContext(ctx, filepath.Join(server.Bin, "pgbench"), args...).CombinedOutput()
		if err != nil {
			err = fmt.Errorf("pgbench: %w\n%s", err, output)
		}
		return output, err
	}
	if _, err := pgbench("--initialize", server.URL("postgres")); err != nil {
		return err
	}

	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, "pgbench select-only, a second\tdirect\tPgBouncer\tgateway\tof PgBouncer's")
	for _, load := range [][2]string{{"simple", "1"}, {"simple", "8"}, {"prepared", "8"}} {
		var rates [3][]float64
		for range b.rounds {
			for i, url := range []string{server.URL("postgres"), bouncer.URL, gateway} {
				output, err := pgbench("--select-only", "--no-vacuum", "--protocol", load[0], "--client", load[1], "--time", strconv.Itoa(pgbenchSeconds), url)
				if err != nil {
					return err
				}
				rate, _ := strconv.ParseFloat(string(pgbenchRate.FindSubmatch(output)[1]), 64) // the pattern is that of a number
				rates[i] = append(rates[i], rate)
			}
		}
		fmt.Fprintf(out, "%s protocol, clients: %s\t%.0f\t%.0f\t%.0f\t%.2f\n",
			load[0], load[1], median(rates[0]), median(rates[1]), median(rates[2]), median(rates[2])/median(rates[1]))
	}
	return out.Flush()
}
