package ingest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/internal/sqlscan"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/source"
)

// planner makes a [Plan].
type planner struct {
	*Env
	Options
	values  pipeline.Values // Options.Values, parsed
	table   loadspec.Table
	pattern *regexp.Regexp
	listed  []string // the topics, if --topic names several
	format  tableFormat
	// registryGiven is false if RegistryURL comes from the client settings.
	registryGiven bool

	catalog     *pipeline.Catalog
	zone        string // the database's TimeZone
	clusterName string
	cluster     *source.Cluster

	plan       Plan
	newSchemas []string
}

// connect first finds the cluster's name, since the process may have settings for it.
func (p *planner) connect() (err error) {
	if p.clusterName, err = p.catalog.ClusterFor(p.Cluster, p.Brokers); err != nil {
		return err
	}
	p.cluster, err = p.Kafka.Connect(p.clusterName, kafka.SplitBrokers(p.Brokers), nil)
	return err
}

func (p *planner) note(wanted draft, format string, args ...any) {
	p.plan.notes = append(p.plan.notes, wanted.Name+": "+fmt.Sprintf(format, args...))
}

func (p *planner) execute(sql string) {
	p.plan.Steps, p.plan.made = append(p.plan.Steps, Step{SQL: sql}), append(p.plan.made, sql+";\n")
}

// add plans a pipeline, unless it exists.
func (p *planner) add(ctx context.Context, wanted draft) error {
	state, err := p.place(ctx, &wanted.Table)
	if err != nil {
		return err
	}
	if m, exists := p.existing(wanted); exists {
		return p.reuse(ctx, wanted, m)
	}
	if err := p.checkShared(wanted, state); err != nil {
		return err
	}
	g, err := p.newGuess(ctx, wanted, state)
	if err != nil {
		return err
	}
	d, err := p.study(ctx, g, wanted, state)
	if err != nil {
		return err
	}
	names := []string{wanted.Table.Schema, wanted.Table.Name}
	for _, c := range d.columns {
		names = append(names, c.name)
	}
	quoted, err := p.quoteNames(ctx, names)
	if err != nil {
		return err
	}
	table := quoted[wanted.Table.Schema] + "." + quoted[wanted.Table.Name]
	if !state.schemaExists && !slices.Contains(p.newSchemas, wanted.Table.Schema) {
		p.newSchemas = append(p.newSchemas, wanted.Table.Schema)
		p.execute("CREATE SCHEMA " + quoted[wanted.Table.Schema])
	}
	if !state.exists {
		p.execute(d.sql(table, quoted))
		p.plan.Steps = append(p.plan.Steps, Step{SQL: d.marks(table, quoted, wanted.Source)})
	}
	for _, note := range g.notes {
		p.note(wanted, "%s", note)
	}
	change, err := p.define(ctx, wanted, g, len(d.columns)+len(state.columns))
	if err != nil {
		return err
	}
	if change.NewSchema {
		p.plan.made = append(p.plan.made, fmt.Sprintf("Created the scheduler in schema %s.\n", p.Schema))
	}
	p.plan.Steps = append(p.plan.Steps, Step{Change: change, Table: table})
	p.plan.Created = append(p.plan.Created, wanted.Name)
	p.plan.Microbatches = append(p.plan.Microbatches, wanted.Name)
	reading := strings.TrimSpace(fmt.Sprintf("%s %s(%s)", g.filters, g.parserName(), g.parameters()))
	p.plan.made = append(p.plan.made, fmt.Sprintf("Created microbatch %s: topic %s into %s, by %s.\n", wanted.Name, wanted.Source, table, sqlscan.WithoutSecrets(reading)))
	return nil
}

// largestMaxColumns is the maximum of --evolve-max-columns.
const largestMaxColumns = 1500

// define completes a definition with what was inferred, for a table of so many columns.
func (p *planner) define(ctx context.Context, wanted draft, g *guess, width int) (pipeline.Change, error) {
	d := wanted.Definition
	d.Cluster, d.Options = p.clusterName, maps.Clone(d.Options)
	d.LoadSpec = cmp.Or(d.LoadSpec, freeName(d.Name, func(name string) bool { return p.catalog.LoadSpec(name) != nil }))
	chosen := g.chosen()
	d.Options["parser"] = chosen.Parser
	for flag, value := range map[string]string{"target-columns": chosen.Columns, "filters": chosen.Filters, "parser-parameters": chosen.ParserParameters} {
		if value != "" {
			d.Options[flag] = value
		}
	}
	if !d.Options.Has("evolve") && g.evolves() {
		d.Options["evolve"] = "add-columns"
		if !d.Options.Has("evolve-max-columns") && 2*width > pipeline.DefaultMaxColumns {
			d.Options["evolve-max-columns"] = strconv.Itoa(min(2*width, largestMaxColumns))
		}
	}
	if err := d.Validate(); err != nil { // a dry run gets no other check
		return pipeline.Change{}, err
	}
	if !d.IsPattern {
		topics, err := p.cluster.Topics(ctx, d.Source)
		if err != nil {
			return pipeline.Change{}, err
		}
		d.Partitions = len(topics[0].Partitions)
	} else if len(wanted.topics) == 0 {
		p.Warn(fmt.Sprintf("no topic's whole name matches %s yet", d.Source))
	}
	return p.catalog.Add(d)
}
