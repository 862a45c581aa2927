package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka/certs"
	"github.com/vkconf/vkconf/internal/kafka/conf"
	"github.com/vkconf/vkconf/internal/kafka/login"
)

// server is one of a registry's addresses. The library would itself move on
// from one that is unreachable, but not from one that answers 503.
type server struct {
	address string // with no user or password
	client  *sr.Client
}

// servers reads the secrets and certificates anew, so that renewed ones need no restart.
func (c config) servers() ([]server, error) {
	settings, err := c.addProcessSettings()
	if err != nil {
		return nil, err
	}
	tlsConfig, err := certs.Load(settings)
	if err != nil {
		return nil, fmt.Errorf("%sssl.*: %w", clientPrefix, err)
	}
	// Requests are rare, so no connection is kept and nothing needs closing.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: tlsConfig, DisableKeepAlives: true}
	var servers []server
	for _, address := range c.addresses {
		public := *address
		public.User = nil
		web := &http.Client{Transport: transport, Timeout: c.timeout}
		if c.token != "" || c.user != "" || address.User != nil || tlsConfig.GetClientCertificate != nil {
			web.CheckRedirect = login.StayOnServer
		}
		options := []sr.ClientOpt{sr.URLs(public.String()), sr.UserAgent("vkconf"), sr.HTTPClient(web), sr.PreReq(c.addHeaders)}
		switch password, _ := address.User.Password(); {
		case c.token != "":
			options = append(options, sr.BearerToken(c.token))
		case c.user != "":
			options = append(options, sr.BasicAuth(c.user, c.password))
		case address.User != nil:
			options = append(options, sr.BasicAuth(address.User.Username(), password))
		}
		client, err := sr.NewClient(options...)
		if err != nil {
			return nil, err
		}
		servers = append(servers, server{public.String(), client})
	}
	return servers, nil
}

func (c *config) addHeaders(request *http.Request) error {
	for name, value := range c.headers {
		request.Header.Set(name, value)
	}
	return nil
}

// ask tries each server until one has what is wanted, since a replica may lag.
// Failing that, it returns a configuration error before an unknown id, and an unknown id before an outage.
func (r *registry) ask(ctx context.Context, what string, request func(*sr.Client) error) error {
	servers, err := r.servers()
	if err != nil {
		return fault.RegistryError.Wrap(err)
	}
	var worst error
	for n := range servers {
		i := (r.preferred + n) % len(servers)
		s := servers[i]
		err := request(s.client)
		if err == nil {
			r.preferred = i
			return nil
		}
		if err = explain(err, s.address, what); ctx.Err() != nil {
			return fault.RegistryUnavailable.Wrap(err)
		}
		if worst == nil || weight(err) > weight(worst) {
			worst = err
		}
	}
	return worst
}

func weight(err error) int {
	switch {
	case fault.Of(err) == fault.Transient:
		return 0
	case unknownID(err):
		return 1
	default:
		return 2
	}
}

var errNoSchema = errors.New("its answer holds no schema")

func checkAnswer(found sr.Schema) error {
	if found.Schema == "" {
		return errNoSchema
	}
	return nil
}

// notFound is the registry's own word that it lacks something, by its error code.
type notFound struct {
	code          int
	address, what string
}

func (e notFound) Error() string {
	return fmt.Sprintf("the schema registry at %s does not have %s", e.address, e.what)
}

func unknownID(err error) bool {
	e, ok := errors.AsType[notFound](err)
	return ok && e.code == sr.ErrSchemaNotFound.Code
}

const checkURL = "check that " + prefix + "url is the registry's base address"

// explain gives a failed request its message and code. It never repeats what the server
// sent, since a proxy's page may echo the login.
func explain(err error, address, what string) error {
	failed := func(code fault.Code, problem string) error {
		return code.Wrap(fmt.Errorf("cannot get %s from the schema registry at %s: %s", what, address, problem))
	}
	if response, ok := errors.AsType[*sr.ResponseError](err); ok {
		status := fmt.Sprintf("%d %s", response.StatusCode, http.StatusText(response.StatusCode))
		switch code := response.StatusCode; {
		case code == http.StatusNotFound && sr.IsNotFoundError(response.ErrorCode):
			return fault.RegistryError.Wrap(notFound{response.ErrorCode, address, what})
		case code == http.StatusUnauthorized || code == http.StatusForbidden:
			return failed(fault.RegistryError, fmt.Sprintf("it refused the login (%s); check basic.auth.user.info in --command-config, or %[2]suser and %[2]spassword, or %[2]stoken", status, prefix))
		case code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout:
			return failed(fault.RegistryUnavailable, "it answered "+status)
		default:
			return failed(fault.RegistryError, "it answered "+status+"; "+checkURL)
		}
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	network, _ := errors.AsType[*net.OpError](err)
	request, sent := errors.AsType[*url.Error](err)
	switch {
	case untrusted:
		return failed(fault.RegistryError, fmt.Sprintf("%v; check %s and the host's name", request.Err, clientPrefix+conf.CALocation))
	case network != nil && network.Op == "remote error":
		return failed(fault.RegistryError, fmt.Sprintf("%v; check the client's certificate, in %s or %s", network, clientPrefix+conf.KeyStoreLocation, clientPrefix+conf.CertificateLocation))
	case errors.Is(err, login.ErrRedirected):
		return failed(fault.RegistryError, login.ErrRedirected.Error()+"; give the final address")
	case errors.Is(err, http.ErrSchemeMismatch):
		return failed(fault.RegistryError, "it speaks plain HTTP; begin its address with http://")
	case sent:
		return fault.RegistryUnavailable.Wrap(fmt.Errorf("cannot reach the schema registry at %s for %s: %w", address, what, request.Err))
	case network != nil || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, context.DeadlineExceeded):
		return failed(fault.RegistryUnavailable, "its answer was cut off")
	default:
		return failed(fault.RegistryError, "its answer is not a schema; "+checkURL)
	}
}
