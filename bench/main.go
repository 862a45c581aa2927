// Bench loads the orders workload from Kafka through vkconf launch, beside the
// fastest ways that psql has to load the same rows from files. Run it with
// make bench, which supplies the broker.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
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
	flag.StringVar(&b.vkconf, "vkconf", "vkconf", "the program to measure")
	flag.Int64Var(&b.rows, "rows", 2_000_000, "how many orders to load")
	rounds := flag.Int("rounds", 5, "how many times to run each way; the median is shown")
	idle := flag.Bool("idle", false, "measure many idle microbatches instead")
	flag.Parse()
	if b.brokers[0] == "" {
		return errors.New("VKCONF_TEST_BROKERS names no broker; run make bench")
	}

	defer func() { err = errors.Join(err, b.close()) }()
	if err := b.open(ctx); err != nil {
		return err
	}
	if *idle {
		return b.idle(ctx)
	}
	ways, err := b.prepare(ctx)
	if err != nil {
		return err
	}
	// The ways take turns, so that a machine that slows down slows them all.
	for round := range *rounds {
		fmt.Fprintf(os.Stderr, "round %d of %d\n", round+1, *rounds)
		for _, w := range ways {
			if err := b.runOnce(ctx, w); err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
		}
	}
	fmt.Printf("\n%d orders, PostgreSQL %s, %d cores, the median of %d runs; the table was checked after each.\n\n",
		b.rows, b.conn.PgConn().ParameterStatus("server_version"), runtime.NumCPU(), *rounds)
	return b.print(ways)
}

// print compares each way with the first two: the floor, and the text file.
func (b *bench) print(ways []*way) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "way\tseconds\tfastest-slowest\trows/s\tx floor\tx text\tclient CPU s\tpeak MiB")
	for _, w := range ways {
		took := w.median(wall)
		fmt.Fprintf(table, "%s\t%.2f\t%.2f-%.2f\t%.0f\t%.2f\t%.2f\t%.2f\t%.0f\n",
			w.name, took, slices.Min(w.all(wall)), slices.Max(w.all(wall)), float64(b.rows)/took,
			took/ways[0].median(wall), took/ways[1].median(wall), w.median(cpu), slices.Max(w.all(peakMiB)))
	}
	return table.Flush()
}

func wall(u usage) float64    { return u.Wall.Seconds() }
func cpu(u usage) float64     { return u.CPU.Seconds() }
func peakMiB(u usage) float64 { return float64(u.PeakBytes) / (1 << 20) }

func (w *way) all(figure func(usage) float64) []float64 {
	figures := make([]float64, len(w.runs))
	for i, u := range w.runs {
		figures[i] = figure(u)
	}
	return figures
}

func (w *way) median(figure func(usage) float64) float64 {
	sorted := slices.Sorted(slices.Values(w.all(figure)))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
