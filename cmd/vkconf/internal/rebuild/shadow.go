package rebuild

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
)

// kind says when a part of the shadow table is made, and what follows if the target gains or loses one meanwhile.
type kind string

const (
	// These are made before the load.
	shapePart     kind = "shape"     // any change starts the rebuild again
	columnPart    kind = "column"    // so it does, unless --evolve may have added it
	settingPart   kind = "setting"   // may be added
	partitionPart kind = "partition" // may be added or dropped

	// These follow the load, unless they are built first.
	uniquePart kind = "unique"
	indexPart  kind = "index" // may be dropped too
	latePart   kind = "late"

	// A foreign key follows the catching up, since rows that are out of date may refer to some that are gone.
	foreignKeyPart kind = "foreign key"
)

// part is one statement's share of the shadow table. Those that are made are listed in the shadow
// schema, since the server may print a definition that it has parsed again in another way.
type part struct {
	Kind     kind
	Relation string
	Depth    int
	Name     string
	// IsTable is true of the statement that creates the relation.
	IsTable bool
	SQL     string
	Digest  string
}

// isDue reports whether a kind of part belongs to the shadow table by now.
func (r *rebuild) isDue(k kind) bool {
	switch k {
	case uniquePart, indexPart, latePart:
		return r.stored.State != loading || slices.Contains(r.stored.BuiltFirst, string(k))
	case foreignKeyPart:
		return r.withForeignKeys || slices.Contains(r.stored.BuiltFirst, string(k))
	default:
		return true
	}
}

// compareParts returns the parts that the shadow table lacks and is due to have, and those that the target no
// longer has. putOff is true if it also lacks some that are not due.
func (r *rebuild) compareParts(ctx context.Context, tx pgx.Tx) (missing, surplus []part, putOff bool, _ error) {
	wanted, err := readCatalog(ctx, r, tx, selectParts, pgx.RowToStructByPos[part])
	if err != nil {
		return nil, nil, false, err
	}
	rows, _ := tx.Query(ctx, "SELECT kind, relation, depth, name, false, '', digest FROM "+r.inShadow(partsTable)+" ORDER BY depth")
	made, err := pgx.CollectRows(rows, pgx.RowToStructByPos[part])
	isNew := map[string]bool{}
	for _, p := range without(wanted, made) {
		// A new partition must have its own foreign keys before it is attached to a table that has them.
		isNew[p.Relation] = isNew[p.Relation] || p.IsTable
		if r.isDue(p.Kind) || isNew[p.Relation] && r.stored.State == catchingUp {
			missing = append(missing, p)
		} else {
			putOff = true
		}
	}
	return missing, without(made, wanted), putOff, err
}

func without(parts, others []part) []part {
	digests := map[string]bool{}
	for _, p := range others {
		digests[p.Digest] = true
	}
	return slices.DeleteFunc(slices.Clone(parts), func(p part) bool { return digests[p.Digest] })
}

// copyParts makes the shadow table what the target is now. It must follow the reading
// of the offsets to load up to, so that every row finds its partition and its columns.
func (r *rebuild) copyParts(ctx context.Context) error {
	var slow []part
	var complete bool
	r.complete = false
	err := r.transact(ctx, func(tx pgx.Tx) error {
		// The lock keeps the columns as they are read until they are copied.
		if _, err := tx.Exec(ctx, "LOCK TABLE ONLY "+sqlName(r.tables[0])+" IN ACCESS SHARE MODE"); err != nil {
			return err
		}
		missing, surplus, putOff, err := r.compareParts(ctx, tx)
		if complete = !putOff; err != nil {
			return err
		}
		if err := r.dropParts(ctx, tx, surplus, missing); err != nil {
			return err
		}
		slow, err = r.makeTables(ctx, tx, missing)
		return err
	})
	for _, p := range slow {
		if err != nil {
			return err
		}
		if p.Name != "" {
			r.progress.say("Building %s.", p.Name)
		}
		err = r.transact(ctx, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, lockOutVacuum(r.inShadow(p.Relation))); err != nil {
				return err
			}
			return r.makePart(ctx, tx, p)
		})
	}
	r.complete = complete && err == nil
	return err
}

func altered(relation string) error {
	return &restartError{why: fmt.Sprintf("table %s has been altered", relation)}
}

func (r *rebuild) dropParts(ctx context.Context, tx pgx.Tx, surplus, missing []part) error {
	dropped := map[string]bool{}
	for _, p := range surplus {
		// A partition's name is its OID, which one that was only renamed has kept.
		if p.Kind == partitionPart && !slices.ContainsFunc(missing, func(m part) bool { return m.Kind == partitionPart && m.Name == p.Name }) {
			dropped[p.Relation] = true
		}
	}
	for _, p := range surplus {
		var drop string
		switch {
		case dropped[p.Relation] && p.Kind == partitionPart:
			drop = "DROP TABLE IF EXISTS " + r.inShadow(p.Relation)
		case dropped[p.Relation]:
		case p.Kind == indexPart:
			drop = "DROP INDEX IF EXISTS " + r.inShadow(p.Name)
		default:
			return altered(p.Relation)
		}
		if _, err := tx.Exec(ctx, fmt.Sprintf("%s; DELETE FROM %s WHERE digest = %s", drop, r.inShadow(partsTable), pg.Literal(p.Digest))); err != nil {
			return err
		}
	}
	return nil
}

// makeTables makes the new tables with all of their parts, and the new columns. It returns the other parts, which may take long.
func (r *rebuild) makeTables(ctx context.Context, tx pgx.Tx, missing []part) (slow []part, _ error) {
	isNew, isLoadsOwn := map[string]bool{}, map[string]bool{}
	for _, p := range missing {
		isNew[p.Relation] = isNew[p.Relation] || p.IsTable
		if p.Kind == partitionPart && r.hasRows() {
			// Under --create-partitions, the load may have made it in the shadow table first.
			var exists bool
			if err := tx.QueryRow(ctx, "SELECT to_regclass($1) IS NOT NULL", r.inShadow(p.Relation)).Scan(&exists); err != nil {
				return nil, err
			}
			isLoadsOwn[p.Relation] = exists
		}
		if isLoadsOwn[p.Relation] {
			p.SQL = ""
		}
		switch {
		case isNew[p.Relation], p.Kind == columnPart && r.write.MaxColumns > 0:
			if err := r.makePart(ctx, tx, p); err != nil {
				return nil, err
			}
		case p.Kind == shapePart, p.Kind == columnPart:
			return nil, altered(p.Relation)
		default:
			slow = append(slow, p)
		}
	}
	return slow, nil
}

// makePart has the rebuild start again if loaded rows are in the way, with the part in place to reject them.
func (r *rebuild) makePart(ctx context.Context, tx pgx.Tx, p part) error {
	sql := p.SQL
	if p.Kind == foreignKeyPart {
		sql = waitBriefly + "; " + sql + "; SET LOCAL lock_timeout = '30s'"
	}
	_, err := tx.Exec(ctx, sql)
	if p.Kind != latePart && isAboutRows(pg.Code(err)) && r.hasRows() {
		return &restartError{why: fmt.Sprintf("%s refuses some of the rows", p.describe()), buildFirst: p.Kind}
	}
	if err != nil {
		return fmt.Errorf("copying %s: %w", p.describe(), err)
	}
	_, err = tx.Exec(ctx, "INSERT INTO "+r.inShadow(partsTable)+" VALUES ($1, $2, $3, $4, $5)", p.Digest, string(p.Kind), p.Relation, p.Depth, p.Name)
	return err
}

// isAboutRows includes a partition that overlaps one which the load has made.
func isAboutRows(code string) bool {
	return pgerrcode.IsIntegrityConstraintViolation(code) || pgerrcode.IsDataException(code) ||
		slices.Contains([]string{pgerrcode.ProgramLimitExceeded, pgerrcode.RaiseException, pgerrcode.InvalidObjectDefinition}, code)
}

func (p part) describe() string {
	if p.Name == "" || p.IsTable {
		return "table " + p.Relation
	}
	return p.Name + " of table " + p.Relation
}

func (r *rebuild) hasRows() bool {
	_, shadow := r.totals()
	return shadow.Loaded > 0
}

// chooseBuiltFirst returns the kinds of part that a new load needs in place, since they decide which rows it keeps.
func (r *rebuild) chooseBuiltFirst(ctx context.Context) (kinds []string, err error) {
	add := func(more ...kind) {
		for _, k := range more {
			kinds = append(kinds, string(k))
		}
	}
	if kinds = []string{}; r.stored != nil {
		kinds = append(kinds, r.stored.BuiltFirst...)
	}
	switch {
	case r.restart == nil:
	case r.restart.buildFirst == foreignKeyPart:
		add(uniquePart, foreignKeyPart)
	case r.restart.buildFirst == uniquePart, r.restart.buildFirst == indexPart:
		add(r.restart.buildFirst)
	}
	err = r.transact(ctx, func(tx pgx.Tx) error {
		rejects, err := r.readRejects(ctx, tx)
		if err != nil {
			return err
		}
		if r.isKeyed() || rejects.unique {
			add(uniquePart)
		}
		// A deletion may cascade to other rows, or be refused for them.
		own, err := r.readTexts(ctx, tx, "SELECT conname::text FROM foreign_keys WHERE outgoing AND incoming")
		if r.isKeyed() && len(own) > 0 {
			add(indexPart, foreignKeyPart)
		}
		return err
	})
	slices.Sort(kinds)
	return slices.Compact(kinds), err
}
