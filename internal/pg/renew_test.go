package pg

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAPoolReadsItsLoginForEachConnection(t *testing.T) {
	clearEnvironment(t)
	passfile := filepath.Join(t.TempDir(), "pgpass")
	t.Setenv("PGPASSFILE", passfile)
	now := Address{Host: "h", Password: "first"}
	pool, err := NewPool(t.Context(), Options{Addresses: []Address{now}, Reread: func() ([]Address, error) { return []Address{now}, nil }}, 1)
	if err != nil {
		t.Fatal(err)
	}
	defer pool.Close()
	if err := os.WriteFile(passfile, []byte("*:*:*:*:from pgpass"), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, address := range map[string]Address{"second": {Host: "h", Password: "second"}, "from pgpass": {Host: "h"}, "first": {Host: "other", Password: "other's"}} {
		now = address
		config := pool.Config()
		if err := config.BeforeConnect(t.Context(), config.ConnConfig); err != nil || config.ConnConfig.Password != want {
			t.Errorf("got %q, %v; want %s", config.ConnConfig.Password, err, want)
		}
	}
}
