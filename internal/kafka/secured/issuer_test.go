//go:build apache

package secured

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

// issuer grants signed tokens to the client "loader", whose audience is the scope asked for.
type issuer struct {
	*httptest.Server
	key *rsa.PrivateKey
}

func startIssuer(t *testing.T) *issuer {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	i, routes := &issuer{key: key}, http.NewServeMux()
	routes.HandleFunc("POST /token", i.grant)
	routes.HandleFunc("GET /keys", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"keys": [{"kty": "RSA", "kid": "1", "alg": "RS256", "e": "AQAB", "n": %q}]}`, encode(key.N.Bytes()))
	})
	i.Server = httptest.NewServer(routes)
	t.Cleanup(i.Close)
	return i
}

func (i *issuer) grant(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if id, secret, _ := r.BasicAuth(); id != "loader" || secret != rightPassword || r.FormValue("grant_type") != "client_credentials" {
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintf(w, `{"error": "invalid_client", "error_description": "%s is wrong"}`, secret+r.FormValue("client_secret"))
		return
	}
	now := time.Now().Unix()
	claims := fmt.Appendf(nil, `{"sub": "loader", "iss": "http://%s", "aud": %q, "iat": %d, "exp": %d}`, r.Host, r.FormValue("scope"), now, now+600)
	body := encode([]byte(`{"alg": "RS256", "kid": "1"}`)) + "." + encode(claims)
	digest := sha256.Sum256([]byte(body))
	signature, err := rsa.SignPKCS1v15(nil, i.key, crypto.SHA256, digest[:])
	if err != nil {
		panic(err)
	}
	fmt.Fprintf(w, `{"access_token": "%s.%s", "token_type": "Bearer", "expires_in": 600}`, body, encode(signature))
}

func encode(data []byte) string { return base64.RawURLEncoding.EncodeToString(data) }
