package ingest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/setup"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// existing finds the microbatch of the wanted name, or else one that would load the same rows under another.
func (p *planner) existing(wanted draft) (*schema.Microbatch, bool) {
	if m, found := first(p.catalog.Microbatches, func(m *schema.Microbatch) bool { return strings.EqualFold(m.Name, wanted.Name) }); found {
		return m, true
	}
	return first(p.catalog.Microbatches, func(m *schema.Microbatch) bool {
		overlaps := wanted.IsReadBy(m) || slices.ContainsFunc(wanted.topics, func(topic string) bool { return (&pipeline.Definition{Source: topic}).IsReadBy(m) })
		// One cluster may have two addresses, so other brokers count as another cluster only if the user names a new microbatch.
		return overlaps && m.Stored.Table == wanted.Table && (pipeline.ShareBroker(m.Hosts, p.Brokers) || p.Microbatch == "")
	})
}

// checkShared refuses a table that is only named after the topic, if it is another topic's.
// Names that differ in letter case, in punctuation or after 63 bytes give the same table.
func (p *planner) checkShared(wanted draft, state tableState) error {
	if p.Table != "" || !state.exists {
		return nil
	}
	m, loaded := first(p.catalog.Microbatches, func(m *schema.Microbatch) bool { return m.Stored.Table == wanted.Table && !wanted.IsReadBy(m) })
	var owner string
	switch made := madeFor.FindStringSubmatch(state.comment); {
	case made != nil && made[1] != wanted.Source:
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
		wanted.Table, owner, flag, wanted.Source)
}

// reuse accepts a microbatch as the wanted one, if no flag says otherwise.
func (p *planner) reuse(ctx context.Context, wanted draft, m *schema.Microbatch) error {
	table := m.Stored.Table
	if p.Microbatch != "" && !strings.EqualFold(p.Microbatch, m.Name) {
		return fmt.Errorf("microbatch %s loads it into %s already, and a second would double the rows; give --microbatch %[1]s", m.Name, table)
	}
	if !wanted.IsReadBy(m) || wanted.tableGiven && table != wanted.Table || !pipeline.ShareBroker(m.Hosts, p.Brokers) {
		var sources []string
		for _, s := range m.Sources {
			sources = append(sources, s.Name)
		}
		return fmt.Errorf("microbatch %s exists, and loads %s at %s into %s; nothing was changed. For another pipeline, give it a name with --microbatch",
			m.Name, cmp.Or(strings.Join(sources, ", "), "no enabled source"), m.Hosts, table)
	}
	if differences, err := p.catalog.Compare(ctx, &wanted.Definition, m); err != nil || len(differences) > 0 {
		return cmp.Or(err, setup.Differ("microbatch "+m.Name, differences, "microbatch"))
	}
	if err := p.checkLoadSpec(ctx, "its load spec", p.catalog.LoadSpec(m.LoadSpec)); err != nil {
		return err
	}
	if state, err := p.place(ctx, &table); err != nil || !state.exists {
		return cmp.Or(err, fmt.Errorf("microbatch %s exists, but its table %s is gone; to start again from the oldest message, first run this SQL: SELECT %s.drop_pipeline(%s)",
			m.Name, table, pg.Name(string(p.Schema)), quote(m.Name)))
	}

	wanted.Name, p.plan.Microbatches = m.Name, append(p.plan.Microbatches, m.Name)
	p.note(wanted, "It exists, and resumes loading into %s. Nothing was changed.", table)
	if p.values.Has("offset") {
		p.note(wanted, "--offset applies only to the first run. To move it now, use vkconf microbatch --update --offset.")
	}
	return nil
}

// checkLoadSpec refuses a stored load spec that the flags contradict.
func (p *planner) checkLoadSpec(ctx context.Context, subject string, spec *schema.LoadSpec) error {
	differences, err := p.catalog.CompareLoadSpec(ctx, p.Values, spec)
	if err != nil {
		return err
	}
	stored, err := loadspec.Stored{ParserParameters: spec.ParserParameters}.Spec()
	if err != nil {
		return err
	}
	url, has := first(stored.Parser.Params, func(param loadspec.Param) bool { return param.Name == "schema_registry_url" })
	if has && p.registryGiven && url.Value != p.RegistryURL {
		differences = append(differences, pipeline.Difference{Flag: "schema-registry-url", Stored: login.ReplaceAllString(url.Value, "$1")})
	}
	if len(differences) == 0 {
		return nil
	}
	return setup.Differ(subject+" "+spec.Name, differences, "load-spec")
}

func first[T any](among []T, matches func(T) bool) (found T, ok bool) {
	if i := slices.IndexFunc(among, matches); i >= 0 {
		return among[i], true
	}
	return found, false
}
