// Package group lists, describes, deletes and resets consumer groups.
package group

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkatool"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/kafka"
)

// Delete deletes groups and their offsets, or none if one of them is missing or in use.
func Delete(ctx context.Context, env *kafkatool.Env, names []string) error {
	admin, err := env.Admin(ctx)
	if err != nil {
		return err
	}
	groups, err := readGroups(ctx, env, names, false)
	if err != nil {
		return err
	}
	for _, g := range groups {
		if err := checkEmpty(g); err != nil {
			return err
		}
	}
	for _, g := range groups {
		if _, err := admin.DeleteGroup(ctx, g.Name); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return fmt.Errorf("deleting group %q: %w", g.Name, kafka.Classify(err))
		}
		env.Note(fmt.Sprintf("Deleted group %s.", output.Escape(g.Name)))
		if g.IsCopy() {
			env.Note("It held only a copy of a microbatch's offsets. The microbatch has not moved, and creates the group again when it runs.")
		} else if len(g.TableCopies) > 0 {
			env.Note("It held copies of positions in vkconf_copy_offsets. Those have not moved, so a COPY from -3 continues where it was.")
		}
	}
	return nil
}

func checkEmpty(g *kafkatool.Group) error {
	if len(g.Members) == 0 {
		return nil
	}
	return fmt.Errorf("group %q has %s, which --describe --members lists; stop them first", g.Name, kafkatool.Plural(int64(len(g.Members)), "live member"))
}

// readGroups refuses a group that does not exist or, with ifExists, leaves it out.
func readGroups(ctx context.Context, env *kafkatool.Env, names []string, ifExists bool) (groups []*kafkatool.Group, _ error) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		g, err := env.ReadGroup(ctx, name)
		if err != nil {
			return nil, err
		}
		if g.Exists() {
			groups = append(groups, g)
		} else if !ifExists {
			return nil, fmt.Errorf("there is no group %q; --list shows the groups", name)
		}
	}
	return groups, nil
}
