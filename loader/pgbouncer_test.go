//go:build apache

package loader_test

import (
	"testing"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/test/servers"
)

// A pooler applies its client's encoding and DateStyle with SET, so a reset must not lose them.
func TestSettingsAreResetBehindATransactionPooler(t *testing.T) {
	db := encodedDatabase(t, "LATIN1")
	db.Exec(`CREATE TABLE t (v text); CREATE TABLE orders (v text CHECK (v <> 'ö'), day text DEFAULT date '2024-03-04' + 0);
		ALTER DATABASE ` + db.Query("SELECT current_database()") + " SET datestyle = German")
	pooler, err := servers.StartPgBouncer(t.Context(), db.URL)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = pooler.Stop() })
	pooled := *db
	pooled.URL = pooler.URL
	pooled.Conn = pooled.Connect()
	if err := pg.UseISODates(t.Context(), pooled.Conn); err != nil {
		t.Fatal(err)
	}

	write := loadspec.Write{Transform: "INSERT INTO orders SELECT v FROM batch; SET search_path = eu; SET timezone = 'Asia/Tokyo'"}
	const state = "SELECT current_setting('datestyle'), current_setting('timezone'), current_setting('client_encoding')"
	before := pooled.Query(state)
	if err := loadOneByOne(t, &pooled, "t | ", write, loader.Options{LocalSettings: []string{}}, "", "ä", "ö", "ü"); err != nil {
		t.Fatal(err)
	}
	pooled.Expect(state, before)
	db.Expect("TABLE orders", "ä|04.03.2024", "ü|04.03.2024")
	db.Expect("SELECT kafka_offset FROM rejects", "1")
}
