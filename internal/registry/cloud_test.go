package registry

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

func TestATokenGoesWithItsClusterAndPool(t *testing.T) {
	server := fake(t)
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		wrong := r.Header.Get("Authorization") != "Bearer t" || r.Header.Get("target-sr-cluster") != "lsrc-1" || r.Header.Get("Confluent-Identity-Pool-Id") != "pool-1"
		if wrong {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return wrong
	})
	r, err := Opener([]map[string]string{{
		"schema.registry.url": server.URL(), "bearer.auth.credentials.source": "STATIC_TOKEN", "bearer.auth.token": "t",
		"bearer.auth.logical.cluster": "lsrc-1", "schema.registry.bearer.auth.identity.pool.id": "pool-1",
	}})(settings("url", server.URL()))
	if err != nil {
		t.Fatal(err)
	}
	expectSchema(t, r)
}

func TestALoginThatMayNotUseSubjects(t *testing.T) {
	server := fake(t)
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		refused := r.URL.Path != "/schemas/ids/1" || r.URL.Query().Has("subject")
		if refused {
			w.WriteHeader(http.StatusForbidden)
		}
		return refused
	})
	r := open(t, "url", server.URL())
	first, err := r.ByID(t.Context(), record.SchemaID{Number: 1}, "a-value")
	if second, _ := r.ByID(t.Context(), record.SchemaID{Number: 1}, "b-value"); err != nil || first.Text != `"int"` || first != second {
		t.Errorf("got %v and %v, %v; want one schema", first, second, err)
	}
	if versions, err := r.Versions(t.Context(), "a/b"); versions != nil || err != nil {
		t.Errorf("got %v, %v", versions, err)
	}
}

func TestASecretIsReadForEachRequest(t *testing.T) {
	server, path := fake(t), filepath.Join(t.TempDir(), "secret")
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		_, password, _ := r.BasicAuth()
		wrong := r.Header.Get("Authorization") != "Bearer new" && password != "new"
		if wrong {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return wrong
	})
	for _, written := range []map[string]string{
		{"bearer.auth.token": "${file:" + path + "}"},
		{loginSource: "SASL_INHERIT", "sasl.jaas.config": `a.B required username="me" password="${file:` + path + `}";`},
	} {
		written["schema.registry.url"] = server.URL()
		err := os.WriteFile(path, []byte("old"), 0o600)
		described, describeErr := Describe(written)
		r, openErr := Opener([]map[string]string{described})(settings("url", server.URL()))
		if err := errors.Join(err, describeErr, openErr); err != nil {
			t.Fatal(err)
		}
		expectFault(t, r, 1, fault.Config, "refused the login")
		if err := os.WriteFile(path, []byte("new"), 0o600); err != nil {
			t.Fatal(err)
		}
		expectSchema(t, r)
	}
}
