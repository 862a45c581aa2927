package admin

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/params"
)

// directory finds the objects of one kind by name.
type directory struct {
	tool string
	// query lists each object's id, name and place: its cluster or its schema.
	query   string
	anyCase bool
}

func findCluster(ctx context.Context, tx pgx.Tx, name string) (int64, error) {
	return directory{"cluster", "SELECT id, cluster, '' FROM stream_clusters", true}.find(ctx, tx, name, "", "")
}

func findLoadSpec(ctx context.Context, tx pgx.Tx, name string) (int64, error) {
	return directory{"load-spec", "SELECT id, load_spec, '' FROM stream_load_specs", false}.find(ctx, tx, name, "", "")
}

// findSource looks in the cluster that clusterFlag names, or else in all.
func (e *edit) findSource(ctx context.Context, tx pgx.Tx, name, clusterFlag string) (int64, error) {
	cluster := strings.ToLower(e.values[clusterFlag])
	if cluster != "" {
		if _, err := findCluster(ctx, tx, cluster); err != nil {
			return 0, err
		}
	}
	const query = "SELECT s.id, s.source, c.cluster FROM stream_sources s JOIN stream_clusters c ON c.id = s.cluster"
	return directory{"source", query, false}.find(ctx, tx, name, cluster, clusterFlag)
}

func findTarget(ctx context.Context, tx pgx.Tx, e *edit) (int64, error) {
	const query = "SELECT id, target_table, target_schema FROM stream_targets"
	return directory{"target", query, false}.find(ctx, tx, e.values["target-table"], e.values["target-schema"], "target-schema")
}

// find needs no place for a name that occurs in only one.
func (d directory) find(ctx context.Context, tx pgx.Tx, name, place, placeFlag string) (int64, error) {
	var id, found int64
	var itsName, itsPlace string
	var names, places []string
	rows, _ := tx.Query(ctx, d.query+" ORDER BY 2, 3")
	_, err := pgx.ForEachRow(rows, []any{&id, &itsName, &itsPlace}, func() error {
		if place != "" && itsPlace != place {
			return nil
		}
		names = append(names, itsName)
		if itsName == name || d.anyCase && strings.EqualFold(itsName, name) {
			found, places = id, append(places, itsPlace)
		}
		return nil
	})
	switch {
	case err != nil:
		return 0, err
	case len(places) > 1:
		return 0, fmt.Errorf("there is a %s %s in each of %s; choose with --%s", d.tool, name, strings.Join(places, ", "), placeFlag)
	case len(places) == 1:
		return found, nil
	}
	err = params.Unknown(d.tool, name, names)
	if place != "" {
		err = fmt.Errorf("--%s %s: %w", placeFlag, place, err)
	}
	return 0, fmt.Errorf("%w (vkconf %s --create adds one)", err, d.tool)
}
