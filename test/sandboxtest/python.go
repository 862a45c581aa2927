package sandboxtest

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// Python runs Python with the packages of scripts/requirements.txt, and returns what it prints.
func Python(t testing.TB, args ...string) []byte {
	t.Helper()
	_, source, _, _ := runtime.Caller(0)
	cmd := exec.CommandContext(t.Context(), filepath.Join(filepath.Dir(source), "../../scripts/python"), args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("python %.200q: %v\n%s", args, err, &stderr)
	}
	return out
}
