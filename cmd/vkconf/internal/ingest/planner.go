package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/internal/sqlscan"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/source"
)

// planner makes a [Plan].
type planner struct {
	*admin.Admin
	Options
	spelt   map[string]string // the microbatch's flags, as they would be stored
	table   loadspec.Table
	pattern *regexp.Regexp
	format  tableFormat
	// registryGiven is false if RegistryURL comes from the client settings.
	registryGiven bool

	config      config
	zone        string // the database's TimeZone
	clusterName string
	cluster     *source.Cluster

	plan       Plan
	newSchemas []string
}

// connect first finds the cluster's name, since the process may have settings for it.
func (p *planner) connect() (err error) {
	p.clusterName = strings.ToLower(p.spelt["cluster"])
	if known, exists := p.config.cluster(p.clusterName); exists && !shareHost(known.Hosts, p.Brokers) {
		return fmt.Errorf("cluster %s has the hosts %s, and none of --brokers; choose another --cluster", known.Name, known.Hosts)
	}
	if p.clusterName == "" {
		known, _ := first(p.config.Clusters, func(c cluster) bool { return shareHost(c.Hosts, p.Brokers) })
		p.clusterName = cmp.Or(known.Name, freeName("main", func(name string) bool {
			_, taken := p.config.cluster(name)
			return taken
		}))
	}
	p.cluster, err = p.Kafka.Connect(p.clusterName, strings.Split(p.Brokers, ","), nil)
	return err
}

func (p *planner) note(wanted draft, format string, args ...any) {
	p.plan.notes = append(p.plan.notes, wanted.name+": "+fmt.Sprintf(format, args...))
}

func (p *planner) create(object *admin.Object, flags map[string]string) {
	p.plan.Steps = append(p.plan.Steps, Step{Object: object, Flags: flags})
}

func (p *planner) execute(sql string) {
	p.plan.Steps, p.plan.made = append(p.plan.Steps, Step{SQL: sql}), append(p.plan.made, sql+";\n")
}

// add plans a pipeline, unless it exists.
func (p *planner) add(ctx context.Context, wanted draft) error {
	state, err := p.place(ctx, &wanted.table)
	if err != nil {
		return err
	}
	if m, exists := p.existing(wanted); exists {
		return p.carryOn(ctx, wanted, m)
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
	names := []string{wanted.table.Schema, wanted.table.Name}
	for _, c := range d.columns {
		names = append(names, c.name)
	}
	quoted, err := p.quoteNames(ctx, names)
	if err != nil {
		return err
	}
	table := quoted[wanted.table.Schema] + "." + quoted[wanted.table.Name]
	if !state.schemaExists && !slices.Contains(p.newSchemas, wanted.table.Schema) {
		p.newSchemas = append(p.newSchemas, wanted.table.Schema)
		p.execute("CREATE SCHEMA " + quoted[wanted.table.Schema])
	}
	if !state.exists {
		p.execute(d.sql(table, quoted))
		p.plan.Steps = append(p.plan.Steps, Step{SQL: d.marks(table, quoted, wanted.source)})
	}
	for _, note := range g.notes {
		p.note(wanted, "%s", note)
	}
	return p.configure(wanted, table, g, len(d.columns)+len(state.columns))
}

// defaultMostColumns is where --evolve stops, unless it is told otherwise.
const defaultMostColumns = 200

// configure plans the config objects that are missing, for a table of so many columns.
func (p *planner) configure(wanted draft, table string, g *guess, width int) error {
	c := &p.config
	if !c.Exists {
		c.Exists, p.plan.made = true, append(p.plan.made, fmt.Sprintf("Created the scheduler in schema %s.\n", p.Schema))
		p.create(admin.Scheduler(), nil)
	}
	if _, exists := c.cluster(p.clusterName); !exists {
		c.Clusters = append(c.Clusters, cluster{p.clusterName, p.Brokers})
		p.create(admin.Cluster(), map[string]string{"cluster": p.clusterName, "hosts": p.Brokers})
	}
	switch known, exists := first(c.Sources, func(s storedSource) bool { return s.Name == wanted.source && s.Cluster == p.clusterName }); {
	case exists && !known.Enabled:
		return errors.New("its source is disabled; enable it with vkconf source --update --enabled true")
	case exists:
	case wanted.isPattern:
		p.create(admin.Source(), map[string]string{"cluster": p.clusterName, "topic-pattern": wanted.source})
	default:
		p.create(admin.Source(), map[string]string{"cluster": p.clusterName, "source": wanted.source})
	}
	if !slices.Contains(c.Targets, wanted.table) {
		p.create(admin.Target(), map[string]string{"target-table": table})
	}

	flags := maps.Clone(p.Options.Microbatch)
	delete(flags, "cluster")
	flags["microbatch"], flags["target-table"], flags["load-spec"] = wanted.name, table, p.configureSpec(wanted, g)
	flags["add-source"], flags["add-source-cluster"] = wanted.source, p.clusterName
	if _, given := flags["evolve"]; !given && g.evolves() {
		flags["evolve"] = "add-columns"
		if _, given := flags["evolve-max-columns"]; !given && 2*width > defaultMostColumns {
			flags["evolve-max-columns"] = strconv.Itoa(min(2*width, 1500))
		}
	}
	p.create(admin.Microbatch(), flags)

	p.plan.created = append(p.plan.created, wanted.name)
	p.plan.Microbatches = append(p.plan.Microbatches, wanted.name)
	reading := strings.TrimSpace(fmt.Sprintf("%s %s(%s)", g.filters, g.parserName(), g.parameters()))
	p.plan.made = append(p.plan.made, fmt.Sprintf("Created microbatch %s: topic %s into %s, by %s.\n", wanted.name, wanted.source, table, sqlscan.WithoutSecrets(reading)))
	return nil
}

// configureSpec returns the load spec's name.
func (p *planner) configureSpec(wanted draft, g *guess) string {
	name := p.spelt["load-spec"]
	if g.fixed {
		return name
	}
	flags := maps.Clone(p.LoadSpec)
	flags["load-spec"] = cmp.Or(name, freeName(wanted.name, func(name string) bool {
		_, taken := p.config.spec(name)
		return taken
	}))
	flags["parser"] = g.parser
	for flag, value := range map[string]string{"filters": g.filters, "parser-parameters": g.parameters()} {
		if value != "" {
			flags[flag] = value
		}
	}
	p.config.Specs = append(p.config.Specs, storedSpec{Name: flags["load-spec"]})
	p.create(admin.LoadSpec(), flags)
	return flags["load-spec"]
}
