package login

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka/conf"
)

func withOAuth(s conf.Settings) (*Login, error) {
	if err := need(s, conf.TokenURL, conf.ClientID, conf.ClientSecret); err != nil {
		return nil, err
	}
	address, err := url.Parse(s[conf.TokenURL])
	if err != nil || address.Host == "" || address.Scheme != "https" && address.Scheme != "http" {
		return nil, fmt.Errorf("%s must be an https:// or http:// address", conf.TokenURL)
	}
	if Exposed(address) && (s.TLS() || s[conf.TokenCALocation] != "" || s.TokenTLS()[conf.CAPEM] != "") {
		return nil, fmt.Errorf("%s must be an https:// address: the settings ask for TLS, and the client's secret would be sent unencrypted", conf.TokenURL)
	}
	extensions, err := readExtensions(s[conf.Extensions])
	if err != nil {
		return nil, err
	}
	if _, err := newTokenClient(s); err != nil {
		return nil, err
	}
	grant := &clientcredentials.Config{
		ClientID: s[conf.ClientID], ClientSecret: s[conf.ClientSecret], TokenURL: s[conf.TokenURL], Scopes: strings.Fields(s[conf.Scope]),
	}
	tokens := &issued[string]{issuer: "the token endpoint at " + address.Host}
	tokens.fetch = func(ctx context.Context, _ string) (string, time.Duration, error) {
		client, err := newTokenClient(s)
		if err != nil {
			return "", 0, err
		}
		token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
		if err != nil {
			return "", 0, explainGrant(err, tokens.issuer)
		}
		return token.AccessToken, keepFor(token, time.Now()), nil
	}
	return &Login{
		Mechanism: oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
			token, err := tokens.get(ctx, "")
			return oauth.Auth{Token: token, Extensions: extensions}, err
		}),
		user: describe("client", s[conf.ClientID]), Forget: tokens.forget,
		Advice: "check that it expects the token's issuer, audience and scope",
	}, nil
}

func readExtensions(list string) (map[string]string, error) {
	extensions := map[string]string{}
	for pair := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		name, value, found := strings.Cut(strings.TrimSpace(pair), "=")
		if !found {
			return nil, fmt.Errorf("%s must be of the form a=b,c=d", conf.Extensions)
		}
		extensions[name] = value
	}
	return extensions, nil
}

// grantRefusals are the error codes of RFC 6749.
var grantRefusals = []string{"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type", "invalid_scope"}

// explainGrant never repeats what the endpoint wrote, since that may echo the secret.
func explainGrant(err error, issuer string) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		code := refusal.Response.StatusCode
		answer := fmt.Sprintf("%s answered %d %s", issuer, code, http.StatusText(code))
		if code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout {
			return fault.Mark(fault.Transient, errors.New(answer))
		}
		if slices.Contains(grantRefusals, refusal.ErrorCode) {
			answer += ", " + refusal.ErrorCode
		}
		return fmt.Errorf("%s; check the client's id, secret and scope", answer)
	}
	if errors.Is(err, ErrRedirected) {
		return fmt.Errorf("%s: %w; set %s to the final address", issuer, ErrRedirected, conf.TokenURL)
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%s is not trusted: %w; check %s", issuer, untrusted.Err, conf.TokenCALocation)
	}
	if request, ok := errors.AsType[*url.Error](err); ok && !errors.Is(err, http.ErrSchemeMismatch) {
		return fault.Mark(fault.Transient, fmt.Errorf("cannot reach %s: %w", issuer, request.Err))
	}
	return fmt.Errorf("%s gave no token; check %s", issuer, conf.TokenURL)
}
