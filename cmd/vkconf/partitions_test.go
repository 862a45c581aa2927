package main

import (
	"testing"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestPartitionsPage(t *testing.T) {
	t.Parallel()
	db := sandboxtest.NewDatabase(t)
	db.Exec("ALTER DATABASE " + db.Conn.Config().Database + " SET timezone = 'UTC'")
	// The page's dates must not grow too old.
	follow(t, "../../docs/partitions.md", db, "--create-partitions day", "--create-partitions day --partition-max-past '500 years'")
	db.Expect("SELECT count(*) FROM pg_class WHERE relname LIKE 'readings\\_2%'", "0")
}
