package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/flagvalue"
	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/internal/sqlscan"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/schema"
)

// Catalog is what a config schema holds, to compare definitions with.
type Catalog struct {
	schema.Config
	Microbatches []*schema.Microbatch

	db     schema.DB
	schema schema.Schema
	exists bool
}

// ReadCatalog returns an empty catalog if the schema does not exist.
func ReadCatalog(ctx context.Context, db schema.DB, s schema.Schema) (*Catalog, error) {
	c := &Catalog{db: db, schema: s}
	err := s.Transact(ctx, db, func(tx pgx.Tx) (err error) {
		c.exists = true
		if c.Microbatches, err = schema.Settings.Users(ctx, tx, 0); err == nil {
			c.Config, err = schema.ReadConfig(ctx, tx)
		}
		return err
	})
	if err != nil && !errors.Is(err, schema.ErrNotFound) {
		return nil, err
	}
	return c, nil
}

// ClusterFor returns the name of the cluster with some brokers: the one that is asked for, or else one that has them, or else a new one.
func (c *Catalog) ClusterFor(name, brokers string) (string, error) {
	name = strings.ToLower(name)
	if known := c.Cluster(name); known != nil && !ShareBroker(known.Hosts, brokers) {
		return "", fmt.Errorf("cluster %s has the hosts %s, and none of --brokers; choose another --cluster", known.Name, known.Hosts)
	}
	if i := slices.IndexFunc(c.Clusters, func(known schema.Cluster) bool { return ShareBroker(known.Hosts, brokers) }); name == "" && i >= 0 {
		return c.Clusters[i].Name, nil
	}
	free := "main"
	for n := 2; c.Cluster(free) != nil; n++ {
		free = fmt.Sprint("main_", n)
	}
	return cmp.Or(name, free), nil
}

// Change is a new microbatch, and which of the objects that it needs are new too.
type Change struct {
	Definition
	NewSchema, NewCluster, NewSource, NewTarget, NewLoadSpec bool
}

// Add works out what saving a new definition creates, and notes that for the definitions added after it.
func (c *Catalog) Add(d Definition) (Change, error) {
	change := Change{
		Definition: d, NewSchema: !c.exists, NewCluster: c.Cluster(d.Cluster) == nil, NewLoadSpec: c.LoadSpec(d.LoadSpec) == nil,
		NewTarget: !slices.Contains(c.Targets, d.Table),
	}
	c.exists = true
	if change.NewCluster {
		c.Clusters = append(c.Clusters, schema.Cluster{Name: d.Cluster, Hosts: d.Brokers})
	}
	if change.NewTarget {
		c.Targets = append(c.Targets, d.Table)
	}
	if change.NewLoadSpec {
		c.LoadSpecs = append(c.LoadSpecs, schema.LoadSpec{Name: d.LoadSpec})
	}
	cluster := c.Cluster(d.Cluster)
	i := slices.IndexFunc(cluster.Sources, func(s schema.ClusterSource) bool { return s.Name == d.Source })
	if change.NewSource = i < 0; change.NewSource {
		cluster.Sources = append(cluster.Sources, schema.ClusterSource{Source: schema.Source{Name: d.Source}, Enabled: true})
	} else if !cluster.Sources[i].Enabled {
		return change, errors.New("its source is disabled; enable it with vkconf source --update --enabled true")
	}
	return change, nil
}

// IsReadBy reports whether a microbatch reads the definition's topic or pattern, in whichever cluster.
func (d *Definition) IsReadBy(m *schema.Microbatch) bool {
	return slices.ContainsFunc(m.Sources, func(s schema.Source) bool {
		if s.Pattern == "" || d.IsPattern {
			return cmp.Or(s.Pattern, s.Name) == d.Source
		}
		pattern, err := CompilePattern(s.Pattern)
		return err == nil && pattern.MatchString(d.Source)
	})
}

// ShareBroker reports whether two lists of brokers have one in common.
func ShareBroker(a, b string) bool {
	hosts := func(list string) []string {
		return kafka.SplitBrokers(strings.ReplaceAll(strings.ToLower(list)+",", ":9092,", ","))
	}
	return slices.ContainsFunc(hosts(a), func(host string) bool { return slices.Contains(hosts(b), host) })
}

// Difference is a flag whose value is not the stored one.
type Difference struct {
	// Stored is empty for NULL, and holds no secret.
	Flag, Stored string
}

// Compare lists where a microbatch differs from what a definition states, apart from its source, target and load spec's options.
func (c *Catalog) Compare(ctx context.Context, d *Definition, m *schema.Microbatch) ([]Difference, error) {
	differences, err := c.compareRow(ctx, schema.Microbatches, m.ID, d.Options)
	var after []string
	for _, other := range c.Microbatches {
		if slices.Contains(m.After, other.ID) {
			after = append(after, other.Name)
		}
	}
	asSet := func(list string) []string {
		return slices.Compact(slices.Sorted(slices.Values(flagvalue.Split(strings.ToLower(list)))))
	}
	compare := func(flag string, given bool, wanted, stored string) {
		if given && !slices.Equal(asSet(wanted), asSet(stored)) {
			differences = append(differences, Difference{flag, stored})
		}
	}
	compare("load-spec", d.LoadSpec != "", d.LoadSpec, m.LoadSpec)
	compare("cluster", d.Cluster != "", d.Cluster, m.Cluster)
	compare("after", d.Options.Has("after"), d.Options.Get("after"), strings.Join(after, ","))
	return differences, err
}

// CompareLoadSpec lists where a load spec differs from the options. It may have more parser parameters than they state.
func (c *Catalog) CompareLoadSpec(ctx context.Context, values Values, spec *schema.LoadSpec) ([]Difference, error) {
	given, err := loadspec.Stored{ParserParameters: values.Get("parser-parameters")}.Spec()
	if err != nil {
		return nil, InvalidError{err}
	}
	stored, err := loadspec.Stored{ParserParameters: spec.ParserParameters}.Spec()
	if err != nil {
		return nil, err
	}
	values = maps.Clone(values)
	if !slices.ContainsFunc(given.Parser.Params, func(param loadspec.Param) bool { return !slices.Contains(stored.Parser.Params, param) }) {
		delete(values, "parser-parameters")
	}
	if spec.Parser != "" && strings.EqualFold(values.Get("parser"), spec.Parser) {
		delete(values, "parser")
	}
	return c.compareRow(ctx, schema.LoadSpecs, spec.ID, values)
}

func (c *Catalog) compareRow(ctx context.Context, table schema.Table, id int64, values Values) (found []Difference, err error) {
	if values, err = values.Parse(); err != nil {
		return nil, err
	}
	row := values.row(table)
	err = c.schema.Transact(ctx, c.db, func(tx pgx.Tx) error {
		for _, o := range options {
			if wanted, given := row[o.Column]; given {
				if differs, stored, err := table.Differs(ctx, tx, id, o.Column, wanted); err != nil {
					return err
				} else if differs {
					found = append(found, Difference{o.Flag, sqlscan.WithoutSecrets(stored)})
				}
			}
		}
		return nil
	})
	return found, err
}
