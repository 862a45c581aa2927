package main

import (
	"encoding/base64"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

// TestWithRegistry gives its script a registry, in REGISTRY, that takes the login me:hush.
func TestWithRegistry(t *testing.T) {
	t.Parallel()
	registry := srfake.New(srfake.WithAuth("Basic " + base64.StdEncoding.EncodeToString([]byte("me:hush"))))
	t.Cleanup(registry.Close)
	params := scripts("testdata/registry", func(t testing.TB, env *testscript.Env) *sandboxtest.Database {
		env.Setenv("REGISTRY", registry.URL())
		return sandboxtest.NewDatabase(t)
	})
	// register ID TYPE FILE adds a schema.
	params.Cmds["register"] = func(ts *testscript.TestScript, _ bool, args []string) {
		schema := sr.Schema{Schema: ts.ReadFile(args[2])}
		ts.Check(schema.Type.UnmarshalText([]byte(args[1])))
		registry.SeedSchema(args[2], 1, int(number(ts, args[0])), schema)
	}
	params.Cmds["sendbytes"] = sendBytes
	testscript.Run(t, params)
}

// TestWithBytes runs the scripts whose messages cannot be typed as a word.
func TestWithBytes(t *testing.T) {
	t.Parallel()
	params := scripts("testdata/bytes", func(t testing.TB, _ *testscript.Env) *sandboxtest.Database { return sandboxtest.NewDatabase(t) })
	params.Cmds["sendbytes"] = sendBytes
	testscript.Run(t, params)
}

// sendbytes TOPIC KEY VALUE produces a message that is spelt with Go's escapes. An empty value is a tombstone.
func sendBytes(ts *testscript.TestScript, _ bool, args []string) {
	unescape := func(text string) []byte {
		plain, err := strconv.Unquote(`"` + text + `"`)
		ts.Check(err)
		return append([]byte(nil), plain...)
	}
	ts.Value(stageKey{}).(*stage).topics[args[0]].SendRecords(&kgo.Record{Key: unescape(args[1]), Value: unescape(args[2])})
}
