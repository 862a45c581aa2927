//go:build corpus

package parquet_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/vkconf/vkconf/internal/fault"
)

// lastRows are of the files that pyarrow gets wrong or refuses, as the files' own notes describe them.
var lastRows = map[string]string{
	"data/int96_from_spark.parquet":     `{"a":"290000-12-30T23:00:00Z"}`,
	"data/incorrect_map_schema.parquet": `{"my_map":{"parent":"another","name":"report"}}`,
}

// TestCorpus reads each file of a checkout of github.com/apache/parquet-testing as pyarrow does, or rejects it as pyarrow does.
func TestCorpus(t *testing.T) {
	root := os.Getenv("VKCONF_TEST_PARQUET")
	var paths []string
	for _, pattern := range []string{"data/*.parquet", "data/*.encrypted", "data/*/*.parquet", "data/*/*.encrypted", "bad_data/*.parquet"} {
		found, err := filepath.Glob(filepath.Join(root, pattern))
		check(t, err)
		paths = append(paths, found...)
	}
	if len(paths) == 0 {
		t.Fatal("set VKCONF_TEST_PARQUET to a checkout of github.com/apache/parquet-testing")
	}
	var equal, rows, rejected int
	for i, want := range readWithPyarrow(t, paths) {
		name, _ := filepath.Rel(root, paths[i])
		t.Run(name, func(t *testing.T) {
			got := outcomesOf(t, paths[i])
			if last, differs := lastRows[name]; differs {
				if len(got) == 0 || got[len(got)-1].Shown != "nested:"+last {
					t.Fatalf("got %.300v, want the last row %s", got, last)
				}
				return
			}
			if want.Error == "" {
				compareRows(t, got, want)
				equal, rows = equal+1, rows+len(got)
				return
			}
			if len(got) != 1 || got[0].Code != fault.InvalidParquet && got[0].Code != fault.TooLarge {
				t.Fatalf("got %d rows, and pyarrow says: %s", len(got), want.Error)
			}
			rejected++
			t.Log(got[0].Shown)
		})
	}
	t.Logf("%d files: %d read as pyarrow reads them (%d rows), %d as their notes say, %d rejected by both", len(paths), equal, rows, len(lastRows), rejected)
}
