// Package sandboxtest gives each test its own database and topics, on servers
// that a package's tests share. A server that cannot start fails the test.
//
// The broker is kfake, unless VKCONF_TEST_BROKERS names a real one.
package sandboxtest

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

// cleanups stop the servers that were started. Each is added under its sync.Once.
var cleanups = make(chan func() error, 2)

// Main runs a package's tests and then stops the servers that they started.
func Main(m *testing.M) {
	os.Exit(Run(m))
}

// Run is [Main] for a caller that exits by itself.
func Run(m *testing.M) int {
	status := m.Run()
	for len(cleanups) > 0 {
		if err := (<-cleanups)(); err != nil {
			fmt.Fprintln(os.Stderr, "stopping a test server:", err)
			status = 1
		}
	}
	return status
}

// Name returns a name that no other test uses, fit for SQL and for Kafka.
func Name(prefix string) string {
	return prefix + "_" + strings.ToLower(rand.Text()[:12])
}

// awaitTimeout is long, since it matters only to a test that is about to fail.
const awaitTimeout = 90 * time.Second

// Await waits until check returns nil, and fails the test with its last error otherwise.
func Await(t testing.TB, check func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), awaitTimeout)
	defer cancel()
	// Asking less often as the wait goes on leaves the CPU to what is awaited.
	for began := time.Now(); ; {
		err := check()
		if err == nil {
			return
		}
		select {
		case <-time.After(min(10*time.Millisecond+time.Since(began)/5, 100*time.Millisecond)):
		case <-ctx.Done():
			t.Fatalf("gave up waiting: %v", err)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
