package registry

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/test/certtest"
)

func TestTheProcessLoginGoesOnlyToItsRegistry(t *testing.T) {
	schemas, ca := fake(t).Handler(), certtest.NewAuthority(t)
	guarded := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != secret {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		schemas.ServeHTTP(w, r)
	})
	ours, other := httptest.NewUnstartedServer(guarded), httptest.NewServer(guarded)
	defer other.Close()
	ours.TLS = ca.Server(tls.RequireAndVerifyClientCert)
	ours.StartTLS()
	defer ours.Close()

	opener := Opener([]map[string]string{{"schema.registry.url": "elsewhere", "bearer.auth.token": "x"}, {
		"schema.registry.url": ours.URL + "/", "basic.auth.credentials.source": "USER_INFO", "basic.auth.user.info": "me:" + secret,
		"schema.registry.ssl.truststore.location": certtest.File(t, ca.PEM()),
		"schema.registry.ssl.keystore.location":   certtest.File(t, ca.Issue("me").PKCS12("store")),
		"schema.registry.ssl.keystore.password":   "store",
	}})
	open := func(pairs ...string) record.Registry {
		r, err := opener(settings(pairs...))
		if err != nil {
			t.Fatal(err)
		}
		return r
	}
	expectSchema(t, open("url", ours.URL))
	expectFault(t, open("url", ours.URL, "user", "you"), 1, fault.Config, "refused the login")
	expectFault(t, open("url", other.URL), 1, fault.Config, "refused the login")

	opener = Opener([]map[string]string{{"schema.registry.url": withLogin(other.URL)}})
	expectSchema(t, open("url", other.URL))
	expectFault(t, open("url", other.URL+","+answering(t, http.StatusServiceUnavailable, "")), 1, fault.Config, "refused the login")
}

func TestWrongClientSettingsAreRefused(t *testing.T) {
	for want, settings := range map[string]map[string]string{
		"need schema.registry.url": {"basic.auth.user.info": "me:" + secret},
		"is not supported":         {"schema.registry.url": "a", "bearer.auth.client.secret": secret},
		"did you mean":             {"schema.registry.url": "a", "schema.registry.ssl.keystore.pasword": secret},
	} {
		if err := Check(settings); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
