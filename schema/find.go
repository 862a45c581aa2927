package schema

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/params"
)

// directories say how to find each table's objects by name. A query lists
// each object's id, name and place: its cluster or its schema.
var directories = map[Table]struct {
	tool, query string
	anyCase     bool
}{
	Clusters:     {"cluster", "SELECT id, cluster, '' FROM stream_clusters", true},
	Sources:      {"source", "SELECT s.id, s.source, c.cluster FROM stream_sources s JOIN stream_clusters c ON c.id = s.cluster", false},
	Targets:      {"target", "SELECT id, target_table, target_schema FROM stream_targets", false},
	LoadSpecs:    {"load-spec", "SELECT id, load_spec, '' FROM stream_load_specs", false},
	Microbatches: {"microbatch", "SELECT id, microbatch, '' FROM stream_microbatches", true},
	Exports:      {"export", "SELECT id, export, '' FROM stream_exports", true},
}

// Lookup returns the id of the object of a name, in a transaction that [Schema.Transact] began.
func (t Table) Lookup(ctx context.Context, tx pgx.Tx, name string) (int64, error) {
	return t.LookupIn(ctx, tx, name, "", "")
}

// LookupIn looks in one place, which a flag names. The place may be empty if the name occurs in only one.
func (t Table) LookupIn(ctx context.Context, tx pgx.Tx, name, place, placeFlag string) (int64, error) {
	if t == Sources && place != "" {
		place = strings.ToLower(place)
		if _, err := Clusters.Lookup(ctx, tx, place); err != nil {
			return 0, err
		}
	}
	d := directories[t]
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

// SnapshotByName is [Schema.Snapshot] for the microbatch of a name.
func (s Schema) SnapshotByName(ctx context.Context, db DB, name string) (*Microbatch, []Position, error) {
	var id int64
	err := s.Transact(ctx, db, func(tx pgx.Tx) (err error) {
		id, err = Microbatches.Lookup(ctx, tx, name)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	return s.Snapshot(ctx, db, id)
}
