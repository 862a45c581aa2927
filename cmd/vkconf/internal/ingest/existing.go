package ingest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/schema"
)

func reads(m *schema.Microbatch, wanted draft) bool {
	return slices.ContainsFunc(m.Sources, func(s schema.Source) bool {
		if s.Pattern == "" || wanted.isPattern {
			return cmp.Or(s.Pattern, s.Name) == wanted.source
		}
		matches, _ := regexp.MatchString("^(?:"+s.Pattern+")$", wanted.source)
		return matches
	})
}

// existing finds the microbatch of the wanted name, or else one that would load the same rows under another.
func (p *planner) existing(wanted draft) (*schema.Microbatch, bool) {
	if m, found := first(p.config.microbatches, func(m *schema.Microbatch) bool { return strings.EqualFold(m.Name, wanted.name) }); found {
		return m, true
	}
	return first(p.config.microbatches, func(m *schema.Microbatch) bool {
		overlaps := reads(m, wanted) || slices.ContainsFunc(wanted.topics, func(topic string) bool { return reads(m, draft{source: topic}) })
		// One cluster may go by two addresses, so only a user who names a new microbatch is believed.
		return overlaps && m.Stored.Table == wanted.table && (shareHost(m.Hosts, p.Brokers) || p.spelt["microbatch"] == "")
	})
}

// checkShared refuses a table that is only named after the topic, if it is another topic's.
// Names that differ in letter case, in punctuation or after 63 bytes give the same table.
func (p *planner) checkShared(wanted draft, state tableState) error {
	if p.Table != "" || !state.exists {
		return nil
	}
	m, loaded := first(p.config.microbatches, func(m *schema.Microbatch) bool { return m.Stored.Table == wanted.table && !reads(m, wanted) })
	var owner string
	switch made := madeFor.FindStringSubmatch(state.comment); {
	case made != nil && made[1] != wanted.source:
		owner = "was made for topic " + made[1]
	case made == nil && loaded:
		owner = "microbatch " + m.Name + " loads from another topic"
	default:
		return nil
	}
	flag := "--table"
	if p.Pattern != "" {
		flag = "--table-format"
	}
	return fmt.Errorf("its name gives table %s, which %s; name another table with %s, or to load both into this one, give --topic %s --table %[1]s",
		wanted.table, owner, flag, wanted.source)
}

// carryOn accepts a microbatch as the wanted one, if no flag says otherwise.
func (p *planner) carryOn(ctx context.Context, wanted draft, m *schema.Microbatch) error {
	table := m.Stored.Table
	if name := p.spelt["microbatch"]; name != "" && !strings.EqualFold(name, m.Name) {
		return fmt.Errorf("microbatch %s loads it into %s already, and a second would double the rows; give --microbatch %[1]s", m.Name, table)
	}
	if !reads(m, wanted) || wanted.tableGiven && table != wanted.table || !shareHost(m.Hosts, p.Brokers) {
		var sources []string
		for _, s := range m.Sources {
			sources = append(sources, s.Name)
		}
		return fmt.Errorf("microbatch %s exists, and loads %s at %s into %s; nothing was changed. For another pipeline, give it a name with --microbatch",
			m.Name, cmp.Or(strings.Join(sources, ", "), "no enabled source"), m.Hosts, table)
	}
	spec, _ := first(p.config.Specs, func(s storedSpec) bool { return slices.Contains(s.Users, m.ID) })
	if differences, err := p.microbatchDifferences(ctx, m, spec); err != nil || len(differences) > 0 {
		return cmp.Or(err, differ("microbatch "+m.Name, differences, "microbatch"))
	}
	if differences, err := p.specDifferences(ctx, spec); err != nil || len(differences) > 0 {
		return cmp.Or(err, differ("its load spec "+spec.Name, differences, "load-spec"))
	}
	if state, err := p.place(ctx, &table); err != nil || !state.exists {
		return cmp.Or(err, fmt.Errorf("microbatch %s exists, but its table %s is gone; to start again from the oldest message, first run this SQL: SELECT %s.drop_pipeline(%s)",
			m.Name, table, pg.Name(string(p.Schema)), quote(m.Name)))
	}

	wanted.name, p.plan.Microbatches = m.Name, append(p.plan.Microbatches, m.Name)
	p.note(wanted, "It exists, and carries on into %s. Nothing was changed.", table)
	if p.spelt["offset"] != "" {
		p.note(wanted, "--offset counts only at the first run. To move it now, use vkconf microbatch --update --offset.")
	}
	return nil
}

func differ(object string, differences []admin.Difference, tool string) error {
	var stored []string
	for _, d := range differences {
		stored = append(stored, fmt.Sprintf("--%s is %s", d.Flag, cmp.Or(d.Stored, "not set")))
	}
	return fmt.Errorf("%s exists with other settings: %s. Ingest changes nothing that exists: leave the flags out, or first change them with vkconf %s --update",
		object, strings.Join(stored, "; "), tool)
}

func (p *planner) microbatchDifferences(ctx context.Context, m *schema.Microbatch, spec storedSpec) ([]admin.Difference, error) {
	differences, err := p.Differences(ctx, admin.Microbatch(), m.ID, p.Options.Microbatch)
	var after []string
	for _, other := range p.config.microbatches {
		if slices.Contains(m.After, other.ID) {
			after = append(after, other.Name)
		}
	}
	asSet := func(list string) []string {
		return slices.Compact(slices.Sorted(strings.FieldsFuncSeq(strings.ToLower(list), func(r rune) bool { return strings.ContainsRune(",; ", r) })))
	}
	for _, linked := range []admin.Difference{
		{Flag: "load-spec", Stored: spec.Name}, {Flag: "cluster", Stored: m.Cluster}, {Flag: "after", Stored: strings.Join(after, ",")},
	} {
		if value, given := p.spelt[linked.Flag]; given && !slices.Equal(asSet(value), asSet(linked.Stored)) {
			differences = append(differences, linked)
		}
	}
	return differences, err
}

// specDifferences lets the stored parameters be more than those given, since the first run added to them.
func (p *planner) specDifferences(ctx context.Context, spec storedSpec) ([]admin.Difference, error) {
	flags := maps.Clone(p.LoadSpec)
	given, err := loadspec.Stored{ParserParameters: flags["parser-parameters"]}.Spec()
	if err != nil {
		return nil, admin.Usagef("%w", err)
	}
	stored, err := loadspec.Stored{ParserParameters: spec.ParserParameters}.Spec()
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(given.Parser.Params, func(param loadspec.Param) bool { return !slices.Contains(stored.Parser.Params, param) }) {
		delete(flags, "parser-parameters")
	}
	differences, err := p.Differences(ctx, admin.LoadSpec(), spec.ID, flags)
	url, has := first(stored.Parser.Params, func(param loadspec.Param) bool { return param.Name == "schema_registry_url" })
	if has && p.registryGiven && url.Value != p.RegistryURL {
		differences = append(differences, admin.Difference{Flag: "schema-registry-url", Stored: login.ReplaceAllString(url.Value, "$1")})
	}
	return differences, err
}
