package login

import (
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// ErrRedirected is the error of a request whose credentials were wanted at another server.
var ErrRedirected = errors.New("it redirects to another server, and a login does not follow")

// StayOnServer is the CheckRedirect of an HTTP client that carries a login.
// Go's own would hand a client certificate or a request's body to any host, and
// a password to another port or to plain HTTP.
func StayOnServer(next *http.Request, via []*http.Request) error {
	const mostRedirects = 10
	if first := via[0].URL; next.URL.Scheme != first.Scheme || !strings.EqualFold(next.URL.Host, first.Host) {
		return ErrRedirected
	}
	if len(via) >= mostRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}

// Exposed reports whether a request to an address would cross a network unencrypted.
func Exposed(address *url.URL) bool {
	ip, _ := netip.ParseAddr(address.Hostname())
	return address.Scheme == "http" && !ip.IsLoopback() && !strings.EqualFold(address.Hostname(), "localhost")
}
