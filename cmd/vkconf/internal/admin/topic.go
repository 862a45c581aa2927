package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// Vertica 7.2 had one cluster for a scheduler, and one object for a topic.

// SetBrokers creates the scheduler's one cluster, or changes its hosts.
func (a *Admin) SetBrokers(ctx context.Context, hosts, validation string) error {
	catalog, err := pipeline.ReadCatalog(ctx, a.DB, a.Schema)
	if err != nil {
		return err
	}
	request := Request{Action: Create, Validation: validation, Flags: map[string]string{"cluster": "main", "hosts": hosts}}
	if len(catalog.Clusters) > 1 {
		return fmt.Errorf("schema %s has several clusters; change one with vkconf cluster --update", a.Schema)
	} else if len(catalog.Clusters) == 1 {
		request.Action, request.Flags["cluster"] = Update, catalog.Clusters[0].Name
	}
	return a.Do(ctx, Cluster(), request)
}

// AddTopic makes a microbatch and what it lacks, with the flags of their own tools. After a failure it can be run again.
func (a *Admin) AddTopic(ctx context.Context, topic, target string, flags map[string]string) error {
	table, err := loadspec.ParseTable(target)
	if err != nil {
		return output.Usagef("--target: %w", err)
	}
	if table.Schema == "" {
		if table.Schema, err = a.schemaOf(ctx, table.Name); err != nil {
			return err
		}
	}
	catalog, err := pipeline.ReadCatalog(ctx, a.DB, a.Schema)
	switch {
	case err != nil:
		return err
	case len(catalog.Clusters) != 1:
		return fmt.Errorf("topic --add needs one cluster in schema %s, as scheduler --add --brokers makes it, and there are %d", a.Schema, len(catalog.Clusters))
	case slices.ContainsFunc(catalog.Microbatches, func(m *schema.Microbatch) bool { return m.LoadSpec == topic }):
		return fmt.Errorf("topic %s has been added already; change it with vkconf microbatch and vkconf load-spec", topic)
	}
	cluster, loadSpec := catalog.Clusters[0], Create
	if catalog.LoadSpec(topic) != nil {
		loadSpec = Update
	}
	for _, step := range []struct {
		object *Object
		action Action
		exists bool
		flags  map[string]string
	}{
		{Target(), Create, slices.Contains(catalog.Targets, table), map[string]string{"target-table": target}},
		{Source(), Create, slices.ContainsFunc(cluster.Sources, func(s schema.ClusterSource) bool { return s.Name == topic }), map[string]string{"source": topic, "cluster": cluster.Name}},
		{LoadSpec(), loadSpec, false, map[string]string{"load-spec": topic, "parser": "KafkaParser"}},
		{Microbatch(), Create, false, map[string]string{"microbatch": topic, "load-spec": topic, "add-source": topic, "target-table": target}},
	} {
		for _, f := range step.object.Fields {
			if value, given := flags[f.Flag]; given && f.On&Create != 0 && (f.Flag != "enabled" || step.object.Tool == "microbatch") {
				step.flags[f.Flag] = value
			}
		}
		if !step.exists {
			if err := a.Do(ctx, step.object, Request{Action: step.action, Validation: refuse, Flags: step.flags}); err != nil {
				return err
			}
		}
	}
	return nil
}
