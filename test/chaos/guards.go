package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// guard is what keeps a mode right under a fault, and the way to take it out. vkconf has no switch for that.
type guard struct {
	name string
	// sql changes the test's database. The patches change a build of vkconf, and only code that no other mode runs.
	sql     string
	patches []patch

	kind   string
	moment moment
}

// patch replaces a text that a file of the project has once.
type patch struct{ file, old, new string }

var (
	offsetsGuard = guard{
		name: "the offsets' compare-and-set, and fencing", kind: expulsion, moment: beforeWrite,
		sql: `
			CREATE OR REPLACE FUNCTION stream_config._claim(microbatch_id bigint, versions uuid[]) RETURNS boolean LANGUAGE sql AS 'SELECT true';
			CREATE OR REPLACE FUNCTION stream_config._claim_moved(microbatch_id bigint, versions uuid[]) RETURNS boolean LANGUAGE sql AS 'SELECT true';
			CREATE OR REPLACE FUNCTION stream_config._end_batches(pids integer[]) RETURNS void LANGUAGE sql AS ''`,
	}
	replayGuard = guard{
		name: "one transaction that takes the rejects and loads them", kind: "kill", moment: insideWrite,
		patches: []patch{{"cmd/vkconf/internal/rejects/replay.go", "result, err := pipeline.LoadRuns(", `tx.Exec(ctx, "COMMIT AND CHAIN"); result, err := pipeline.LoadRuns(`}},
	}
	rebuildGuard = guard{
		name: "the shadow table's compare-and-set, and the comparison of the tables", kind: "COMMIT arrives late", moment: atCommit,
		patches: []patch{
			{"cmd/vkconf/internal/rebuild/writer.go", `source_partition, next_offset) = ($1, "Topic", "Partition", "From")`, `source_partition) = ($1, "Topic", "Partition")`},
			{"cmd/vkconf/internal/rebuild/compare.go", "oldSchema, newSchema string) error {", "oldSchema, newSchema string) error { if true { return nil }"},
		},
	}
	mirrorGuard = guard{
		name: "waiting for all the events of a transaction", kind: "PostgreSQL connection cut", moment: insideWrite,
		patches: []patch{{"mirror/sequencer.go", "complete = false", "complete = true"}},
	}
	exportGuard = guard{
		name: "the record of the batch in doubt", kind: "kill", moment: betweenCommits,
		sql: `
			CREATE FUNCTION forget_batch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.row_ids = '{}'; NEW.row_hashes = '{}'; RETURN NEW; END $$;
			CREATE TRIGGER forget_batch BEFORE INSERT OR UPDATE ON stream_config.stream_export_transactions
			    FOR EACH ROW WHEN (NEW.row_ids IS NOT NULL) EXECUTE FUNCTION forget_batch()`,
	}
	copyGuard = guard{
		name: "reading the position under its lock", kind: "freeze", moment: atCommit,
		patches: []patch{{"loader/copy_offsets.go", "FROM claimed WHERE next_offset", "FROM `+o.name+` WHERE next_offset"}},
	}
)

// unguardedFaults is how many it may take, since a race does not always go the wrong way.
const unguardedFaults = 20

// runUnguarded gives each mode a database of its own, and fails unless the check finds wrong rows there.
func runUnguarded(ctx context.Context, o options, kafka *cluster, modes []*mode) (err error) {
	built, err := os.MkdirTemp("", "vkconf-unguarded-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(built)
	patched := filepath.Join(built, "vkconf")
	if err := buildPatched(ctx, patched, modes); err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nmode\twithout\tfault\ttimes\tfound")
	for _, m := range modes {
		o, kinds := o, allKinds()
		if len(m.guard.patches) > 0 {
			o.vkconf = patched
		}
		f := fault{kinds[slices.IndexFunc(kinds, func(k *kind) bool { return k.name == m.guard.kind })], m, m.guard.moment}
		faults := 0
		outcome := inWorld(ctx, o, kafka, []*mode{m}, func(ctx context.Context, w *world) error {
			defer func() { faults = len(w.report.injected) }()
			return w.provoke(ctx, f)
		})
		if mismatch, is := errors.AsType[*mismatchError](outcome); is && mismatch.wrongRows() > 0 {
			log.Printf("as it should, %.400s", mismatch)
			fmt.Fprintf(table, "%s\t%s\t%s, %s\t%d\t%s\n", m.name, m.guard.name, f.kind.name, f.moment, faults, &mismatch.tally)
		} else if err = errors.Join(err, fmt.Errorf("the check found no wrong row in %s without %s: %w", m.name, m.guard.name, outcome)); ctx.Err() != nil {
			break
		}
	}
	return errors.Join(err, table.Flush())
}

// provoke never returns nil.
func (w *world) provoke(ctx context.Context, f fault) error {
	if err := errors.Join(w.database.exec(ctx, f.mode.guard.sql), w.deploy(ctx, scaleOut)); err != nil {
		return err
	}
	for range unguardedFaults {
		log.Print("unguarded ", f)
		if err := w.inject(ctx, f); err != nil {
			return err
		}
		// It looks twice, since an upsert that is wrongly repeated can come right again.
		for range 2 {
			if err := w.awaitWork(ctx, time.Now(), f.mode); err != nil {
				return err
			}
			err := w.check(ctx)
			if mismatch, is := errors.AsType[*mismatchError](err); err != nil && (!is || mismatch.wrongRows() > 0) {
				return err
			}
		}
	}
	return fmt.Errorf("it passed after %d faults", unguardedFaults)
}

// buildPatched builds the project in the working directory, and leaves its files as they are.
func buildPatched(ctx context.Context, program string, modes []*mode) error {
	overlay := map[string]string{}
	for _, m := range modes {
		for _, p := range m.guard.patches {
			text, err := p.apply(".")
			if err != nil {
				return err
			}
			overlay[p.file] = fmt.Sprint(program, len(overlay), ".go")
			if err := os.WriteFile(overlay[p.file], []byte(text), 0o600); err != nil {
				return err
			}
		}
	}
	if len(overlay) == 0 {
		return nil
	}
	log.Print("building vkconf without the guards")
	listed, _ := json.Marshal(map[string]map[string]string{"Replace": overlay}) // strings cannot fail
	if err := os.WriteFile(program+".json", listed, 0o600); err != nil {
		return err
	}
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-overlay", program+".json", "-o", program, "./cmd/vkconf")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	return build.Run()
}

func (p patch) apply(root string) (string, error) {
	text, err := os.ReadFile(filepath.Join(root, p.file))
	if count := strings.Count(string(text), p.old); err == nil && count != 1 {
		err = fmt.Errorf("%s has %q %d times, not once; bring the patch in test/chaos/guards.go up to date", p.file, p.old, count)
	}
	return strings.Replace(string(text), p.old, p.new, 1), err
}
