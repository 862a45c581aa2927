//go:build apache || corpus

package parquet_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/parser/internal/formattest"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

const script = "testdata/pyarrow_files.py"

// reading is what pyarrow made of a file.
type reading struct {
	Rows  []any
	Error string
}

func readWithPyarrow(t *testing.T, paths []string) []reading {
	t.Helper()
	out := json.NewDecoder(bytes.NewReader(sandboxtest.Python(t, append([]string{script, "read"}, paths...)...)))
	readings := make([]reading, len(paths))
	for i := range readings {
		check(t, out.Decode(&readings[i]))
	}
	return readings
}

func outcomesOf(t *testing.T, path string) []formattest.Outcome {
	t.Helper()
	file, err := os.ReadFile(path)
	check(t, err)
	return bind(t, nil, "__raw__").Decode(t, file)
}

func compareRows(t *testing.T, got []formattest.Outcome, want reading) {
	t.Helper()
	if want.Error != "" || len(got) != len(want.Rows) {
		t.Fatalf("got %d rows, first %.200s; pyarrow read %d %s", len(got), fmt.Sprint(got[:min(len(got), 1)]), len(want.Rows), want.Error)
	}
	for i, o := range got {
		d := json.NewDecoder(strings.NewReader(strings.TrimPrefix(o.Shown, "nested:")))
		d.UseNumber()
		var row any
		if d.Decode(&row) != nil || !same(row, want.Rows[i]) {
			theirs, _ := json.Marshal(want.Rows[i])
			t.Fatalf("row %d:\n got %.3000s\nwant %.3000s", i, o.Shown, theirs)
		}
	}
}

func same(got, want any) bool {
	switch got := got.(type) {
	case json.Number:
		tagged, _ := want.(map[string]any)
		if text, isFloat := tagged["#float"].(string); isFloat {
			theirs, _ := strconv.ParseFloat(text, 64)
			single, _ := strconv.ParseFloat(got.String(), 32)
			double, _ := got.Float64()
			return theirs == single || theirs == double
		}
		ours, _ := new(big.Rat).SetString(got.String())
		theirs, isExact := new(big.Rat).SetString(fmt.Sprint(tagged["#exact"]))
		return isExact && ours.Cmp(theirs) == 0
	case map[string]any:
		object, ok := want.(map[string]any)
		return ok && maps.EqualFunc(got, object, same)
	case []any:
		list, ok := want.([]any)
		return ok && slices.EqualFunc(got, list, same)
	default:
		return got == want
	}
}

// TestPyarrow reads every type in every codec and encoding as pyarrow does, which in turn reads the files that keep rejects.
func TestPyarrow(t *testing.T) {
	dir := t.TempDir()
	sandboxtest.Python(t, script, "write", dir)
	paths, err := filepath.Glob(dir + "/*")
	if err != nil || len(paths) == 0 {
		t.Fatal("no files", err)
	}
	var kept []string
	var rows []formattest.Outcome
	for i, want := range readWithPyarrow(t, paths) {
		t.Run(filepath.Base(paths[i]), func(t *testing.T) {
			got := outcomesOf(t, paths[i])
			compareRows(t, got, want)
			for n, o := range got[:min(len(got), 4)] {
				path := fmt.Sprint(paths[i], ".", n)
				check(t, os.WriteFile(path, o.Alone, 0o600))
				kept, rows = append(kept, path), append(rows, o)
			}
		})
	}
	for i, want := range readWithPyarrow(t, kept) {
		compareRows(t, rows[i:i+1], want)
	}
}
