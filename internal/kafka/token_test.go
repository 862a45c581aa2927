package kafka

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka/conf"
)

func TestTheClientSecretGoesOnlyToItsEndpoint(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer other.Close()
	endpoint := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	defer endpoint.Close()
	settings := conf.Settings{conf.Protocol: "sasl_plaintext", conf.Mechanism: conf.OAuth, conf.TokenURL: endpoint.URL, conf.ClientID: "me", conf.ClientSecret: canary}
	expectError(t, reach(t, standIn(t, nil), settings), fault.Config, "redirects", conf.TokenURL)

	settings[conf.Protocol], settings[conf.TokenURL] = "sasl_ssl", "http://issuer.invalid/token"
	_, err := newDialer(settings) // which uses no network
	expectError(t, err, fault.Config, "must be an https:// address")
}
