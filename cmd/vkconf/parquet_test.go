//go:build apache

package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

// TestParquet loads files that pyarrow wrote.
func TestParquet(t *testing.T) {
	t.Parallel()
	params := scripts("testdata/parquet", func(t testing.TB, _ *testscript.Env) *sandboxtest.Database { return sandboxtest.NewDatabase(t) })
	// sendpython TOPIC SCRIPT ARG... produces a script's output as one message.
	params.Cmds["sendpython"] = func(ts *testscript.TestScript, _ bool, args []string) {
		s := ts.Value(stageKey{}).(*stage)
		s.topics[args[0]].SendRecords(&kgo.Record{Value: sandboxtest.Python(s.t, append([]string{ts.MkAbs(args[1])}, args[2:]...)...)})
	}
	testscript.Run(t, params)
}
