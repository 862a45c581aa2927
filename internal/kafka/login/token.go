package login

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/vkconf/vkconf/internal/kafka/certs"
	"github.com/vkconf/vkconf/internal/kafka/conf"
)

// newTokenClient reads the token endpoint's certificates. Requests are rare, so
// no connection is kept and nothing needs closing.
func newTokenClient(s conf.Settings) (*http.Client, error) {
	tlsConfig, err := certs.Load(s.TokenTLS())
	if err != nil {
		return nil, fmt.Errorf("the token endpoint's TLS settings (https.*, or ssl.* in sasl.jaas.config): %w", err)
	}
	var transport http.RoundTripper = &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: tlsConfig, DisableKeepAlives: true}
	if !strings.EqualFold(s[conf.URLEncode], "true") {
		transport = rawLogin{transport, s[conf.ClientID], s[conf.ClientSecret]}
	}
	return &http.Client{Transport: transport, CheckRedirect: StayOnServer}, nil
}

// rawLogin undoes the URL encoding that RFC 6749 asks for in the Authorization
// header. Kafka's clients leave it out, and many endpoints do not decode it.
type rawLogin struct {
	next       http.RoundTripper
	id, secret string
}

func (l rawLogin) RoundTrip(request *http.Request) (*http.Response, error) {
	if _, _, inHeader := request.BasicAuth(); inHeader {
		request = request.Clone(request.Context())
		request.SetBasicAuth(l.id, l.secret)
	}
	return l.next.RoundTrip(request)
}

// keepFor is 80% of what is left of a token's life. Brokers go by a JWT's own exp, whatever expires_in says.
func keepFor(token *oauth2.Token, now time.Time) time.Duration {
	expiry := token.Expiry
	if own, known := ownExpiry(token.AccessToken); known && (expiry.IsZero() || own.Before(expiry)) {
		expiry = own
	}
	if expiry.IsZero() {
		return time.Minute
	}
	return expiry.Sub(now) / 5 * 4
}

func ownExpiry(token string) (_ time.Time, known bool) {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return time.Time{}, false
	}
	var claims struct {
		Exp float64 `json:"exp"`
	}
	payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	known = err == nil && json.Unmarshal(payload, &claims) == nil && claims.Exp > 0
	return time.Unix(int64(claims.Exp), 0), known
}
