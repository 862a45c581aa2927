// Package doctor checks everything that a load depends on, and gives the fix for each problem.
//
// A check is skipped only if an earlier failure keeps it from running. Hosts are
// checked in parallel, so that several that hang cost little more than one.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// Options say what to check.
type Options struct {
	// OpenDatabase returns a pool that has yet to connect.
	OpenDatabase func() (*pgxpool.Pool, error)
	Schema       schema.Schema
	// Connect reaches a cluster, and Registries reads the process's settings for schema registries.
	Connect    pipeline.Connector
	Registries func() ([]map[string]string, error)
	// Brokers and Topics are checked besides those of the config, which need not exist then.
	Brokers, Topics []string
	// TrustSQL holds the digests of other roles' SQL that the caller agrees to run.
	TrustSQL []string
	// Timeout is how long each answer may take.
	Timeout time.Duration

	// Quote makes text one word of a shell command.
	Quote func(string) string
	// DatabaseFlags and KafkaFlags are the flags that make a printed command use the same servers.
	DatabaseFlags, KafkaFlags []string
}

type doctor struct{ Options }

// Run returns the result of every check. It changes nothing.
func Run(ctx context.Context, options Options) []Finding {
	d := &doctor{options}
	return runAll(func() []Finding { return d.checkConfigured(ctx) }, func() []Finding {
		if len(d.Brokers) == 0 {
			return nil
		}
		named := &cluster{brokers: d.Brokers}
		for _, name := range d.Topics {
			named.topic(name)
		}
		return d.checkCluster(ctx, named)
	})
}

func (d *doctor) checkConfigured(ctx context.Context) []Finding {
	pool, err := d.OpenDatabase()
	if err != nil {
		return []Finding{failed("database", err.Error()), configSkipped("no database")}
	}
	defer pool.Close()
	db := &database{doctor: d, pool: pool}
	found, reached := db.check(ctx)
	if !reached {
		return append(found, configSkipped("no database"))
	}
	about, config := db.readConfig(ctx)
	if found = append(found, about...); config == nil {
		return found
	}

	clusters, faults := config.group()
	checks := []func() []Finding{func() []Finding { return faults }}
	for _, c := range clusters {
		checks = append(checks, func() []Finding { return d.checkCluster(ctx, c) })
	}
	checks = append(checks,
		func() []Finding { return d.checkRegistries(ctx, config.microbatches) },
		func() []Finding { return db.checkTables(ctx, config) })
	found = append(found, runAll(checks...)...)
	found = append(found, d.checkRunning(config, found)...)
	for i := range found {
		found[i].downgradeIfPaused()
	}
	return found
}

func configSkipped(why string) Finding {
	return skipped("config", "its clusters, topics, tables and specs are not checked: "+why)
}

// maxParallel keeps a pattern of many topics from opening a connection for each.
const maxParallel = 32

// inParallel checks each subject, and returns the results in order.
func inParallel[S, T any](subjects []S, check func(S) T) []T {
	results := make([]T, len(subjects))
	var group errgroup.Group
	group.SetLimit(maxParallel)
	for i, subject := range subjects {
		group.Go(func() error {
			results[i] = check(subject)
			return nil
		})
	}
	_ = group.Wait() // none fails
	return results
}

// runAll runs checks in parallel, and returns their findings in order.
func runAll(checks ...func() []Finding) []Finding {
	return slices.Concat(inParallel(checks, func(check func() []Finding) []Finding { return check() })...)
}

func (d *doctor) withTimeout(ctx context.Context, request func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	err := request(limited)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("no answer within %s", d.Timeout)
	}
	return err
}

func (d *doctor) command(words ...[]string) string {
	quoted := slices.Concat(words...)
	for i, word := range quoted {
		quoted[i] = d.Quote(word)
	}
	return strings.Join(quoted, " ")
}

// tool returns the command for a tool that works on the config.
func (d *doctor) tool(words ...string) string {
	return d.command([]string{"vkconf"}, words, d.DatabaseFlags, d.KafkaFlags)
}
