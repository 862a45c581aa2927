package doctor

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/registry"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/record"
)

// registryUse is one set of schema_registry_* parameters.
type registryUse struct {
	settings map[string]string
	users    []*user
}

func (d *doctor) checkRegistries(ctx context.Context, microbatches []*microbatch) []Finding {
	known, err := d.Registries()
	if err != nil {
		return []Finding{failed("registry settings", err.Error())}
	}
	open := registry.Opener(known)
	var uses []*registryUse
	for _, m := range microbatches {
		spec, err := m.Stored.Spec()
		if err != nil {
			continue // a fault of the spec is reported with its table
		}
		_, _ = parser.New(spec.Parser, func(settings map[string]string) (record.Registry, error) {
			opened, err := open(settings)
			if err == nil {
				i := slices.IndexFunc(uses, func(u *registryUse) bool { return maps.Equal(u.settings, settings) })
				if i < 0 {
					i, uses = len(uses), append(uses, &registryUse{settings: settings})
				}
				uses[i].users = append(uses[i].users, m.user)
			}
			return opened, err
		})
	}
	return slices.Concat(inParallel(uses, func(u *registryUse) []Finding { return affecting(u.users, d.checkRegistry(ctx, u, open)) })...)
}

// checkRegistry names it by its users, since its address may hold a password.
func (d *doctor) checkRegistry(ctx context.Context, use *registryUse, open parser.OpenRegistry) Finding {
	var names []string
	for _, u := range use.users {
		names = append(names, u.Subject)
	}
	subject := "registry of " + listFirst(names)
	use.settings["schema_registry_timeout"] = d.Timeout.String()
	r, err := open(use.settings)
	if err != nil {
		return failed(subject, err.Error())
	}
	pinned, err := r.Pinned(ctx)
	if pinned != nil {
		return passed(subject, "it has the subject and version that are named")
	}
	if err == nil {
		// Only a registry that takes the login can say that it has no such schema.
		if _, err = r.ByID(ctx, record.SchemaID{Number: math.MaxInt32}, ""); err == nil || fault.Of(err) == fault.Record {
			return passed(subject, "it answers")
		}
	}
	if fault.Of(err) == fault.Transient {
		return failed(subject, err.Error()).advise("start it, or change schema_registry_url with vkconf load-spec --update --parser-parameters")
	}
	return failed(subject, err.Error())
}
