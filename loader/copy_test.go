package loader_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The connection has pgx's defaults, as a user's would, and so caches statements.
func TestCopyInTheCallersTransaction(t *testing.T) {
	t.Parallel()
	ctx, db, topic := t.Context(), sandboxtest.NewDatabase(t, "CREATE TABLE t (a int)"), sandboxtest.NewTopic(t, 1)
	topic.Send(0, "1", "bad", "2")
	conn, err := pgx.Connect(ctx, db.URL)
	must(t, err)
	defer conn.Close(ctx)
	statement := "COPY t SOURCE KafkaSource(stream='" + topic.Name + "|0|-3', stop_on_eof=true, group_id='" + topic.Name +
		"', brokers='" + strings.Join(sandboxtest.Brokers(t), ",") + "') "
	copyIn := func() (pgx.Tx, *loader.CopyResult) {
		tx, err := conn.Begin(ctx)
		must(t, err)
		_, err = loader.Copy(ctx, tx, statement+"ABORT ON ERROR", loader.CopyOptions{})
		expectError(t, err, "ABORT ON ERROR") // and it leaves no row behind
		result, err := loader.Copy(ctx, tx, statement, loader.CopyOptions{})
		must(t, err)
		return tx, result
	}

	tx, result := copyIn()
	whileOpen := result.CommitGroup(ctx, conn)
	must(t, tx.Rollback(ctx))
	if afterRollback := result.CommitGroup(ctx, conn); !errors.Is(whileOpen, loader.ErrNotCommitted) || !errors.Is(afterRollback, loader.ErrNotCommitted) {
		t.Fatalf("got %v and %v", whileOpen, afterRollback)
	}

	tx, result = copyIn()
	must(t, tx.Commit(ctx))
	must(t, result.CommitGroup(ctx, conn))
	db.Expect("SELECT a FROM t ORDER BY a", "1", "2")
	db.Expect("SELECT rejected_data, error_code FROM "+result.RejectsTable.String(), "bad|"+result.Rejects[0].Code)
	offsets, err := topic.Admin.FetchOffsets(ctx, topic.Name)
	if got, _ := offsets.Lookup(topic.Name, 0); err != nil || got.At != 3 {
		t.Errorf("the group is at %d: %v", got.At, err)
	}
}

func TestAColumnAddedInPlaceOfADroppedOneTakesNoField(t *testing.T) {
	t.Parallel()
	db := sandboxtest.NewDatabase(t)
	for change, want := range map[string]string{
		"DROP price, ADD discount int":                        "no column price",
		"DROP qty; ALTER TABLE t RENAME price TO cost":        "no column qty",
		"RENAME qty TO n; ALTER TABLE t RENAME price TO cost": "",
		"DROP price": "",
	} {
		tx, err := db.Conn.Begin(t.Context())
		must(t, err)
		db.Exec("CREATE TABLE t (gone int, id int, qty int, price int); ALTER TABLE t DROP gone; ALTER TABLE t " + change)
		spec, err := loadspec.Stored{Table: loadspec.Table{Name: "t"}, PositionColumns: []string{"id", "qty", "price"}}.Spec()
		must(t, err)
		if _, err = loader.Prepare(t.Context(), tx, spec, loader.Options{}); want == "" {
			must(t, err)
		} else {
			expectError(t, err, want)
		}
		must(t, tx.Rollback(t.Context()))
	}
}
