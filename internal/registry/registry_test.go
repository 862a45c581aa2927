package registry

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

const secret = "s3,cret"

// settings takes names without their prefix and values, in turn.
func settings(pairs ...string) map[string]string {
	all := map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		all[prefix+pairs[i]] = pairs[i+1]
	}
	return all
}

func open(t *testing.T, pairs ...string) record.Registry {
	t.Helper()
	r, err := Open(settings(pairs...))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// fake starts a registry that has "int" as id 1.
func fake(t *testing.T, options ...srfake.Option) *srfake.Registry {
	server := srfake.New(options...)
	t.Cleanup(server.Close)
	server.SeedSchema("a/b", 1, 1, sr.Schema{Schema: `"int"`})
	return server
}

func answering(t *testing.T, status int, body string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func withLogin(address string) string { return strings.Replace(address, "//", "//me:"+secret+"@", 1) }

func expectSchema(t *testing.T, r record.Registry) {
	t.Helper()
	if got, err := r.ByID(t.Context(), record.SchemaID{Number: 1}, ""); err != nil || !reflect.DeepEqual(got, &record.Schema{ID: record.SchemaID{Number: 1}, Type: "AVRO", Text: `"int"`}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func expectFault(t *testing.T, r record.Registry, id int32, class fault.Class, want string) {
	t.Helper()
	_, err := r.ByID(t.Context(), record.SchemaID{Number: id}, "")
	if err == nil || fault.Of(err) != class || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "cret") {
		t.Errorf("got %v of class %d, want %q of class %d and no secret", err, fault.Of(err), want, class)
	}
	codes := map[fault.Class]fault.Code{fault.Record: fault.UnusableSchema, fault.Transient: fault.RegistryUnavailable, fault.Config: fault.RegistryError}
	if got := fault.CodeOf(err); got != codes[class] {
		t.Errorf("%v has the code %s, want %s", err, got, codes[class])
	}
}

func TestRemembering(t *testing.T) {
	server := fake(t)
	var requests atomic.Int32
	server.Intercept(func(http.ResponseWriter, *http.Request) bool { requests.Add(1); return false })
	r, now := open(t, "url", server.URL()), time.Now()
	r.(*registry).now = func() time.Time { return now }

	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			expectSchema(t, r)
			expectFault(t, r, 2, fault.Record, "does not have schema id 2")
			expectFault(t, r, -1, fault.Record, "no registry gives out")
		})
	}
	callers.Wait()
	if pinned, err := r.Pinned(t.Context()); pinned != nil || err != nil || requests.Load() != 2 {
		t.Errorf("got %v, %v and %d requests, want nothing and 2", pinned, err, requests.Load())
	}

	server.SeedSchema("new", 1, 2, sr.Schema{Schema: `"long"`})
	now = now.Add(missLifetime)
	if _, err := r.ByID(t.Context(), record.SchemaID{Number: 2}, ""); err != nil {
		t.Errorf("an id given out later: %v", err)
	}
}

func TestClassesOfAnswer(t *testing.T) {
	tests := []struct {
		status int
		body   string
		class  fault.Class
		want   string
	}{
		{404, `{"error_code":40403}`, fault.Record, "does not have schema id 1"},
		{404, `{"error_code":404}`, fault.Config, "base address"},
		{404, `<html>`, fault.Config, "base address"},
		{200, `<html>`, fault.Config, "not a schema"},
		{200, `{}`, fault.Config, "not a schema"},
		{401, secret, fault.Config, "refused the login"},
		{403, ``, fault.Config, "refused the login"},
		{429, ``, fault.Transient, "429"},
		{500, `{"error_code":40403}`, fault.Transient, "500"},
	}
	for _, tt := range tests {
		expectFault(t, open(t, "url", withLogin(answering(t, tt.status, tt.body))), 1, tt.class, tt.want)
	}
}

func TestOutages(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/schemas/ids/1":
			<-r.Context().Done()
		case "/schemas/ids/2":
			w.Header().Set("Content-Length", "100")
		default:
			panic(http.ErrAbortHandler)
		}
	}))
	defer server.Close()
	expectFault(t, open(t, "url", withLogin(server.URL), "timeout", "20ms"), 1, fault.Transient, "cannot reach")
	r := open(t, "url", withLogin(server.URL))
	expectFault(t, r, 2, fault.Transient, "cut off")
	expectFault(t, r, 3, fault.Transient, "cannot reach")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := r.ByID(ctx, record.SchemaID{Number: 1}, ""); fault.Of(err) != fault.Transient {
		t.Errorf("a cancelled request gave %v", err)
	}
}

func TestSeveralAddresses(t *testing.T) {
	down, lagging := answering(t, 503, ""), answering(t, 404, `{"error_code":40403}`)
	r := open(t, "url", down+", "+lagging+","+strings.TrimPrefix(fake(t).URL(), "http://")+"/")
	expectSchema(t, r)
	expectFault(t, r, 2, fault.Record, "does not have")
	expectFault(t, open(t, "url", lagging+","+answering(t, 401, "")), 1, fault.Config, "refused the login")
}

func TestLogins(t *testing.T) {
	basic := fake(t, srfake.WithAuth("Basic bWU6czMsY3JldA==")).URL()
	expectSchema(t, open(t, "url", basic, "user", "me", "password", secret))
	expectSchema(t, open(t, "url", answering(t, 503, "")+","+withLogin(basic)))
	expectFault(t, open(t, "url", basic, "user", "you", "password", secret), 1, fault.Config, "refused the login")
	expectSchema(t, open(t, "url", fake(t, srfake.WithAuth("Bearer "+secret)).URL(), "token", secret))
}

func TestPinnedWithReferences(t *testing.T) {
	server := fake(t)
	leaf, middle := sr.SchemaReference{Name: "leaf", Subject: "a/b", Version: 1}, sr.SchemaReference{Name: "middle", Subject: "m", Version: 1}
	server.SeedSchema("m", 1, 2, sr.Schema{Schema: `"long"`, References: []sr.SchemaReference{leaf}})
	server.SeedSchema("top", 3, 7, sr.Schema{Schema: `"string"`, References: []sr.SchemaReference{middle, leaf}})
	want := &record.Schema{
		ID: record.SchemaID{Number: 7}, Type: "AVRO", Text: `"string"`,
		References: []record.Reference{{Name: "leaf", Text: `"int"`}, {Name: "middle", Text: `"long"`}},
	}
	for _, r := range []record.Registry{
		open(t, "url", server.URL(), "subject", "top", "version", "3"),
		open(t, "url", server.URL(), "subject", "top", "version", "latest"),
		open(t, "url", server.URL()+"/subjects/top/versions/3"),
	} {
		got, err := r.Pinned(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if want.GUID = got.GUID; !reflect.DeepEqual(got, want) || got.GUID == [16]byte{} {
			t.Errorf("got %+v, %v", got, err)
		}
	}

	// The message's id is good, so a reference that has gone is not its fault.
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		gone := strings.HasPrefix(r.URL.Path, "/subjects/m/")
		if gone {
			http.Error(w, `{"error_code":40403}`, http.StatusNotFound)
		}
		return gone
	})
	expectFault(t, open(t, "url", server.URL()), 7, fault.Config, `does not have version 1 of subject "m"`)
}

func TestRefusedSettings(t *testing.T) {
	const address = "http://127.0.0.1:1"
	for _, tt := range [][]string{
		{"address 1 is not"},
		{"address 2 is not", "url", address + ",ftp://127.0.0.1"},
		{"percent-encode", "url", "http://me:1/secret@127.0.0.1"},
		{"percent-encode", "url", "http://me:1#secret@127.0.0.1"},
		{"percent-encode", "url", "http://me:%secret@127.0.0.1"},
		{"go together", "url", address, "version", "1"},
		{"from 1, or 'latest'", "url", address + "/subjects/s/versions/0"},
		{"another subject", "url", address + "/subjects/s/versions/1", "subject", "t"},
		{"such as '10s'", "url", address, "timeout", "10"},
		{"not both", "url", address, "user", "me", "token", secret},
		{"control character", "url", address, "token", secret + "\n"},
		{"needs schema_registry_user", "url", address, "password", secret},
		{"may not name a file", "url", address, "ssl_cert_path", "c.pem"},
	} {
		if _, err := Open(settings(tt[1:]...)); err == nil || !strings.Contains(err.Error(), tt[0]) || strings.Contains(err.Error(), "cret") {
			t.Errorf("%q: got %v", tt, err)
		}
	}
}
