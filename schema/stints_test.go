package schema_test

import (
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// A deletion locks the microbatch's row, and then waits for the batch. So the
// batch must not need that row, as a foreign key from its new stint would.
func TestDeletionWaitsForAFirstBatch(t *testing.T) {
	db := configured(t)
	db.Exec("SELECT reset_offsets('p', 7)")
	_, positions := snapshot(t, db)
	editor, edited := db.Connect(), make(chan error, 1)
	err := schema.Default.Transact(t.Context(), db.Connect(), func(tx pgx.Tx) error {
		if err := schema.Default.Claim(t.Context(), tx, 1, []*schema.Position{&positions[0]}); err != nil {
			return err
		}
		go func() {
			_, err := editor.Exec(t.Context(), "SELECT stream_config.drop_pipeline('p')")
			edited <- err
		}()
		sandboxtest.Await(t, func() error {
			if db.Query("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'") != "1" {
				return errors.New("the edit is not waiting")
			}
			return nil
		})
		positions[0].Next = 8
		return schema.Default.Record(t.Context(), tx, 1, 0, 1, []schema.Move{{Position: &positions[0], Messages: 1, Loaded: 1}})
	})
	if err = errors.Join(err, <-edited); err != nil {
		t.Fatal(err)
	}
	db.Exec("SELECT _prune()")
	db.Expect("SELECT count(*) FROM stream_stints", "0")
}
