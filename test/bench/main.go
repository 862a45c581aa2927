// Bench loads topics through vkconf launch, beside psql, logical replication and
// Kafka Connect. Run it with make bench, which supplies the broker.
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

type suite func(*bench, context.Context) error

// changeSuites load changes to rows with a key.
var changeSuites = map[string]suite{
	"changes":      comparing((*bench).changesWays),
	"peer-changes": comparing((*bench).peerChangesWays),
	"refused":      comparing((*bench).refusedWays),
	"partial":      comparing((*bench).partialWays),
	"tenfold":      comparing((*bench).tenfoldWays),
	"pipelines":    (*bench).manyPipelines,

	"mirror":         (*bench).mirrorBacklog,
	"mirror-latency": (*bench).mirrorLatency,
	"mirror-scale":   (*bench).mirrorScale,
}

// orderSuites load orders, and need the table reference.
var orderSuites = map[string]suite{
	"orders":  comparing((*bench).ordersWays),
	"peer":    comparing((*bench).peerWays),
	"upsert":  comparing((*bench).upsertWays),
	"rejects": comparing((*bench).rejectsWays),
	"columns": comparing((*bench).columnsWays),
	"shapes":  comparing((*bench).shapesWays),
	"indexes": comparing((*bench).indexesWays),
	"daily":   comparing((*bench).dailyWays),
	"explode": comparing((*bench).explodeWays),
	"dedupe":  comparing((*bench).dedupeWays),
	"scale":   comparing((*bench).scaleWays),
	"allocs":  (*bench).allocations,
	"latency": (*bench).latency,
	"idle":    (*bench).idle,
	"gateway": (*bench).gateway,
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
	suites := maps.Clone(orderSuites)
	maps.Copy(suites, changeSuites)
	maps.Copy(suites, growthSuites)
	suites["rebuild"] = (*bench).rebuild
	suites["verify"] = (*bench).verify
	suites["export"] = comparing((*bench).exportWays)
	known := strings.Join(slices.Sorted(maps.Keys(suites)), ",")
	chosen := flag.String("suites", "orders", "what to measure, of "+known)
	flag.StringVar(&b.vkconf, "vkconf", "vkconf", "the program to measure")
	flag.Int64Var(&b.rows, "rows", 2_000_000, "how many orders to load")
	flag.Int64Var(&b.changes, "changes", 300_000, "how many changes to load")
	flag.Int64Var(&b.transactionRows, "transaction-rows", 5_000_000, "how many rows the large transaction of mirror-scale has")
	flag.IntVar(&b.pipelines, "pipelines", 300, "how many pipelines the suite of that name compares with ten, and growth-idle with a tenth")
	flag.IntVar(&b.partitions, "partitions", 2000, "how many partitions growth-wal compares with a tenth and a hundredth")
	flag.Int64Var(&b.historyRows, "history-rows", 2_000_000, "how many rows of history growth-history has")
	flag.Int64Var(&b.rebuildRows, "rebuild-rows", 10_000_000, "how many rows the suite rebuild loads")
	flag.Int64Var(&b.verifyRows, "verify-rows", 5_000_000, "how many rows the larger append of the suite verify has")
	flag.IntVar(&b.rounds, "rounds", 5, "how many times to run each way; the median is shown")
	flag.StringVar(&b.plot, "plot", "", "an SVG file to draw the last comparison in")
	flag.Parse()
	if b.brokers[0] == "" {
		return errors.New("VKCONF_TEST_BROKERS names no broker; run make bench")
	}
	if b.changes < 100 || b.pipelines < 1 {
		return errors.New("-changes must be at least 100, and -pipelines at least 1")
	}
	names := strings.Split(*chosen, ",")
	if i := slices.IndexFunc(names, func(name string) bool { return suites[name] == nil }); i >= 0 {
		return fmt.Errorf("there is no suite %q; choose from %s", names[i], known)
	}

	defer func() { err = errors.Join(err, b.close()) }()
	if err := b.openFor(ctx, names); err != nil {
		return err
	}
	for _, name := range names {
		fmt.Printf("\n%s\n", name)
		if err := suites[name](b, ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// openFor sets up only what the named suites need, and prints the sizes that they use.
func (b *bench) openFor(ctx context.Context, names []string) error {
	var settings []string
	if slices.ContainsFunc(names, func(name string) bool { return name == "changes" || strings.HasPrefix(name, "mirror") }) {
		settings = replicationSettings
	}
	if err := b.open(ctx, settings); err != nil {
		return err
	}
	if slices.ContainsFunc(names, func(name string) bool { return orderSuites[name] != nil }) {
		if err := b.createReference(ctx); err != nil {
			return err
		}
		fmt.Printf("%d orders, ", b.rows)
	}
	if slices.ContainsFunc(names, func(name string) bool { return changeSuites[name] != nil }) {
		fmt.Printf("%d changes, ", b.changes)
	}
	fmt.Printf("PostgreSQL %s, %d cores, the median of %d runs.\n", b.conn.PgConn().ParameterStatus("server_version"), runtime.NumCPU(), b.rounds)
	return nil
}
