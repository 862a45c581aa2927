// Package doctor checks all that a load depends on, and gives the mend for each fault.
//
// A check that cannot run because of an earlier fault is skipped, and every other
// runs. Hosts are asked at once, so that those that hang cost little more than one.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// Options say what to check.
type Options struct {
	// OpenDatabase returns a pool that has yet to connect.
	OpenDatabase func() (*pgxpool.Pool, error)
	Schema       schema.Schema
	// Connect reaches a cluster, and Registries reads the process's settings for schema registries.
	Connect    func(cluster string, brokers []string, conf map[string]string) (*source.Cluster, error)
	Registries func() ([]map[string]string, error)
	// Brokers and Topics are checked besides those of the config, which need not exist then.
	Brokers, Topics []string
	// TrustSQL holds the digests of other roles' SQL that the caller agrees to run.
	TrustSQL []string
	// Timeout is how long each answer may take.
	Timeout time.Duration

	// Quote makes text one word of a shell command.
	Quote func(string) string
	// DatabaseFlags and KafkaFlags are the words that lead a printed command to the same servers.
	DatabaseFlags, KafkaFlags []string
}

type doctor struct{ Options }

// Run returns what it found, the sound things too. It changes nothing.
func Run(ctx context.Context, options Options) []Finding {
	d := &doctor{options}
	return slices.Concat(atOnce(func() []Finding { return d.checkConfigured(ctx) }, func() []Finding {
		if len(d.Brokers) == 0 {
			return nil
		}
		named := &cluster{brokers: d.Brokers}
		for _, name := range d.Topics {
			named.topic(name)
		}
		return d.checkCluster(ctx, named)
	})...)
}

func (d *doctor) checkConfigured(ctx context.Context) []Finding {
	pool, err := d.OpenDatabase()
	if err != nil {
		return []Finding{failed("database", err.Error()), unconfigured("no database")}
	}
	defer pool.Close()
	db := &database{doctor: d, pool: pool}
	found, reached := db.check(ctx)
	if !reached {
		return append(found, unconfigured("no database"))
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
	found = append(found, slices.Concat(atOnce(checks...)...)...)
	found = append(found, d.checkRunning(config, found)...)
	for i := range found {
		found[i].excusePaused()
	}
	return found
}

func unconfigured(why string) Finding {
	return skipped("config", "its clusters, topics, tables and specs are not checked: "+why)
}

// mostAtOnce keeps a pattern of many topics from opening a connection for each.
const mostAtOnce = 32

// atOnce runs checks together, and returns their results in order.
func atOnce[T any](checks ...func() T) []T {
	results := make([]T, len(checks))
	var group errgroup.Group
	group.SetLimit(mostAtOnce)
	for i, check := range checks {
		group.Go(func() error {
			results[i] = check()
			return nil
		})
	}
	_ = group.Wait() // none fails
	return results
}

// eachAtOnce is atOnce for one check of many things.
func eachAtOnce[S, T any](subjects []S, check func(S) T) []T {
	checks := make([]func() T, len(subjects))
	for i, subject := range subjects {
		checks[i] = func() T { return check(subject) }
	}
	return atOnce(checks...)
}

// timely gives a question its time.
func (d *doctor) timely(ctx context.Context, question func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	err := question(limited)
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
