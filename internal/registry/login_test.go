package registry

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/internal/fault"
)

func TestALoginDoesNotFollowARedirectToAnotherServer(t *testing.T) {
	schemas := fake(t)
	moved := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, schemas.URL()+r.URL.Path, http.StatusTemporaryRedirect)
	}))
	defer moved.Close()
	expectSchema(t, open(t, "url", moved.URL))
	expectFault(t, open(t, "url", moved.URL, "token", secret), 1, fault.Config, "redirects")
}

func TestPlainHTTPMustBeAskedFor(t *testing.T) {
	for address, refused := range map[string]bool{
		"registry.invalid:8081": true, "http://registry.invalid:8081": false, "https://registry.invalid": false, "localhost:8081": false,
	} {
		_, err := Open(settings("url", address, "token", secret))
		if refused != (err != nil) || refused && !strings.Contains(err.Error(), "https://") {
			t.Errorf("%s: got %v", address, err)
		}
		if err := CheckSchemes(map[string]string{"schema.registry.url": address, "bearer.auth.token": secret}); refused != (err != nil) {
			t.Errorf("%s, as the process's: got %v", address, err)
		}
	}
	if CheckSchemes(map[string]string{"schema.registry.url": "http://registry.invalid", "schema.registry.ssl.ca.location": "ca.pem"}) == nil {
		t.Error("a trust store went with plain HTTP")
	}
}
