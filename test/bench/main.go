// Bench loads topics through vkconf launch, beside psql and Kafka Connect. Run
// it with make bench, which supplies the broker.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

var suites = map[string]func(*bench, context.Context) error{
	"orders":  comparing((*bench).ordersWays),
	"peer":    comparing((*bench).peerWays),
	"upsert":  comparing((*bench).upsertWays),
	"rejects": comparing((*bench).rejectsWays),
	"columns": comparing((*bench).columnsWays),
	"shapes":  comparing((*bench).shapesWays),
	"scale":   comparing((*bench).scaleWays),
	"allocs":  (*bench).allocations,
	"latency": (*bench).latency,
	"idle":    (*bench).idle,
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if len(os.Args) > 1 && os.Args[1] == measureCommand {
		err = measureHere(ctx, os.Args[2:])
	} else {
		err = run(ctx)
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	b := &bench{brokers: strings.Split(os.Getenv("VKCONF_TEST_BROKERS"), ",")}
	known := strings.Join(slices.Sorted(maps.Keys(suites)), ",")
	chosen := flag.String("suites", "orders", "what to measure, of "+known)
	flag.StringVar(&b.vkconf, "vkconf", "vkconf", "the program to measure")
	flag.Int64Var(&b.rows, "rows", 2_000_000, "how many orders to load")
	flag.IntVar(&b.rounds, "rounds", 5, "how many times to run each way; the median is shown")
	flag.StringVar(&b.plot, "plot", "", "an SVG file to draw the last comparison in")
	flag.Parse()
	if b.brokers[0] == "" {
		return errors.New("VKCONF_TEST_BROKERS names no broker; run make bench")
	}
	names := strings.Split(*chosen, ",")
	if i := slices.IndexFunc(names, func(name string) bool { return suites[name] == nil }); i >= 0 {
		return fmt.Errorf("there is no suite %q; choose from %s", names[i], known)
	}

	defer func() { err = errors.Join(err, b.close()) }()
	if err := b.open(ctx); err != nil {
		return err
	}
	fmt.Printf("%d orders, PostgreSQL %s, %d cores, the median of %d runs.\n",
		b.rows, b.conn.PgConn().ParameterStatus("server_version"), runtime.NumCPU(), b.rounds)
	for _, name := range names {
		fmt.Printf("\n%s\n", name)
		if err := suites[name](b, ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
