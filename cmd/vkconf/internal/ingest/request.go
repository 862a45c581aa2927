package ingest

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/loadspec"
)

// readFlags refuses wrong usage, before anything is asked of a server.
func (p *planner) readFlags() (err error) {
	eachItsOwn := p.Pattern != "" && p.Table == ""
	switch {
	case p.Brokers == "":
		return admin.Usagef("ingest needs --brokers")
	case (p.Topic == "") == (p.Pattern == ""):
		return admin.Usagef("give exactly one of --topic and --topic-pattern")
	case p.TableFormat != "" && !eachItsOwn:
		return admin.Usagef("--table-format goes with --topic-pattern, and in place of --table")
	case eachItsOwn && p.Options.Microbatch["microbatch"] != "":
		return admin.Usagef("--microbatch names one pipeline, and this makes one for each topic; for one that reads them all, give --table")
	case strings.Contains(p.RegistryURL, "@"):
		return admin.Usagef("--schema-registry-url is stored, so it must hold no login; give that as basic.auth.user.info, beside schema.registry.url in --command-config")
	}
	if p.registryGiven = p.RegistryURL != ""; !p.registryGiven && len(p.Registries) > 0 {
		p.RegistryURL = login.ReplaceAllString(p.Registries[0]["schema.registry.url"], "$1")
	}
	cluster, err := admin.Cluster().Spelt(map[string]string{"hosts": p.Brokers})
	if err != nil {
		return admin.Usagef("%s", strings.Replace(err.Error(), "--hosts", "--brokers", 1))
	}
	p.Brokers = cluster["hosts"]
	if p.spelt, err = admin.Microbatch().Spelt(p.Options.Microbatch); err != nil {
		return err
	}
	if _, err := admin.LoadSpec().Spelt(p.LoadSpec); err != nil {
		return err
	}
	if p.Table != "" {
		if p.table, err = loadspec.ParseTable(p.Table); err != nil {
			return admin.Usagef("--table: %w", err)
		}
	}
	if p.Pattern == "" {
		return nil
	}
	if _, err := regexp.Compile(p.Pattern); err != nil {
		return admin.Usagef("--topic-pattern: %w", err)
	}
	if p.pattern, err = regexp.Compile("^(?:" + p.Pattern + ")$"); err != nil {
		return admin.Usagef("--topic-pattern: %w", err)
	}
	if p.format, err = newTableFormat(cmp.Or(p.TableFormat, "$0"), p.pattern); err != nil {
		return admin.Usagef("--table-format: %w", err)
	}
	return nil
}

// login matches what stands between an address's scheme and its host.
var login = regexp.MustCompile(`(^|://)[^/]*@`)

// pipelines lists what the flags ask for.
func (p *planner) pipelines(ctx context.Context) (wanted []draft, err error) {
	name := p.spelt["microbatch"]
	if p.Topic != "" {
		table := cmp.Or(p.table, loadspec.Table{Name: plainName(p.Topic)})
		return []draft{{name: cmp.Or(name, p.Topic), source: p.Topic, topics: []string{p.Topic}, table: table, tableGiven: p.Table != ""}}, nil
	}
	all, err := p.cluster.Topics(ctx)
	if err != nil {
		return nil, err
	}
	var topics []string
	for _, topic := range all {
		if !topic.Internal && p.pattern.MatchString(topic.Name) {
			topics = append(topics, topic.Name)
		}
	}
	switch {
	case p.Table != "":
		return []draft{{name: cmp.Or(name, p.table.Name), source: p.Pattern, isPattern: true, topics: topics, table: p.table, tableGiven: true}}, nil
	case len(topics) == 0:
		return nil, fmt.Errorf("no topic's whole name matches %s; vkconf topic --list shows them", p.Pattern)
	}
	takers := map[loadspec.Table]string{}
	for _, topic := range topics {
		table := p.format.tableOf(topic)
		switch {
		case table.Name == "":
			return nil, fmt.Errorf("--table-format gives topic %s a table with no name", topic)
		case takers[table] != "":
			return nil, fmt.Errorf("topics %s and %s would both have table %s; tell them apart with --table-format, or load them together with --table", takers[table], topic, table)
		}
		takers[table] = topic
		wanted = append(wanted, draft{name: topic, source: topic, topics: []string{topic}, table: table, tableGiven: p.TableFormat != ""})
	}
	return wanted, nil
}

// stored returns the flags as a microbatch would hold them, as far as they bear on its table.
func (p *planner) stored() loadspec.Stored {
	flags := p.spelt
	return loadspec.Stored{
		Columns: flags["target-columns"], Filters: p.LoadSpec["filters"], Parser: p.LoadSpec["parser"], ParserParameters: p.LoadSpec["parser-parameters"],
		SourceParameters: p.LoadSpec["uds-kv-parameters"],
		Write: loadspec.StoredWrite{
			Mode: loadspec.Mode(flags["write-mode"]), KeyColumns: flags["key-columns"], VersionColumn: flags["version-column"],
			Where: flags["where"], Transform: flags["transform"], MaxColumns: min(1, len(flags["evolve"])),
		},
	}
}
